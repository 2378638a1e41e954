"""Which pipelines training offers the designer on which problems."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...features.designer import DESIGNER_FEATURES
from ...operators.pipeline.text import Pipeline
from ...problems.arrays import Flags

# The models of `gp` and `trust_region` take a hundred times as long for a point as other searches do, and fitness
# counts no time. Up to about this budget, an objective is likely to be slower still.
MODELS_BUDGET = 1200


def offered(pipelines: Sequence[Pipeline], features: NDArray[Any]) -> Flags:
    """(row of features, pipeline). Where none would suit, all are offered."""
    named = dict(zip(DESIGNER_FEATURES, features.T, strict=False))
    few = 10 ** (named["log_dim"] + 1.5 * named["log_budget_per_dim"] + 4) <= MODELS_BUDGET
    suits = {
        "gp": few,
        "trust_region": few | (named["constraints"] > 0) | (named["residuals"] > 0),
        "exchange": named["integer_share"] > 0,
    }
    flags = np.ones((len(features), len(pipelines)), bool)
    for column, pipeline in enumerate(pipelines):
        for name in suits.keys() & pipeline.operator_names():
            flags[:, column] &= suits[name]
    return np.asarray(flags | ~flags.any(axis=1, keepdims=True))
