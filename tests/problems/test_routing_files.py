import gzip
import math
from dataclasses import replace
from itertools import product

import numpy as np
import optloom
import pytest
from optloom.problems import InputError, lines
from optloom.problems.routing.feasibility import check
from optloom.problems.routing.files import read_routing, read_solution, solution_text
from optloom.problems.selection import choose_problems
from optloom.rollout import cli

TOUR = """NAME : square
TYPE : TSP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
1 0 0
2 0 2.5
3 4 3
4 4.0e0 0
EOF
"""
FLEET = """NAME : four
COMMENT : (No of trucks: 2)
TYPE : CVRP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
CAPACITY : 10
NODE_COORD_SECTION
1 0 0
2 3 4
3 6 8
4 1 -1
DEMAND_SECTION
1 0
2 4
3 5
4 6
DEPOT_SECTION
1
-1
EOF
"""
SOLOMON = """four

VEHICLE
NUMBER     CAPACITY
  2         10

CUSTOMER
CUST NO.  XCOORD.   YCOORD.    DEMAND   READY TIME  DUE DATE   SERVICE   TIME

    0      0    0    0    0   100   0
    1      3    4    4   10    20   2
    2      6    8    5    0    50   2
    3      1   -1    6    0    90   2
"""
MATRIX = "TYPE: ATSP\nDIMENSION: 2\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\nEDGE_WEIGHT_SECTION\n"
WINDOWS = "SERVICE_TIME : 2\nTIME_WINDOW_SECTION\n1 0 100\n2 10 20\n3 0 50\n4 0 90\nDEPOT_SECTION"
SOLUTION = "Route #1: 1 2\nRoute #2: 3\nCost 22\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.vrp"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def nint(value):
    return int(value + 0.5)


def att(a, b):
    exact = math.sqrt(((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2) / 10)
    return nint(exact) + (nint(exact) < exact)


@pytest.mark.parametrize(
    ("weights", "distance"),
    [
        ("EUC_2D", lambda a, b: nint(math.dist(a, b))),
        ("EUC_3D", lambda a, b: nint(math.dist(a, b))),
        ("EXACT_2D", lambda a, b: math.sqrt(sum((a - b) ** 2))),
        ("CEIL_2D", lambda a, b: math.ceil(math.dist(a, b))),
        ("FLOOR_2D", lambda a, b: int(math.dist(a, b))),
        ("MAN_2D", lambda a, b: nint(sum(abs(a - b)))),
        ("MAX_3D", lambda a, b: max(map(nint, abs(a - b)))),
        ("ATT", att),
    ],
)
def test_distances_follow_tsplibs_formulas(write, weights, distance):
    points = np.random.default_rng(0).integers(-40, 40, (30, 3 if "3D" in weights else 2)) / 2
    rows = "\n".join(" ".join(map(str, [node, *point])) for node, point in enumerate(points, 1))
    problem = read_routing(write(f"DIMENSION: 30\nEDGE_WEIGHT_TYPE: {weights}\nNODE_COORD_SECTION\n{rows}"))
    assert problem.distances[1:, 1:].tolist() == [[distance(a, b) for b in points] for a in points]


def test_geographical_distances_are_in_degrees_and_minutes(write):
    """A degree of a great circle is 111.32 km, and TSPLIB rounds up."""
    rows = "1 0 0\n2 1.30 0\n3 0 -10\n4 90 55"
    problem = read_routing(write(f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n{rows}"))
    assert problem.distances[1, 1:].tolist() == [0, 167, 1114, 10020]


@pytest.mark.parametrize("layout", list(product(("UPPER", "LOWER"), ("", "_DIAG"), ("_ROW", "_COL"))), ids="".join)
def test_each_triangle_gives_the_same_matrix(write, layout):
    def weight(row, column):
        return 0 if row == column else 2**row + 2**column

    side, diagonal, order = layout
    cells = [(a, b) if order == "_ROW" else (b, a) for a in range(5) for b in range(5)]
    kept = [(r, c) for r, c in cells if (r == c and diagonal) or (r < c if side == "UPPER" else r > c)]
    head = f"TYPE: TSP\nDIMENSION: 5\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {''.join(layout)}\n"
    body = "".join(f"{weight(*cell)}{' ' if number % 3 else chr(10)}" for number, cell in enumerate(kept))
    problem = read_routing(write(f"{head}EDGE_WEIGHT_SECTION\n{body}"))
    assert problem.distances[1:, 1:].tolist() == [[weight(r, c) for c in range(5)] for r in range(5)]


def test_an_asymmetric_matrix_keeps_its_directions(write):
    assert read_routing(write(MATRIX + "9999 1\n7 9999")).distances[1:, 1:].tolist() == [[0, 1], [7, 0]]


def test_the_depot_may_be_any_node(write):
    moved = FLEET.replace("1 0 0\n2 3 4\n3 6 8", "3 0 0\n1 3 4\n2 6 8").replace("1 0\n2 4\n3 5", "1 4\n2 5\n3 0")
    assert read_routing(write(moved.replace("\n1\n-1", "\n3\n-1"))).digest() == read_routing(write(FLEET)).digest()


def test_types_and_fleets(write):
    split = read_routing(write(FLEET.replace("CVRP", "SDVRP\nVEHICLES : 3").replace("4 6", "4 16")))
    assert (split.family, split.data["vehicles"], split.data["demand"][3]) == ("split-delivery", 3, 16)
    solomon = read_routing(write(SOLOMON, "four.txt"))
    assert solomon.distances[3].tolist() == [1.4, 5.3, 10.2, 0]
    assert solomon.data["service"].tolist() == [0, 2, 2, 2]
    timed = FLEET.replace("CVRP", "VRPTW\nVEHICLES : 2").replace("DEPOT_SECTION", WINDOWS)
    assert read_routing(write(timed)).digest() == solomon.digest()


@pytest.mark.parametrize("text", [TOUR, FLEET, SOLOMON], ids=["tsp", "cvrp", "solomon"])
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", " \t").replace("\n", " \n\n  "),
        lambda text: text.replace(" : ", ":").replace("EOF", "").strip(),
        lambda text: text.replace(" : ", " ").replace("SECTION", "SECTION :"),
        lambda text: "# größe\n" + text.lower(),
    ],
)
def test_a_file_saved_otherwise_reads_the_same(write, text, resave):
    [problem] = optloom.suite(write(resave(text), "OTHER.VRP"))
    assert problem.digest() == read_routing(write(text)).digest()


def test_a_limit_on_distance_counts_the_service_times(write):
    limited = read_routing(write(FLEET.replace("CAPACITY : 10", "CAPACITY : 10\nDISTANCE : 23\nSERVICE_TIME : 2")))
    assert check(limited, {"routes": [[1], [2], [3]]}) == 32
    with pytest.raises(InputError, match="route 1 has a duration of 24"):
        check(limited, {"routes": [[1, 2], [3]]})


def test_a_scale_sets_the_digits_that_distances_keep(write):
    scaled = read_routing(write(FLEET.replace("EUC_2D", "FLOOR_2D\nSCALE : 100")))
    assert scaled.distances[3].tolist() == [1.41, 5.38, 10.29, 0]


def test_a_tour_may_be_written_as_one_route_from_its_first_city(write):
    write("Route #1: 1 2 3\nCost: 14\nOptimal: True\n", "mine.sol")
    assert read_routing(write(TOUR.replace(": TSP", ": TSP\nVEHICLES : 1"))).optimum == 14


def test_compressed_files_read_like_plain_ones(write, tmp_path, monkeypatch):
    for name, text in {"packed.vrp.gz": FLEET, "packed.sol.gz": SOLUTION, "long.gz": FLEET + 999 * " "}.items():
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    [problem] = choose_problems(sorted(tmp_path.glob("packed*")), None, None, 0).problems
    assert (problem.name, problem.optimum, problem.digest()) == ("packed", 22, read_routing(write(FLEET)).digest())
    (tmp_path / "cut.gz").write_bytes(gzip.compress(FLEET.encode())[:40])
    for path in (tmp_path / "cut.gz", write(FLEET, "plain.gz")):
        with pytest.raises(InputError, match="cannot read"):
            read_routing(path)
    monkeypatch.setattr(lines, "MAX_FILE_BYTES", 180)
    with pytest.raises(InputError, match="above the limit"):
        list(lines.read_lines(tmp_path / "long.gz"))


FAULTS = [
    (TOUR, "2 0 2.5", "2 0 2,5", "line 7: y must be a number, not '2,5'"),
    (TOUR, "2 0 2.5", "2 nan 2", "line 7: x must be a number"),
    (TOUR, "2 0 2.5", "2 0", "line 7: expected 3 values"),
    (TOUR, "2 0 2.5", "1 0 2", "line 7: node 1 is listed twice"),
    (TOUR, "2 0 2.5", "two 0 2", "line 7: expected numbers or a keyword"),
    (TOUR, ": 4", ": 3", "line 9: the node must be a whole number from 1 to 3"),
    (TOUR, ": 4", ": 5", "line 9: NODE_COORD_SECTION ends without node 5"),
    (TOUR, ": 4", ": 1000000000", "line 3: DIMENSION must be a whole number from 1 to 50,001"),
    (TOUR, "EUC_2D", "XRAY1", "line 4: EDGE_WEIGHT_TYPE must be one of"),
    (TOUR, ": TSP", ": SOP", "line 2: TYPE must be one of"),
    (TOUR, "EOF", "FIXED_EDGES_SECTION\n1 2\n-1", "line 10: .* fixed edges"),
    (TOUR, "EOF", "DIMENSION : 4", "line 10: DIMENSION was already given in line 3"),
    (MATRIX, "SECTION\n", "SECTION\n0 1\n2", "line 7: .* has 4 weights, but the section ends after 3"),
    (MATRIX, "SECTION\n", "SECTION\n0 1\n2 0\n3", "line 8: .* goes beyond"),
    (MATRIX, "SECTION\n", "SECTION\n0 1\n-2 0", "line 7: a weight must be from 0"),
    (FLEET, "CAPACITY : 10", "CAPACITY : 10\nDISTANCE : 19", "line 16: .* duration of 20, above the limit of 19"),
    (TOUR, ": TSP", ": TSP\nVEHICLES : 2", "line 3: a TSP has one vehicle"),
    (FLEET, "CAPACITY : 10", "CAPACITY : 10\nVEHICLES : 1", "line 7: the total demand of 15"),
    (FLEET, "CAPACITY : 10\n", "", "line 19: the file ends without CAPACITY"),
    (FLEET, "\n1\n-1", "\n1\n2\n-1", "line 19: this is a second depot"),
    (FLEET, "3 5", "3 11", "line 15: .* above the capacity"),
    (FLEET, "1 0\n", "1 3\n", "line 13: the depot"),
    (FLEET, ": CVRP", ": TSP", "line 6: CAPACITY does not belong"),
    (SOLOMON, "  2         10", "  2", "line 5: expected two values"),
    (SOLOMON, "    2      6", "    7      6", "line 12: expected customer 2"),
    (SOLOMON, "50   2", "50", "line 12: expected 7 values"),
    (SOLOMON, "10    20", "30    20", "line 11: no vehicle can serve"),
    (SOLOMON, "0      0    0    0    0   100   0", "", "line 11: expected the depot"),
    ("\nhello", "", "", "line 2: a TSPLIB, CVRPLIB, Solomon, CSV of stops or ClassBench file"),
    ("", "", "", "is empty"),
]


@pytest.mark.parametrize(("text", "old", "new", "cause"), FAULTS, ids=[fault[-1] for fault in FAULTS])
def test_a_fault_names_its_line(write, text, old, new, cause):
    with pytest.raises(InputError, match=cause):
        optloom.suite(write(text.replace(old, new)))


def test_a_huge_file_is_refused_unread(write, monkeypatch):
    monkeypatch.setattr(lines, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="above the limit"):
        read_routing(write(TOUR))


def test_solutions_read_back(write):
    assert solution_text(read_solution(write(SOLUTION.upper() + "Time: 1.5 s\n", "a.sol"))) == SOLUTION
    split = {"routes": [[2, 1], [1]], "amounts": [[1.5, 2], [1e7]], "workers": [0, 1], "cost": 0.3}
    assert read_solution(write(solution_text(split | {"cost": 0.1 + 0.2}), "a.sol")) == split
    with pytest.raises(InputError, match="line 2: expected 'Route"):
        read_solution(write(SOLUTION.replace("#2:", "2"), "a.sol"))


def test_only_a_valid_solution_gives_the_best_known_cost(write, caplog):
    path = write(FLEET)
    assert read_routing(path).optimum is None
    write(SOLUTION, "mine.SOL")
    assert read_routing(path).optimum == 22 and not caplog.text
    write(SOLUTION.replace("22", "21"), "mine.SOL")
    assert read_routing(path).optimum == 22 and "states a cost of 21" in caplog.text
    write("Route #1: 1 2 3\nCost 20", "mine.SOL")
    assert read_routing(path).optimum is None and "above the capacity" in caplog.text


def test_tsplibs_tours_and_optima(write):
    path = write(TOUR, "square.tsp")
    write("other : 5\nSquare : 15 (CEIL_2D)\n", "optima.txt")
    assert read_routing(path).optimum == 15
    write("TYPE : TOUR\nTOUR_SECTION\n1\n2 3\n4\n-1\nEOF\n", "square.opt.tour")
    assert read_routing(path).optimum == 14


EXACT = 20 + 2 * math.sqrt(2)  # the cost of SOLUTION
COSTS = {"nearest": 22, "tenths": 22.8, "none": EXACT}


def cost_of_solution(problem):
    return check(problem, {"routes": [[1, 2], [3]]})


@pytest.mark.parametrize(
    ("text", "beside", "rounding", "optimum"),
    [
        (FLEET, {"mine.sol": SOLUTION}, "nearest", 22),
        (FLEET, {"mine.sol": SOLUTION.replace("22", "22.83")}, "none", EXACT),
        (FLEET, {"mine.sol": SOLUTION.replace("22", "22.8")}, "tenths", 22.8),
        (FLEET, {"mine.sol": SOLUTION.replace("Cost 22", ""), "optima.txt": "mine : 22.9"}, "none", EXACT),
        (FLEET, {"optima.txt": "mine : 22.83"}, "none", 22.83),
        (FLEET, {"optima.txt": "mine : 22.0"}, "nearest", 22),
        (FLEET.replace("(No of trucks: 2)", "22.83"), {"optima.txt": "other : 5"}, "none", 22.83),
        (FLEET.replace("(No of trucks: 2)", "two\nBEST_KNOWN : 22"), {}, "nearest", 22),
        (FLEET.replace("EUC_2D", "EXACT_2D"), {"optima.txt": "mine : 23"}, "none", 23),
        (SOLOMON, {"optima.txt": "mine : 22.8"}, "tenths", 22.8),
        (SOLOMON, {"optima.txt": "mine : 22.80"}, "none", 22.8),
        (SOLOMON, {"mine.sol": SOLUTION.replace("22", "22.828")}, "none", EXACT),
        (SOLOMON, {"mine.sol": SOLUTION}, "nearest", 22),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_the_best_known_cost_shows_the_rounding_and_holds_under_no_other(
    write, caplog, text, beside, rounding, optimum
):
    path = write(text)
    for name, content in beside.items():
        write(content, name)
    problem = read_routing(path)
    assert (cost_of_solution(problem), problem.optimum) == pytest.approx((COSTS[rounding], optimum)) and not caplog.text
    for chosen, cost in COSTS.items():
        other = read_routing(path, rounding=chosen)
        assert cost_of_solution(other) == pytest.approx(cost)
        assert other.optimum == (problem.optimum if chosen == rounding else None)
    assert caplog.text.count("mine gets no gap") == 2


@pytest.mark.parametrize("comment", ["1.5", "1979.5", "22", "version 22.5"])
def test_a_comment_that_is_no_cost_changes_nothing(write, comment):
    problem = read_routing(write(FLEET.replace("(No of trucks: 2)", comment)))
    assert (cost_of_solution(problem), problem.optimum) == (22, None)


def test_a_misstated_cost_still_shows_that_it_is_unrounded(write, caplog):
    write(SOLUTION.replace("22", "22.51"), "mine.sol")
    assert read_routing(write(FLEET)).optimum == pytest.approx(EXACT) and "states a cost of 22.51" in caplog.text


def test_whole_distances_get_no_gap_to_a_fractional_cost(write, caplog):
    write("mine : 22.83", "optima.txt")
    assert read_routing(write(FLEET.replace("EUC_2D", "CEIL_2D"))).optimum is None and "no sum" in caplog.text


def test_a_rounding_that_cannot_apply_is_refused(write):
    path = write(FLEET)
    with pytest.raises(InputError, match="one of nearest, tenths, none"):
        read_routing(path, rounding="exact")
    with pytest.raises(InputError, match="for Euclidean distances"):
        read_routing(write(MATRIX + "0 1 7 0", "matrix"), rounding="none")
    assert cost_of_solution(choose_problems(path, None, None, 0, "tenths").problems[0]) == pytest.approx(22.8)
    for problems in ("bbob", [path, "cvrp"], [read_routing(path)]):
        with pytest.raises(InputError, match="for routing files"):
            choose_problems(problems, None, None, 0, "none")


def test_an_unrounded_run_writes_its_cost_and_is_not_mixed_with_a_rounded_one(write, tmp_path):
    path = write(FLEET.replace("(No of trucks: 2)", "22.83"))
    options = {"pipeline": "nearest", "budget": 4, "workers": 0}
    results = optloom.run(path, out=tmp_path / "run", **options)
    assert results.gap[0, 0] == pytest.approx(100 * (EXACT / 22.83 - 1))
    assert read_solution(tmp_path / "run/solutions/mine.r0.sol")["cost"] == pytest.approx(EXACT, rel=1e-12)
    exact, rounded = (replace(read_routing(path, rounding=own), optimum=None) for own in ("none", "nearest"))
    runs = [optloom.run(exact, out=tmp_path / "exact", **options), optloom.run(rounded, **options)]
    with pytest.raises(InputError, match="mine"):
        optloom.run(rounded, out=tmp_path / "exact", **options)
    with pytest.raises(InputError, match="problems differ"):
        optloom.compare(runs)


@pytest.mark.parametrize("rounding", COSTS)
def test_the_command_takes_a_rounding(write, tmp_path, rounding):
    path, out = write(FLEET.replace("(No of trucks: 2)", "22.83")), tmp_path / "run"
    options = f"--rounding {rounding} --pipeline nearest --budget 4 --workers 0".split()
    assert cli.main(["rollout", "--problems", str(path), "--out", str(out), *options]) == 0
    results = optloom.load(out)
    assert results.best_cost[0, 0] == pytest.approx(COSTS[rounding])
    assert np.isfinite(results.gap[0, 0]) == (rounding == "none")
