"""A run in the format of IOHexperimenter's logger, which IOHanalyzer and iohinspector read.

A family becomes a function and its problems become instances. `raw_y` is the cost minus the optimum, where known.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ...problems.errors import InputError
from ..records import MISSING, OK
from ..results import Results

FORMAT_VERSION = "0.3.18"
LARGEST_NUMBER = 65_535  # iohinspector holds functions and instances in 16 bits.
NO_COST = 1e300  # Each run needs a row for its first evaluation, and JSON has no infinity.


def write_iohanalyzer(run: Results, folder: Path) -> None:
    families: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place in np.flatnonzero((run.status != MISSING).any(axis=1)).tolist():
        families[run.problems[place].family][run.problems[place].dim].append(place)
    folder.mkdir()
    for number, (family, by_dim) in zip(_numbers(list(families), r"-f(\d+)$"), families.items(), strict=True):
        stem = f"f{number}_{re.sub(r'[^A-Za-z0-9]+', '_', family)[:40]}"
        (folder / f"data_{stem}").mkdir()
        scenarios = []
        for dim, places in by_dim.items():
            path = f"data_{stem}/IOHprofiler_f{number}_DIM{dim}.dat"
            instances = _numbers([run.problems[place].name for place in places], r"-i(\d+)-d\d+$")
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


def _numbers(names: Sequence[str], pattern: str) -> Sequence[int]:
    """The numbers in the names, as in bbob-f07-i3-d5, if each has its own. Otherwise 1, 2, 3 and so on."""
    if len(names) > LARGEST_NUMBER:
        raise InputError(f"IOHanalyzer's format takes {LARGEST_NUMBER:,} functions or instances, not {len(names):,}")
    found = [int(match[1]) for name in names if (match := re.search(pattern, name))]
    own = len(set(found)) == len(names) and max(found, default=0) <= LARGEST_NUMBER
    return found if own else range(1, len(names) + 1)


def _write_episode(file: TextIO, run: Results, place: int, repeat: int) -> dict[str, Any]:
    """Write the first evaluation, each improvement and the last evaluation. A failed episode spends its budget."""
    problem, trace = run.problems[place], run.trace(place, repeat)
    spent = int(run.evaluations[place, repeat]) if run.status[place, repeat] == OK else problem.budget
    evaluations = np.unique([1, *trace.evaluations, spent])
    values = np.minimum(trace.best_at(evaluations) - (problem.optimum or 0.0), NO_COST).tolist()
    file.write("evaluations raw_y\n")
    file.writelines(f"{count} {value!r}\n" for count, value in zip(evaluations.tolist(), values, strict=True))
    point = [] if run.kind.built else np.nan_to_num(run.best_x[place, repeat, : problem.dim]).tolist()
    found_at = int(trace.evaluations[-1]) if len(trace.costs) else 1
    return {"evals": spent, "best": {"evals": found_at, "y": values[-1], "x": point}}
