"""Teaching the designer to write, for each problem, the finalists that suit it.

One episode's score is mostly luck, and imitating each case's winner would favour erratic pipelines. So the table is
smoothed first, by kernel ridge regression on the features, as strongly as cross-validation asks for.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ...agents.designer.gradients import Learner
from ...agents.policy import Designer
from ...features.designer import DESIGNER_FEATURES, TRAIT_FEATURES
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Floats

FACT_COLUMNS = [DESIGNER_FEATURES.index(name) for name in ("log_dim", "log_budget_per_dim", *TRAIT_FEATURES)]
FOLDS = 4
MOST_FITTED = 4000  # cases; the fit is cubic in their number
LANDSCAPE_WEIGHTS = (0.0, 0.5, 2.0)
RIDGES = (1.0, 3.0, 10.0, 30.0, 100.0, 1e6)  # The last leaves each pipeline's mean alone.
TEMPERATURE = 0.02  # in nats of speed-up

BATCH = 48
PEAK_RATE = 6e-3
WARM_UP_STEPS = 20


def _kernel(a: Floats, b: Floats, landscape_weight: float) -> Floats:
    """Similarity in size and traits alone, in each of the users' features, and in all. Both sides are standardised."""
    facts = np.exp(-cdist(a[:, FACT_COLUMNS], b[:, FACT_COLUMNS], "sqeuclidean") / 8)
    # Among all the features, one that a user brought for this very choice would hardly be noticed.
    users = sum(
        np.exp(-np.square(a[:, [column]] - b[:, column])) for column in range(len(DESIGNER_FEATURES), a.shape[1])
    )
    return np.asarray(facts + users + landscape_weight * np.exp(-cdist(a, b, "sqeuclidean") / (1.5 * a.shape[1])))


def _predict(between: Floats, within: Floats, gains: Floats, ridge: float) -> Floats:
    means = gains.mean(axis=0)
    return np.asarray(means + between @ solve(within + ridge * np.eye(len(within)), gains - means, assume_a="pos"))


def expected_gains(features: Floats, table: Floats, identities: Sequence[str]) -> Floats:
    """Each pipeline's expected lead over the others (rows of the bounded `features`, pipelines).

    `table` (pipelines, cases) scores the first rows, whose problems `identities` names.
    """
    standard = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 0.05)
    gains = (table - table.mean(axis=0)).T[:MOST_FITTED]
    known = standard[: len(gains)]
    folds = np.unique(identities[: len(gains)], return_inverse=True)[1] % FOLDS
    splits = [(folds == fold, folds != fold) for fold in np.unique(folds) if (folds != fold).any()]
    errors = {}
    for weight in LANDSCAPE_WEIGHTS:
        kernel = _kernel(known, known, weight)
        for ridge in RIDGES[::-1]:  # A tie goes to the stiffest.
            errors[weight, ridge] = sum(
                np.square(_predict(kernel[out][:, kept], kernel[kept][:, kept], gains[kept], ridge) - gains[out]).sum()
                for out, kept in splits
            )
    weight, ridge = min(errors, key=errors.__getitem__)
    return _predict(_kernel(standard, known, weight), _kernel(known, known, weight), gains, ridge)


def imitate(
    designer: Designer,
    features: Floats,
    choices: Sequence[Sequence[Pipeline]],
    gains: Floats,
    steps: int,
    rng: np.random.Generator,
    report: Callable[[int, dict[str, float]], None],
) -> Designer:
    """For each row of features, imitate its `choices` with weights that rise steeply with their `gains`."""
    weights = softmax(gains / TEMPERATURE, axis=1)
    learner = Learner(designer, PEAK_RATE)
    for step in range(steps):
        learner.descent.set_rate(PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / steps))
        rows = rng.integers(len(features), size=BATCH)
        pipelines = [choices[row][rng.choice(weights.shape[1], p=weights[row])] for row in rows]
        report(step, {"loss": learner.imitate(features[rows], pipelines)})
    return learner.designer()
