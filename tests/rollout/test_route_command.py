"""The analyst's job: a table of stops in, a route sheet and a map out."""

import csv
import gzip
from pathlib import Path

import numpy as np
import optloom
import pytest
from optloom.problems import InputError
from optloom.problems.routing.feasibility import check
from optloom.problems.routing.files import read_solution
from optloom.problems.routing.metrics import on_earth
from optloom.problems.routing.stops import read_stops
from optloom.rollout import cli
from optloom.rollout.plan.api import plan_routes
from optloom.rollout.plan.route_map import route_map
from optloom.rollout.plan.sheet import trips_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "stops.csv"
STOPS = """name,x,y,demand,ready,due,service
Depot,0,0,0,8:00,17:00,0
Café,30,0,2.5,9:00,9:30,10
=Mill,30,40,1200,11:00,12:00,15
"""
TERMS = {"capacity": 2000, "speed": 600}
MATRIX = "0,31.5,52\n30,0,41\n1500,42,0\n"
NAMED = "from/to,Depot,Café,=Mill\nDepot,0,31.5,52\nCafé,30,0,41\n=Mill,1500,42,0\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="stops.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def read_sheet(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_sheet_has_names_loads_distances_and_times(capsys):
    assert (
        cli.main(["route", write(STOPS), *["--capacity", "2000", "--speed", "60", "--budget", "8", "--out", "plan"]])
        == 0
    )
    assert read_sheet("plan/routes.csv") == [
        [
            "route",
            "stop",
            "name",
            "delivered",
            "load",
            "leg",
            "distance",
            "arrival",
            "start",
            "departure",
            "ready",
            "due",
        ],
        ["1", "0", "Depot", "0", "1202.5", "0", "0", "", "", "09:00", "08:00", "17:00"],
        ["1", "1", "Café", "2.5", "1200", "30", "30", "09:30", "09:30", "09:40", "09:00", "09:30"],
        ["1", "2", "'=Mill", "1200", "0", "40", "70", "10:20", "11:00", "11:15", "11:00", "12:00"],
        ["1", "3", "Depot", "0", "0", "50", "120", "12:05", "", "", "08:00", "17:00"],
    ]
    assert Path("plan/map.png").read_bytes().startswith(b"\x89PNG") and "120.00" in capsys.readouterr().out
    assert read_solution("plan/routes.sol") == {"routes": [[1, 2]], "cost": 120}


def test_the_example_keeps_its_fleet_and_shift_and_its_map_is_true_to_scale():
    plan = plan_routes(EXAMPLE, capacity=80, vehicles=3, shift="8:00", speed=60, budget=64)
    trips = trips_of(plan.stops, plan.solution)
    assert len(trips) == 3 and all(trip.times[-1].arrival - trip.times[0].departure <= 480 for trip in trips)
    assert sum(row["leg (km)"] for row in plan.rows()) == pytest.approx(
        check(plan.stops.problem, plan.solution), abs=0.02
    )
    figure = route_map(plan.stops, trips)
    assert figure.axes[0].get_aspect() == 1 and len(figure.legends[0].get_texts()) == 4


def test_latitude_and_longitude_give_kilometres():
    """From Nashville to Los Angeles by the haversine formula, and a degree across the date line."""
    assert on_earth([36.12, 33.94], [-86.67, -118.4])["distances"][0, 1] == pytest.approx(2886.45, abs=0.01)
    stops = read_stops(write("name,lat,lng\na,0,179.5\nb,0,-179.5\nc,1,179.5\n"))
    assert stops.problem.coordinates == pytest.approx(111.195 * np.array([[0, 0], [1, 0], [0, 1]]), abs=0.001)


def test_time_and_distance_may_differ():
    slow = write("0,30,50\n30,0,400\n50,400,0\n", "minutes.csv")
    plan = plan_routes(write(STOPS), capacity=2000, durations=slow, budget=8)
    assert sorted(plan.solution["routes"]) == [[1], [2]] and plan.solution["cost"] == 160


def test_stops_without_demands_make_one_round_trip_also_in_a_rollout():
    path = write("Customer\tX\tY\na\t0\t0\nb\t3\t4\nc\t0\t4\nd\t3\t0\n")
    assert plan_routes(path, budget=4).solution["cost"] == optloom.run(path, budget=4, workers=0).best_cost[0, 0] == 14


def test_the_command_splits_demands_under_headings_of_ones_own(caplog):
    path = write("Who;x;y;Crates;Phone\nShop;3;4;15;1\nHub;0;0;;2\n")
    assert (
        cli.main(
            [
                "route",
                path,
                *[
                    "--capacity",
                    "10",
                    "--split",
                    "--depot",
                    "hub",
                    "--budget",
                    "4",
                    "--columns",
                    "name",
                    "Who",
                    "demand",
                    "Crates",
                ],
            ]
        )
        == 0
    )
    assert sorted(row[3] for row in read_sheet("runs/stops/routes.csv") if row[2] == "Shop") == ["10", "5"]
    assert "not used: 'Phone'" in caplog.text


def test_a_matrix_alone_gives_a_sheet_and_no_map():
    plan = plan_routes(write("name\nDepot\nCafé\n=Mill\n"), distances=write(NAMED, "km.csv"), budget=4)
    assert plan.solution["cost"] == 124 and [path.name for path in plan.save("plan")] == ["routes.csv", "routes.sol"]


def test_an_instance_file_gets_a_sheet_too():
    path = write("DIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 4\n3 0 4\n", "three.tsp")
    assert cli.main(["route", path, "--budget", "2"]) == 0
    assert read_sheet("runs/three/routes.csv")[-1] == [
        "1",
        "3",
        "1",
        *read_sheet("runs/three/routes.csv")[-1][3:4],
        "12",
    ]


def reversed_columns(text):
    return "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines())


RESAVED = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "grouped thousands": lambda text: (
        text.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("1500", "1.500")
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "quoted commas": lambda text: text.replace("2.5", '"2,5"').replace("31.5", '"31,5"'),
    "capitals": str.upper,
    "title": lambda text: "sep=,\nCustomer list for Monday\n\n" + text,
    "padding": lambda text: text.replace(",", ", ").replace("\n", ",\n\n") + ",,,\n",
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_files_saved_otherwise_read_the_same(resave):
    plain = read_stops(write(STOPS), distances=write(MATRIX, "km.csv"), **TERMS).problem
    assert plain.distances.tolist() == [[0, 31.5, 52], [30, 0, 41], [1500, 42, 0]]
    assert plain.data["demand"].tolist() == [0, 2.5, 1200] and plain.data["due"].tolist() == [1020, 570, 720]
    for matrix in (MATRIX, NAMED):
        other = read_stops(write(resave(STOPS)), distances=write(resave(matrix), "km.csv"), **TERMS)
        assert other.problem.digest() == plain.digest()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (reversed_columns(STOPS), {}),
        ("".join(np.array(STOPS.splitlines(keepends=True))[[0, 2, 3, 1]]), {}),
        (STOPS.replace("name,x,y,demand,ready,due", "Customer,X [km],Y [km],Weight (kg),Window start,tw_end"), {}),
        (STOPS.replace("demand", "Crates").replace("Depot", "Hub"), {"columns": {"demand": "crates"}, "depot": "hub"}),
        (STOPS.replace("service", "service (s)").replace(",10\n", ",600\n").replace(",15\n", ",900\n"), {}),
        (STOPS.replace("17:00", "5:00 PM").replace(",10\n", ",00:10:00\n").replace("Depot,0,0,0", "Depot,0,0,"), {}),
        (
            STOPS.replace("ready,due", "window")
            .replace("8:00,", "8:00-")
            .replace("9:00,", "9:00 - ")
            .replace("11:00,", "11:00-"),
            {},
        ),
        (STOPS.replace("2.5", "2.500").replace("1200", '"1,200"'), {"decimal": "."}),
    ],
)
def test_other_layouts_and_headings(text, options):
    assert (
        read_stops(write(text), **TERMS, **options).problem.digest()
        == read_stops(write(STOPS), **TERMS).problem.digest()
    )


def test_a_named_matrix_may_hold_more_places_and_its_names_may_stand_last():
    plain = read_stops(write(STOPS), distances=write(MATRIX, "km.csv"), **TERMS).problem.digest()
    larger = ",Depot,Inn,Café,=Mill\nDepot,0,7,31.5,52\nInn,7,0,7,7\nCafé,30,7,0,41\n=Mill,1500,7,42,0\nTotal,1,2,3,4\n"
    for text in (larger, reversed_columns(NAMED)):
        assert read_stops("stops.csv", distances=write(text, "km.csv"), **TERMS).problem.digest() == plain


def test_other_encodings_compression_and_orders_of_a_matrix():
    plain = read_stops(write(STOPS), distances=write(MATRIX, "km.csv"), **TERMS).problem.digest()
    Path("km.csv.gz").write_bytes(
        gzip.compress(",café,Depot,=MILL\n=Mill,42,1500,\nDepot,31.5,-,52\nCafé,0,30,41".encode("cp1252"))
    )
    stops = read_stops(write(STOPS, encoding="cp1252"), distances="km.csv.gz", encoding="cp1252", **TERMS)
    assert stops.problem.digest() == plain and stops.names[1] == "Café"
    with pytest.raises(InputError, match="give its --encoding"):
        read_stops("stops.csv", **TERMS)


@pytest.mark.parametrize(
    ("old", "new", "options", "cause"),
    [
        ("2.5", '"1,250"', {}, "line 3: the demand '1,250' may be 1.25 or 1250"),
        ("2.5", "2,5", {}, "line 3: 8 cells under 7 headings"),
        ("2.5", "", {}, "line 3: the demand must be a number"),
        ("30,0", "n/a,0", {}, "line 3: the x must be a number"),
        ("9:30", "930", {}, "line 3: other windows are times of day"),
        ("9:30", "8:30", {}, "line 3: the window ends at 8:30"),
        ("9:00,9:30", "8:00,8:15", {"speed": 60}, "line 3: no vehicle can serve 'Café' from 8:00 to 8:15"),
        ("", "", {"capacity": 1000}, "line 4: '=Mill' needs 1200"),
        ("", "", {"shift": "0:20"}, "line 4: no vehicle can serve '=Mill': a trip to it alone"),
        ("Depot,0,0,0", "Hub,0,0,4", {}, "line 2: the depot, .* --depot names another row"),
        ("=Mill", "Total", {}, "line 4: 'Total' looks like a row of totals"),
        ("Café", "depot", {}, "line 3: this row may be the depot"),
        ("demand,ready", "weight,volume", {}, "line 1: both 'weight' and 'volume' may be the demand"),
        ("x,y", "lon,lat", {"speed": None}, "give --speed or --durations"),
        ("x,y", "x,z", {}, "line 1: there is a column for x, but none for y"),
        ("demand", "crates", {}, "line 1: there is a capacity, but no column of demands"),
        ("", "", {"capacity": None}, "--capacity"),
        ("", "", {"shift": "long"}, "the shift must be"),
    ],
)
def test_a_fault_names_its_row(old, new, options, cause):
    with pytest.raises(InputError, match=cause):
        read_stops(write(STOPS.replace(old, new) if old else STOPS), **TERMS | options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NAMED.replace("\nCafé", "\nInn"), "line 3: 'Inn' is the name of no stop"),
        (NAMED.replace("41", "-41"), "line 3: a distance must be from 0"),
        (NAMED.replace("52", ""), "line 2: a distance must be a number"),
        ("0,1\n1,0\n", "line 2: the depot and the stops need 3 rows of 3"),
        ("0,1,2,3\n1,0,2,3\n2,1,0,3\n3,2,1,0\n", "line 1: the first row is too long"),
        (reversed_columns(MATRIX), "line 1: the distance from 'Depot' to itself is 52"),
        ("0;1.200;950\n1.200;0;700\n950;700;0\n", "line 1: a distance '1.200' may be 1.2 or 1200"),
    ],
)
def test_a_fault_of_a_matrix_names_its_row(text, cause):
    with pytest.raises(InputError, match=cause):
        read_stops(write(STOPS), distances=write(text, "km.csv"), **TERMS)


def test_too_small_a_fleet_and_an_endangered_input_write_nothing(capsys):
    terms = ["--capacity", "2000", "--speed", "60", "--shift", "2:30", "--vehicles", "1", "--budget", "4", "--out", "."]
    assert cli.main(["route", write(STOPS), *terms]) == 1 and "a fleet of 1" in capsys.readouterr().err
    assert cli.main(["route", write(STOPS, "routes.csv"), *terms]) == 2 and "would replace" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["routes.csv", "stops.csv"]
