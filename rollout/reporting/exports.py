"""`export`: a run as CSV tables, a NumPy archive, IOHanalyzer's or COCO's files, and its solutions."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...problems.errors import InputError
from ..storage.results import Results, RunLike, load
from ..storage.schema import reading
from ..storage.solutions import SOLUTIONS_FOLDER, SolutionFiles
from ..storage.store import writing
from ..storage.tables import IN_ORDER, episode_columns, episode_query, write_table
from .coco import write_coco
from .iohanalyzer import write_iohanalyzer

FORMAT_VERSION = 1
_KEYS = ("problem", "dim", "repeat")
_ARRAYS = (
    *("reward", "score", "best_cost", "start_cost", "violation", "seconds", "evaluations", "generations"),
    *("status", "noisy", "marks", "curves", "hits"),
)


def _vectors(run: Results, column: str) -> Iterator[tuple[list[Any], list[float]]]:
    for *key, packed in run.rows(
        f"SELECT name, dim, repeat, {column} FROM episodes JOIN problems USING (problem) {IN_ORDER}"
    ):
        if packed:
            yield key, np.frombuffer(packed, "<f8").tolist()


def _improvements(run: Results) -> Iterator[tuple[Any, ...]]:
    for place, repeat, trace in run.traces():
        for step in zip(trace.evaluations.tolist(), trace.costs.tolist(), strict=True):
            yield run.problems[place].name, run.problems[place].dim, repeat, *step


def _write_csv(run: Results, folder: Path) -> None:
    write_table(folder / "episodes.csv", episode_columns(run.kind), run.rows(f"{episode_query(run.kind)} {IN_ORDER}"))
    write_table(folder / "traces.csv", (*_KEYS, "evaluation", "best_cost"), _improvements(run))
    if "features" in run.kind.vectors:
        features = (key + values for key, values in _vectors(run, "features"))
        write_table(folder / "features.csv", (*_KEYS, *run.feature_names), features)
    if "best_x" in run.kind.vectors:
        points = ([*key, *entry] for key, values in _vectors(run, "best_x") for entry in enumerate(values))
        write_table(folder / "best_points.csv", (*_KEYS, "variable", "value"), points)


def _write_numpy(run: Results, folder: Path) -> None:
    """Text is stored as Unicode arrays, so the archive loads without pickle."""
    names, _, families, dims, budgets, optima = zip(*run.problems, strict=True)
    texts, pipeline_index = np.unique(run.pipelines, return_inverse=True)
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "label": run.label,
        "problem": names,
        "family": families,
        "dim": dims,
        "budget": budgets,
        "optimum": np.array(optima, dtype=float),
        f"target_{run.kind.error}s": run.kind.targets,
        "feature_names": np.array(run.feature_names, dtype=str),
        "pipelines": texts.astype(str),
        "pipeline_index": pipeline_index.reshape(run.shape),
        **{name: getattr(run, name) for name in _ARRAYS + run.kind.measures + run.kind.vectors},
    }
    np.savez_compressed(folder / "results.npz", **arrays)


def _write_solutions(run: Results, folder: Path) -> None:
    if SOLUTIONS_FOLDER in run.kind.outputs:
        files = SolutionFiles(folder, run.kind, [problem.name for problem in run.problems])
        with reading(run.folder):
            for row in run.rows("SELECT problem, repeat, solution FROM solutions"):
                files.write(*row)


_WRITERS: dict[str, Callable[[Results, Path], None]] = {
    "csv": _write_csv,
    "numpy": _write_numpy,
    "ioh": lambda run, folder: write_iohanalyzer(run, folder / "ioh"),
    "solutions": _write_solutions,
    "coco": lambda run, folder: write_coco(run, folder / "coco"),
}
_FOR_ANY_RUN = ("csv", "numpy", "ioh", "solutions")


def export(run: RunLike, out: str | os.PathLike[str], formats: str | Sequence[str] = _FOR_ANY_RUN) -> list[Path]:
    """Write a run into the folder `out`, in one or more formats. Nothing is overwritten.

    Formats:
        csv: `episodes.csv` has a row for each episode, `traces.csv` for each improvement, and `best_points.csv` for
            each variable of each best point. `features.csv` has the features of each first sample; baselines have
            none. A name that a spreadsheet would run as a formula gets a leading apostrophe.
        numpy: `results.npz` has the arrays of `Results`, and `problem`, `family`, `dim`, `budget` and `optimum`.
            `pipelines[pipeline_index]` gives each episode's pipeline. It loads without pickle.
        ioh: The folder `ioh` has IOHanalyzer's files, which `iohinspector.DataManager().add_folder` reads. A family
            is a function, and its problems are instances. BBOB and CEC 2022 keep ioh's function numbers, and other
            families beside them count from 10001. `raw_y` is the error, or the cost where no optimum is known.
        coco: `coco/SUITE/LABEL` is what `python -m cocopp` reads, for runs on `bbob` and the four `bbob-` suites.
        solutions: Routes or trees, as in a run folder. Such runs have `gap` in place of features and best points.

    In IOHanalyzer's and COCO's files the error is 1e300 before the first feasible point, and throughout a failed or
    noisy episode.
    """
    chosen = dict.fromkeys([formats] if isinstance(formats, str) else formats)
    if not chosen or chosen.keys() - _WRITERS.keys():
        raise InputError(f"the formats are {', '.join(_WRITERS)}, not {list(chosen)}")
    results, folder = load(run), Path(out).expanduser()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
            for name in chosen:
                _WRITERS[name](results, Path(draft))
            written = sorted(Path(draft).iterdir())
            for path in written:
                if os.path.lexists(folder / path.name):
                    raise InputError(f"{folder / path.name} exists; remove it or choose another folder")
            return [path.rename(folder / path.name) for path in written]
