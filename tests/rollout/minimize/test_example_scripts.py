import runpy
from pathlib import Path

import pytest
import scipy.optimize

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_blend_is_the_one_that_slsqp_finds():
    names = runpy.run_path(EXAMPLES / "blend.py")
    simulate, whole = (lambda x: names["simulate"](x.clip(0) / x.clip(0).sum())), names["whole"]
    limits = [whole, {"type": "ineq", "fun": lambda x: simulate(x)[1]}]
    theirs = scipy.optimize.minimize(lambda x: simulate(x)[0], [0.25] * 4, bounds=[(0, 1)] * 4, constraints=limits)
    assert names["result"].success and names["result"].fun == pytest.approx(theirs.fun, abs=2e-3)


def test_the_queue_tunes_its_classifier():
    result = runpy.run_path(EXAMPLES / "job_queue.py")["optimizer"].result
    assert result.nfev == 80 and result.fun < 0.6  # Guessing scores 1.
