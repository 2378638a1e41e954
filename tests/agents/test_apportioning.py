import numpy as np
from optloom import Pipeline, Problem
from optloom.agents.controller.hindsight import look_back
from optloom.agents.controller.priorities import fit_priorities
from optloom.operators import run_episode
from optloom.problems.compiled import Rosenbrock
from optloom.problems.measures import TARGET_ERRORS

# The useless island has by far the larger share.
PIPELINE = Pipeline.parse("start(size=10, share=30) > scatter > clip > generational | start > cma > ipop")
PROBLEM = Problem(Rosenbrock(3), [(-5, 10)] * 3, optimum=0.0)


def look(seed):
    return look_back(PROBLEM, PIPELINE, 8000, seed, {}, TARGET_ERRORS, 30)


def test_credit_goes_to_the_island_that_reaches_the_targets():
    useless, useful = sum(look(seed).credit.sum(axis=0)[:2] for seed in range(5))
    assert useful > 10 * useless


def test_fitted_priorities_save_evaluations_on_unseen_seeds():
    controller, _ = fit_priorities(None, [look(seed) for seed in range(20)], np.random.default_rng(0))

    def evaluations(controller):
        return np.mean([run_episode(PROBLEM, PIPELINE, 8000, s, controller=controller).evaluations for s in (50, 51)])

    assert evaluations(controller) < evaluations(None) / 2
