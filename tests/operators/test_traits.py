"""What an episode measures of its objective, as operators and the designer see it."""

import numpy as np
import pytest
from optloom import Pipeline, Problem
from optloom.agents.designing import sample_features
from optloom.features import DESIGNER_FEATURES
from optloom.features.designer import TRAIT_FEATURES
from optloom.operators.engine.episode import Episode
from optloom.operators.engine.sample import take_sample

BOX = [(-5, 5)] * 4
RNG = np.random.default_rng(0)


def bowl(x):
    return 7 + np.e * ((x - 1.3) ** 2).sum()


def traits_of(problem, evaluations=12):
    episode = Episode(problem.space, 1000, 0, Pipeline.parse("cma"))
    while episode.evaluations < evaluations:
        episode.tell(problem.evaluate(episode.ask()))
    return episode.log.log.shared


@pytest.mark.parametrize("scale", [1, 1e-12, 1e12])
def test_an_exact_function_has_no_traits(scale):
    shared = traits_of(Problem(lambda x: scale * bowl(x), BOX), 200)
    assert not (shared.noisy or shared.input_resolution or shared.output_resolution or shared.failure_rate)


def test_noise_is_measured_from_the_first_sample():
    noises = [traits_of(Problem(lambda x: bowl(x) + 0.5 * RNG.normal(), BOX)).noise for _ in range(30)]
    assert min(noises) > 0
    assert np.sqrt(np.mean(np.square(noises))) == pytest.approx(0.5, rel=0.4)


def test_resolutions():
    assert traits_of(Problem(lambda x: round(bowl(x), 2), BOX)).output_resolution == pytest.approx(0.01)
    assert 0 < traits_of(Problem(lambda x: float(np.float32(bowl(x))), BOX)).output_resolution < 1e-4
    assert traits_of(Problem(lambda x: bowl(x.round(4)), BOX)).input_resolution > 0


def test_failures_are_counted():
    shared = traits_of(Problem(lambda x: np.nan if RNG.random() < 0.3 else bowl(x), BOX), 400)
    assert shared.failure_rate == pytest.approx(0.3, abs=0.15)


@pytest.mark.parametrize(
    ("fun", "options", "seen"),
    [
        (bowl, {}, set()),
        (lambda x: bowl(x) + RNG.normal(), {}, {"roughness"}),
        (lambda x: bowl(x.round(4)), {}, {"coarse_inputs"}),
        (lambda x: round(bowl(x)), {}, {"coarse_outputs"}),
        (lambda x: np.e * x - 1, {"residuals": True}, {"residuals"}),
        (bowl, {"unordered": [1, 0, 0, 0]}, {"integer_share", "choice_share"}),
        (bowl, {"constraints": np.sum}, {"constraints"}),
        (bowl, {"constraints": {"type": "eq", "fun": np.sum}}, {"constraints", "equalities"}),
    ],
)
def test_the_designer_sees_each_trait(fun, options, seen):
    values = sample_features(take_sample(Problem(fun, BOX, **options), 5000, 0), 5000)
    assert {name for name in TRAIT_FEATURES if values[DESIGNER_FEATURES.index(name)]} == seen
