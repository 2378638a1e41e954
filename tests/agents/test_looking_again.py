from dataclasses import replace

import numpy as np
import optloom
import pytest
from optloom.agents.designer.search_features import SEARCH_FEATURES, search_features
from optloom.agents.designing import recorded_designs, sample_features
from optloom.agents.policy import load_policy
from optloom.operators import Pipeline, run_episode, take_sample

BOX = [(-5, 5)] * 6
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]


def ripples(z):
    return (z**2 + 20 * np.sin(np.pi * z) ** 2).sum(axis=-1)


def rugged(x):
    return ripples((x - 1.3) @ ROTATION)


def features_along(fun):
    rows, pipeline = [], Pipeline.parse("start > coordinates | start > cma > ipop")
    problem = optloom.Problem(fun, BOX, vectorized=True)
    run_episode(problem, pipeline, 1500, 0, redesign=lambda survey: rows.append(search_features(survey)) or pipeline)
    return np.array(rows)


def test_the_features_of_a_search_ignore_the_scale_of_costs_and_show_its_islands():
    rows = features_along(rugged)
    np.testing.assert_allclose(features_along(lambda x: 1024 * rugged(x)), rows, atol=1e-6)
    named = dict(zip(SEARCH_FEATURES, rows.T, strict=True))
    assert named["search.age"].all() and (named["strategy.open"] == 1).all() and not named["bfgs.open"].any()


@pytest.mark.parametrize("cost", [np.nan, 0.0, 1e300])
def test_the_features_of_a_hopeless_search_are_finite(cost):
    rows = features_along(lambda x: np.full(len(x), cost))
    assert len(rows) and np.isfinite(rows).all()


def test_drafts_change_no_design():
    designer, problems = load_policy().designer, optloom.suite("wide-train", count=24)
    features = [sample_features(take_sample(problem, problem.budget, 0), problem.budget) for problem in problems]
    drafted = recorded_designs(designer, features, [0] * 24)
    for drafts in ((), ("start > no_such_operator", "cma")):
        plain = recorded_designs(replace(designer, drafts=drafts), features, [0] * 24)
        assert [pipeline for pipeline, _ in plain] == [pipeline for pipeline, _ in drafted]
    for (_, ours), (_, theirs) in zip(drafted, plain, strict=True):
        assert ours.probability == pytest.approx(theirs.probability, rel=1e-3)


def test_the_default_policy_looks_again_and_its_pipeline_repeats_the_search():
    result = optloom.minimize(rugged, BOX, budget=6000, seed=0)
    designs = result.explanation.designs
    assert len(designs) == len(Pipeline.parse(result.pipeline).stages) > 1
    assert sum(island.evaluations for island in result.explanation.islands) == 6000
    assert f"The design after {designs[-1].evaluations:,} evaluations" in str(result.explanation)
    again = optloom.minimize(rugged, BOX, budget=6000, seed=0, pipeline=result.pipeline, controller=result.controller)
    np.testing.assert_array_equal(again.curve, result.curve)


def test_the_default_policy_searches_the_axes_only_where_they_are_separable():
    def share_of_axes(fun):
        islands = [
            own for seed in range(3) for own in optloom.minimize(fun, BOX, budget=300, seed=seed).explanation.islands
        ]
        return sum(island.evaluations for island in islands if "coordinates" in island.name) / 900

    assert share_of_axes(lambda x: ripples(x - 1.3)) > 0.4 > 2 * share_of_axes(rugged)
