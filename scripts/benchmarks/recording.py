"""What it costs a rollout to record designs and islands: the CPU time inside each function that only records.

    python scripts/benchmarks/recording.py

The engine's own share, an addition and a comparison for each evaluation, is not among them.
"""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import wraps
from unittest.mock import patch

import optloom
from optloom.agents import designing
from optloom.operators.engine.evaluations import Evaluations
from optloom.rollout.reporting import charts
from optloom.rollout.reporting.overview import Overview
from optloom.rollout.run import api, tasks
from tables import print_table

EACH_EPISODE = [
    (Evaluations, "record"),
    (designing, "choices_of"),
    (designing, "Design"),
    (tasks, "pack_designs"),
    (tasks, "pack_islands"),
]
EACH_RUN = [(api, "pack_designer"), (Overview, "__init__"), (Overview, "__str__"), (charts, "_islands")]
ROLLOUTS = {
    "the default: generated, 2 repeats": {"problems": "generated", "repeats": 2},
    "bbob at D = 5 and 10, 5 repeats": {"problems": "bbob", "dims": [5, 10], "repeats": 5},
    "bbob at D = 5, budget 100D, 100 repeats": {"problems": "bbob", "dims": [5], "budget": "100D", "repeats": 100},
}


def measure(options: dict[str, object]) -> list[str]:
    seconds: Counter[str] = Counter()

    def timed(function, account):
        @wraps(function, updated=())
        def wrapper(*arguments, **keywords):
            began = time.process_time()
            result = function(*arguments, **keywords)
            seconds[account] += time.process_time() - began
            return result

        return wrapper

    with ExitStack() as stack:
        for account, places in (("episodes", EACH_EPISODE), ("run", EACH_RUN)):
            for owner, name in places:
                stack.enter_context(patch.object(owner, name, timed(getattr(owner, name), account)))
        folder, began = stack.enter_context(tempfile.TemporaryDirectory()), time.process_time()
        results = optloom.run(**options, workers=0, out=folder)
        total = time.process_time() - began
    size = results.one("SELECT avg(length(designs) + length(islands)) FROM episodes")
    shares = (f"{seconds[account] / total:.1%}" for account in ("episodes", "run"))
    return [f"{results.reward.size:,}", f"{total:.1f}", *shares, f"{size:,.0f}"]


if __name__ == "__main__":
    measure({"problems": "generated", "count": 16})  # loads the kernels
    heads = ["Rollout", "Episodes", "CPU seconds", "Recording", "TensorBoard's islands", "Bytes for each episode"]
    print_table("The cost of recording", heads, [[name, *measure(options)] for name, options in ROLLOUTS.items()])
