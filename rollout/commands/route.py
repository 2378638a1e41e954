"""`optloom route`: from a table of stops to a route sheet and a map."""

import sys
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from tyro.conf import FlagCreatePairsOff, Positional, arg

NO_ROUTES = 1


@dataclass(frozen=True)
class Options:
    """Plan vehicle routes for a table of stops, and write a route sheet and a map.

    Times are written as 8:30, or in minutes. The exit status is 1 if no routes were found, and 2 for bad input.
    """

    stops: Annotated[Positional[Path], arg(metavar="STOPS")]
    """A CSV file with the columns name, x and y or latitude and longitude, and perhaps demand, ready, due and service;
    or a TSPLIB, CVRPLIB or Solomon file."""
    capacity: Annotated[float | None, arg(metavar="LOAD")] = None
    """What a vehicle carries, in the unit of the demands."""
    vehicles: Annotated[int | None, arg(metavar="N")] = None
    """The most routes; by default as many as give the least distance."""
    shift: Annotated[str | None, arg(metavar="H:MM|MINUTES")] = None
    """The longest time from leaving the depot to returning."""
    max_distance: Annotated[float | None, arg(metavar="DISTANCE")] = None
    """The longest route."""
    speed: Annotated[float | None, arg(metavar="PER_HOUR")] = None
    """The distance in an hour, which gives the travel times."""
    distances: Annotated[Path | None, arg(metavar="FILE")] = None
    """A matrix, from each row's stop to each column's; by default straight lines, in km for latitude and longitude."""
    durations: Annotated[Path | None, arg(metavar="FILE")] = None
    """A matrix of travel times in minutes."""
    split: FlagCreatePairsOff[bool] = False
    """Let several vehicles share a stop's demand."""
    depot: Annotated[str | None, arg(metavar="NAME")] = None
    """By default the row named Depot or Warehouse, else the first."""
    columns: Annotated[dict[str, str], arg(metavar="COLUMN HEADING ...")] = field(default_factory=dict)
    """Headings of your own, as in: --columns demand Crates due 'Not after'."""
    decimal: Annotated[str | None, arg(metavar=".|,")] = None
    """The decimal mark, for a file that does not show it."""
    encoding: Annotated[str | None, arg(metavar="NAME")] = None
    """By default UTF-8."""
    time_limit: Annotated[float | None, arg(metavar="SECONDS")] = None
    """Search for this long. Without it the search takes a few seconds, and a seed repeats."""
    budget: Annotated[int | None, arg(metavar="N")] = None
    """How many constructions, as in `optloom rollout`."""
    seed: Annotated[int, arg(metavar="N")] = 0
    """Seeds the search."""
    out: Annotated[Path | None, arg(metavar="FOLDER")] = None
    """Gets routes.csv, routes.sol and map.png; by default runs/NAME, after the file."""


def main(options: Options) -> int:
    from ...problems.errors import InputError
    from ...problems.lines import plain_stem
    from ..plan.api import SHEET_FILE, NoRoutes, plan_routes

    out = options.out or Path("runs", plain_stem(options.stops))
    for source in filter(None, (options.stops, options.distances, options.durations)):
        if source.resolve() == (out / SHEET_FILE).resolve():
            raise InputError(f"the route sheet would replace {source}: choose another --out")
    unset = Options(options.stops)
    names = [own.name for own in fields(options) if own.name != "out"]
    given = {name: getattr(options, name) for name in names if getattr(options, name) != getattr(unset, name)}
    try:
        plan = plan_routes(options.stops, **given)
    except NoRoutes as error:
        print(f"optloom: {error}; try more --vehicles, or a longer --time-limit", file=sys.stderr)
        return NO_ROUTES
    print(plan.summary(), "", *(f"Wrote {path}" for path in plan.save(out)), sep="\n")
    return 0
