"""A run on COCO's suites in the format of its `bbob` logger, which `cocopp` reads."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ...problems.errors import InputError
from ..storage.results import Results
from ..storage.schema import MISSING
from .iohanalyzer import logged_errors

_NAME = re.compile(r"(bbob(?:-noisy|-constrained|-mixint|-largescale)?)-f(\d+)-i(\d+)-d\d+")
_HEAD = (
    "suite = '{suite}', funcId = {function}, DIM = {dim}, Precision = 1.000e-08, algId = '{label}', "
    "coco_version = '2.8.2', logger = 'bbob', data_format = 'bbob-new2'\n% exported by optloom\n"
)
_COLUMNS = (
    "% f evaluations | g evaluations | best noise-free fitness - Fopt ({:.12e}) + sum g_i+ | measured fitness | "
    "best measured fitness or single-digit g-values | x1 | x2...\n"
)


def write_coco(run: Results, folder: Path) -> None:
    """A folder for each suite, as `cocopp` takes one at a time. It names the algorithm after that folder."""
    groups: dict[tuple[str, int, int], list[tuple[int, int]]] = defaultdict(list)
    for place, problem in enumerate(run.problems):
        if not (named := _NAME.fullmatch(problem.name)) or problem.optimum is None:
            raise InputError(f"the format coco takes only runs on the bbob suites, and this has {problem.name!r:.60}")
        if (run.status[place] != MISSING).any():
            groups[named[1], int(named[2]), problem.dim].append((int(named[3]), place))
    label = re.sub(r"[^A-Za-z0-9]+", "-", run.label).strip("-")[:40] or "optloom"  # It reaches LaTeX and file names.
    folder.mkdir()
    for (suite, function, dim), instances in sorted(groups.items()):
        home, data = folder / suite / label, f"data_f{function}/bbobexp_f{function}_DIM{dim}.dat"
        (home / data).parent.mkdir(parents=True, exist_ok=True)
        episodes = [
            (instance, *_episode(run, place, repeat, suite == "bbob-constrained"))
            for instance, place in sorted(instances)
            for repeat in np.flatnonzero(run.status[place] != MISSING).tolist()
        ]
        # The logger writes one file by targets and one by evaluations. Every improvement serves for both.
        for suffix in (".dat", ".tdat"):
            (home / data).with_suffix(suffix).write_text("".join(rows for _, rows, _ in episodes), encoding="ascii")
        with (home / f"bbobexp_f{function}.info").open("a", encoding="ascii") as index:
            index.write(_HEAD.format(suite=suite, function=function, dim=dim, label=label))
            index.write(", ".join([data, *(f"{instance}:{end}" for instance, _, end in episodes)]) + "\n")


def _episode(run: Results, place: int, repeat: int, constrained: bool) -> tuple[str, str]:
    """Its rows, and its entry in the index. Points are not stored, so their columns hold NaN."""
    problem, (evaluations, errors) = run.problems[place], logged_errors(run, place, repeat)
    optimum, point = problem.optimum or 0.0, " nan" * problem.dim
    rows = (
        f"{count} {count * constrained} {error!r} {error + optimum:+.9e} {error + optimum:+.9e}{point}\n"
        for count, error in zip(evaluations, errors, strict=True)
    )
    return _COLUMNS.format(optimum) + "".join(rows), f"{evaluations[-1]}|{errors[-1]:.1e}"
