"""A run in the format of IOHexperimenter's logger, which IOHanalyzer and iohinspector read.

A family becomes a function and its problems become instances. `raw_y` is the cost minus the optimum, where known.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ...problems.errors import InputError
from ...problems.measures import Trace
from ..storage.results import Results
from ..storage.schema import MISSING, OK

FORMAT_VERSION = "0.3.18"
LARGEST_NUMBER = 65_535  # iohinspector holds functions and instances in 16 bits.
SPARE_NUMBERS = 10_001  # and up: beyond those of ioh's problems
NO_COST = 1e300  # Each run needs a row for its first evaluation, and JSON has no infinity.


def write_iohanalyzer(run: Results, folder: Path) -> None:
    families: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place in np.flatnonzero((run.status != MISSING).any(axis=1)).tolist():
        families[run.problems[place].family][run.problems[place].dim].append(place)
    folder.mkdir()
    for number, (family, by_dim) in zip(_function_numbers(list(families)), families.items(), strict=True):
        stem = f"f{number}_{re.sub(r'[^A-Za-z0-9]+', '_', family)[:40]}"
        (folder / f"data_{stem}").mkdir()
        scenarios = []
        for dim, places in by_dim.items():
            path = f"data_{stem}/IOHprofiler_f{number}_DIM{dim}.dat"
            instances = _numbers([_number_in(run.problems[place].name, r"-i(\d+)-d\d+$") for place in places])
            with (folder / path).open("w", encoding="ascii") as file:
                runs = [
                    {"instance": instance, **_write_episode(file, run, place, repeat)}
                    for instance, place in zip(instances, places, strict=True)
                    for repeat in range(run.shape[1])
                    if run.status[place, repeat] != MISSING
                ]
            scenarios.append({"dimension": dim, "path": path, "runs": runs})
        header = {
            "version": FORMAT_VERSION,
            "suite": "optloom",
            "function_id": number,
            "function_name": family,
            "maximization": False,
            "algorithm": {"name": run.label, "info": "exported by optloom"},
            "attributes": ["evaluations", "raw_y"],
            "scenarios": scenarios,
        }
        (folder / f"IOHprofiler_{stem}.json").write_text(json.dumps(header, allow_nan=False), encoding="ascii")


def _function_numbers(families: Sequence[str]) -> list[int]:
    """Beside ioh's functions no other may take a number of theirs, as IOHanalyzer lines runs up by number."""
    from ...problems.benchmarks.ioh_suites import ioh_number  # It brings Numba, which reading a run does not need.

    known = [ioh_number(family) for family in families]
    return _numbers(known if any(known) else [_number_in(family, r"-f(\d+)$") for family in families])


def _number_in(name: str, pattern: str) -> int | None:
    match = re.search(pattern, name)
    return int(match[1]) if match and int(match[1]) <= LARGEST_NUMBER else None


def _numbers(own: Sequence[int | None]) -> list[int]:
    """Each keeps its own number, unless it has none or shares it. If none is kept they are 1, 2, 3 and so on."""
    if len(own) > LARGEST_NUMBER:
        raise InputError(f"IOHanalyzer's format takes {LARGEST_NUMBER:,} functions or instances, not {len(own):,}")
    kept = {number for number, uses in Counter(own).items() if number is not None and uses == 1}
    first = SPARE_NUMBERS if kept else 1
    spare = (number for number in chain(range(first, LARGEST_NUMBER + 1), range(1, first)) if number not in kept)
    return [number if number in kept else next(spare) for number in own]


def logged_errors(run: Results, place: int, repeat: int) -> tuple[list[int], list[float]]:
    """At the first evaluation, each improvement and the last evaluation. A failed episode spends its budget."""
    problem = run.problems[place]
    trace = Trace.empty() if run.noisy[place, repeat] else run.trace(place, repeat)  # Lucky draws hit no target.
    spent = int(run.evaluations[place, repeat]) if run.status[place, repeat] == OK else problem.budget
    evaluations = np.unique([1, *trace.evaluations, spent])
    return evaluations.tolist(), np.minimum(trace.best_at(evaluations) - (problem.optimum or 0.0), NO_COST).tolist()


def _write_episode(file: TextIO, run: Results, place: int, repeat: int) -> dict[str, Any]:
    evaluations, errors = logged_errors(run, place, repeat)
    file.write("evaluations raw_y\n")
    file.writelines(f"{count} {error!r}\n" for count, error in zip(evaluations, errors, strict=True))
    dim = run.problems[place].dim
    point = np.nan_to_num(run.best_x[place, repeat, :dim]).tolist() if "best_x" in run.kind.vectors else []
    found_at = evaluations[errors.index(errors[-1])]
    return {"evals": evaluations[-1], "best": {"evals": found_at, "y": errors[-1], "x": point}}
