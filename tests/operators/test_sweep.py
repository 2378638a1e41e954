import numpy as np
import optloom
import pytest

BOUNDS = [(1, 60), (7, 7), (-10, 19)]
SETTINGS = {"integrality": True, "log_scale": [True, False, False], "budget": 2000, "pipeline": "cma", "seed": 1}


@pytest.mark.parametrize("batch", [1, 7])
def test_a_box_that_the_budget_covers_is_listed_once_in_few_generations(batch):
    seen = []
    result = optloom.minimize(lambda x: seen.append(tuple(x)) or x[0], BOUNDS, batch=batch, **SETTINGS)
    assert sorted(seen) == [(a, 7, b) for a in range(1, 61) for b in range(-10, 20)]
    assert result.nit < 10_000  # By chance alone it takes 25,000.


def test_a_target_ends_the_listing():
    seen = []
    optloom.minimize(lambda x: seen.append(tuple(x)) or x[0], BOUNDS, **SETTINGS)
    needle = seen[1200]
    result = optloom.minimize(lambda x: -1.0 if tuple(x) == needle else x[0], BOUNDS, target=-1, **SETTINGS)
    assert tuple(result.x) == needle and result.nfev < 1300


def test_points_that_are_pending_are_not_listed_again():
    optimizer, seen, pending = optloom.Optimizer(BOUNDS, **SETTINGS), [], np.empty((0, 3))
    while not optimizer.done:
        pending = np.vstack([pending, optimizer.ask(20)])
        optimizer.tell(pending[:15], pending[:15, 0])
        seen, pending = seen + list(map(tuple, pending[:15])), pending[15:]
    assert len(seen) == len(set(seen)) == 1800
