"""Times each hand-written fast path beside its plain alternative, alone and in whole default episodes.

    python scripts/benchmarks/fast_paths.py [routines] [episodes]

Times are CPU times on one thread, and the two sides take turns. Each group of `episodes` first compiles the engine
anew with its plain kernels, which takes minutes in all.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache

import numba
import numpy as np
from optloom.operators import all_operators
from optloom.operators.library.common import copy_values
from optloom.operators.library.models.quadratic_model import MAX_TERMS
from optloom.problems.suites import function_suite
from plain_kernels import PLAIN
from tables import checked_run, print_table
from threadpoolctl import threadpool_limits

DIMS = (5, 10, 20, 40)
ROUNDS, SEEDS = 7, 3
PROBLEMS, POINTS = 12, 1000
HEADER = [f"D = {dim}" for dim in DIMS]


def padded(matrix):
    return np.pad(matrix, [(0, -len(matrix) % 4), (0, -matrix.shape[1] % 8)])


def unseen_costs(rng, count):
    """New costs for each call, or else the processor learns which way each branch goes."""
    costs = np.zeros(count)
    return costs, (costs,), rng.random((5000, count))


def inputs(dim):
    """For each routine, the array that it spoils and its arguments, in the sizes that a search or the features use."""
    rng, kept = np.random.default_rng(0), np.zeros(0)
    terms = 2 + dim * (dim + 3) // 2
    terms = terms if terms <= MAX_TERMS else 2 + 2 * dim
    design, root = padded(rng.normal(size=(terms + 7, int(1.8 * terms)))), rng.normal(size=(dim, dim))
    normal, matrix = padded(design @ design.T), root @ root.T + np.eye(dim)
    large = np.zeros_like(normal)
    large[:terms, :terms] = np.linalg.cholesky(normal[:terms, :terms]).T
    small, vector, out = np.linalg.cholesky(matrix).T.copy(), rng.normal(size=dim), np.zeros(dim + 4)
    columns, rows = padded(rng.normal(size=(dim, design.shape[1]))), rng.normal(size=(4, normal.shape[1]))
    return {
        "gram": (kept, (design, normal.copy())),
        "factorise": (normal, (normal, terms)),
        "divide": (columns, (padded(small), dim, columns)),
        "add_rows": (rows, (large.copy(), terms, rows)),
        "substitute": (kept, (large, terms, terms, rows[:1].copy())),
        "cholesky": (kept, (matrix, 0.0, root.copy())),
        "combine_rows": (kept, (vector, root, out)),
        "apply": (kept, (root, vector, out)),
        "solve_transposed": (vector, (small, vector)),
        "inverse_transposed": (kept, (small,)),
        "column_products": (kept, (root,)),
        "_rotate": (kept, (padded(root).ravel(), vector, out)),
        "squared_distances": (kept, (rng.random((dim, 50 * dim)), 0, 50 * dim, np.zeros(50 * dim))),
        "_add_gaussians": (kept, (rng.uniform(3, 17, 50 * dim), 20 / 512, np.zeros(512))),
        "ranking of a strategy's samples": unseen_costs(rng, 4 + int(3 * np.log(dim))),
        "ranking of 14 D members": unseen_costs(rng, 14 * dim),
    }


@cache
def repeater(routine):
    @numba.njit
    def repeat(count, fresh, spoiled, arguments):
        for turn in range(count):
            copy_values(fresh[turn % len(fresh)], spoiled)
            routine(*arguments)

    return repeat


def seconds(routine, count, spoiled, arguments, fresh=None):
    fresh, started = spoiled.reshape(1, spoiled.size).copy() if fresh is None else fresh, time.process_time()
    repeater(routine)(count, fresh, spoiled.ravel(), arguments)
    spent = time.process_time() - started
    spoiled.flat = fresh[0]
    return spent / count


def compare(ours, plain, given):
    seconds(ours, 1, *given)
    count = int(0.01 / seconds(ours, 100, *given)) + 1
    times = [[seconds(side, count, *given) for side in (ours, plain)] for _ in range(ROUNDS)]
    return "{:.3g} / {:.3g}".format(*1e6 * np.min(times, axis=0))


def routines():
    sizes = [inputs(dim) for dim in DIMS]
    for group, pairs in PLAIN.items():
        for ours, plain in pairs.items():
            for case in [case for case in sizes[0] if case.split()[0] == ours.__name__]:
                yield [group, case, *(compare(ours, plain, size[case]) for size in sizes)]


def stand_in(group):
    """Make this process use a group's plain kernels. Numba reads a kernel's globals when it compiles it."""
    threadpool_limits(1)
    all_operators()
    plain = {id(ours): theirs for ours, theirs in PLAIN.get(group, {}).items()}
    for module in [module for name, module in sys.modules.items() if name.startswith("optloom.")]:
        vars(module).update({name: plain[id(value)] for name, value in vars(module).items() if id(value) in plain})


def per_evaluation(dim, seed):
    """Seconds in whole episodes, and in the objectives alone."""
    problems = list(function_suite("generated", count=PROBLEMS, dims=[dim], seed=seed))
    points = np.random.default_rng(seed).uniform(-4, 4, (POINTS, dim))
    checked_run(problems, budget="20D", workers=0, progress=False)
    started = time.process_time()
    results = checked_run(problems, budget="1000D", workers=0, progress=False)
    searched = time.process_time()
    for problem in problems:
        problem.evaluate(points)
    return (searched - started) / results.evaluations.sum(), (time.process_time() - searched) / PROBLEMS / POINTS


def episodes():
    with ExitStack() as stack:
        workers = {}
        for group in ("hand-written", *PLAIN):
            os.environ["OPTLOOM_CACHE"] = stack.enter_context(tempfile.TemporaryDirectory())
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), stand_in, (group,))
            workers[group] = stack.enter_context(pool)
            pool.submit(per_evaluation, DIMS[0], 0).result()
        cases = [(dim, seed) for dim in DIMS for seed in range(SEEDS)]
        times = [[pool.submit(per_evaluation, *case).result() for pool in workers.values()] for case in cases]
    means = 1e6 * np.reshape(times, (len(DIMS), SEEDS, len(workers), 2)).mean(axis=1)
    for place, group in enumerate(workers):
        yield [group, *("{:.3g} ({:.3g})".format(*cell) for cell in means[:, place])]


if __name__ == "__main__":
    threadpool_limits(1)
    if "routines" in (chosen := sys.argv[1:] or ["routines", "episodes"]):
        print_table("µs per call: hand-written / plain", ["Group", "Routine", *HEADER], routines())
    if "episodes" in chosen:
        print_table("µs per evaluation of default episodes (of the objective alone)", ["Kernels", *HEADER], episodes())
