"""Kernels do not check their indices, so a bad one goes unnoticed. Here a process of its own has the checks on."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.operators import PRESETS
from optloom.operators.library.models import tiles

PIPELINES_PER_OPERATOR = 5
SLOW_PRESETS = ("gp", "trust-region")


def test_every_built_in_operator_stays_within_its_arrays(processes):
    # Unoptimised code compiles faster. It is cached apart from the usual code.
    process = processes.start(__file__, environment={"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"})
    status, _, errors = processes.finish(process)
    assert status == 0, errors


def show_that_the_checks_are_on(bench):
    narrow = bench(np.zeros((4, 3)))
    narrow.island.trial = np.full((4, 2), 2.0)
    with pytest.raises(IndexError):
        narrow("clip")
    with pytest.raises(IndexError):
        tiles.divide(np.eye(4), 1, np.zeros((4, 7)))  # The last pack is one number short.


def search_with_every_operator(random):
    unused = {declared.name for declared in random["BUILT_IN"]}
    for seed in range(PIPELINES_PER_OPERATOR * len(unused)):
        rng = np.random.default_rng(seed)
        pipeline, problem = random["random_pipeline"](rng), random["random_problem"](rng)
        random["search"](problem, pipeline, 400, batch=random["pick"](rng, [1, 1, 3, 16]))
        unused -= {pipeline.sample.name, *pipeline.operator_names()}
    assert not unused
    # Long enough for restarts, and for the surrogate's rough fits; with and without its pair terms.
    for dim in (2, 7, 27):
        problem = Problem(lambda x: (x**2 - np.cos(3 * x)).sum(axis=1), [(-4, 5)] * dim, vectorized=True)
        for text in (*PRESETS, "start > cma > surrogate(effort=0.1) > bipop"):
            random["search"](problem, Pipeline.parse(text), 100 if text in SLOW_PRESETS else 3000)


if __name__ == "__main__":
    folder = Path(__file__).parent
    show_that_the_checks_are_on(runpy.run_path(folder / "conftest.py")["Bench"])
    search_with_every_operator(runpy.run_path(folder / "test_random_pipelines.py"))
