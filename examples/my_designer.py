"""A landscape feature and a designer of your own.

optloom rollout --problems bbob --dims 5 --policy examples/my_designer.py:by_smoothness --out runs/mine
optloom explain runs/mine
"""

import numpy as np
import optloom


@optloom.feature
def neighbour_correlation(x, y):
    """How alike in rank the costs of nearest neighbours are."""
    distances = np.linalg.norm(x[:, None] - x, axis=2) + np.diag(np.full(len(x), np.inf))
    ranks = y.argsort().argsort()
    return np.corrcoef(ranks, ranks[distances.argmin(axis=1)])[0, 1]


def by_smoothness(features):
    if features["budget"] < 100 * features["dim"] or features["designer.separable_r2"] > 0.9:
        return "bfgs"
    return "portfolio" if features["neighbour_correlation"] > 0 else "start > cma > bipop"
