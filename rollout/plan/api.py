"""`plan_routes`: one search on one file, and what drivers and dispatchers need of its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...agents.routing.solver import RouteBuilder
from ...agents.solver import SolverOptions
from ...problems.atomic import write_atomically
from ...problems.errors import InputError
from ...problems.kinds.kind import Solution
from ...problems.lines import first_lines
from ...problems.routing.files import is_routing, read_routing, solution_text
from ...problems.routing.problem import TSP
from ...problems.routing.stops import FilePath, Stops, read_stops
from ...problems.suites import resolve_budget
from ..run.config import check_numbers, check_seconds
from .route_map import write_map
from .sheet import overview, sheet_rows, trips_of, write_sheet

SHEET_FILE, MAP_FILE, SOLUTION_FILE = "routes.csv", "map.png", "routes.sol"


class NoRoutes(RuntimeError):
    """The search ended without routes that serve every stop."""


@dataclass(frozen=True)
class Plan:
    """`solution` has the `routes`, as places in `stops.names`, and their `cost`."""

    stops: Stops
    solution: Solution

    def rows(self) -> list[dict[str, Any]]:
        """Those of the route sheet.

        Each has a stop's name, what is delivered, the load on leaving, the leg and the distance so far, the arrival,
        the start of service, the departure and the window.
        """
        return sheet_rows(self.stops, trips_of(self.stops, self.solution))

    def summary(self) -> str:
        """A line for each route, as `optloom route` prints it."""
        return overview(self.stops, trips_of(self.stops, self.solution))

    def save(self, folder: FilePath) -> list[Path]:
        """Write `routes.csv`, `routes.sol` and, if the stops have coordinates, `map.png`.

        The solution numbers the stops from 1 in the table's order, leaving out the depot. The map names up to 60 stops.
        """
        sheet, solution, drawn = (Path(folder).expanduser() / name for name in (SHEET_FILE, SOLUTION_FILE, MAP_FILE))
        trips = trips_of(self.stops, self.solution)
        write_sheet(sheet, self.stops, trips)
        write_atomically(solution, solution_text(self.solution).encode())
        if self.stops.problem.coordinates is None:
            drawn.unlink(missing_ok=True)  # An earlier plan's would pass for this one's.
            return [sheet, solution]
        write_map(drawn, self.stops, trips)
        return [sheet, solution, drawn]


def plan_routes(
    path: FilePath, *, time_limit: float | None = None, budget: int | None = None, seed: int = 0, **options: Any
) -> Plan:
    """Routes for a table of stops, which takes the `options` of `read_stops`, or for an instance file.

    Raises `NoRoutes` if the fleet is too small for any that the search finds.
    """
    check_numbers(1, 1, seed, None, in_process=True)
    check_seconds("time limit", time_limit)
    stops = _read(Path(path).expanduser(), options)
    solver = RouteBuilder(SolverOptions(time_limit=time_limit, has_budget=budget is not None))
    with solver.ready():
        solved = solver.solve(stops.problem, resolve_budget(stops.problem, budget), seed)
    if solved.solution is None:
        raise NoRoutes(solved.cause)
    return Plan(stops, solved.solution)


def _read(path: Path, options: dict[str, Any]) -> Stops:
    if not is_routing(first_lines(path)):
        return read_stops(path, **options)
    for option in options:
        raise InputError(f"--{option.replace('_', '-')} is for a table of stops, and {path} states its own terms")
    problem = read_routing(path)
    names = ["depot", *map(str, range(1, problem.dim + 1))]
    has_times = bool(problem.data.keys() & {"due", "max_duration"})
    return Stops(problem, names, has_times=has_times, has_loads=problem.rules != TSP)
