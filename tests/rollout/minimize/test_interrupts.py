"""Ctrl-C at each moment of a search."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from optloom import minimize
from optloom.rollout.minimize.interrupts import HeldInterrupts

BOX = [(-5, 5)] * 2


def press(frame):
    signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)


@pytest.fixture(autouse=True)
def ordinary_handler():
    """A shell's background jobs ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize(
    "settings",
    [{}, {"budget": 10**6}, {"constraints": lambda x: 1}, {"callback": lambda result: None}, {"integrality": True}],
    ids=["short", "long", "constraints", "callback", "integers"],
)
def test_ctrl_c_in_our_own_code_loses_no_evaluation(recorder, settings):
    settings = {"budget": 120, "seed": 0, "pipeline": "bfgs", "noisy": False} | settings
    for moment in range(0, 400, 7):
        fun, moments = recorder(lambda x: -float(len(fun.costs))), count()  # noqa: B023

        # Python runs signal handlers as a function starts, and as a built-in one returns.
        def watch(frame, event, _, moment=moment, moments=moments):
            ours = frame.f_globals.get("__name__", "").startswith(("optloom.", "numba."))
            if ours and event in ("call", "c_return") and next(moments) == moment:
                sys.setprofile(None)
                press(frame)

        def watched(x, fun=fun, watch=watch):
            if len(fun.costs) == 30:
                sys.setprofile(watch)
            return fun(x)

        with pytest.raises(KeyboardInterrupt) as caught:
            minimize(watched, BOX, **settings)
        result = caught.value.optloom_result
        assert (result.nfev, result.fun) == (len(fun.costs), fun.costs[-1]), moment


def test_ctrl_c_in_the_objective_does_not_wait():
    reached = []

    def fun(x):
        signal.raise_signal(signal.SIGINT)
        reached.append(x)

    with pytest.raises(KeyboardInterrupt):
        minimize(fun, BOX)
    assert not reached


def test_a_held_ctrl_c_is_never_swallowed():
    with pytest.raises(KeyboardInterrupt), HeldInterrupts():
        signal.raise_signal(signal.SIGINT)
        reached = "the end"
    assert reached == "the end"
    with pytest.raises(KeyboardInterrupt), HeldInterrupts():
        signal.raise_signal(signal.SIGINT)
        for _ in range(6000):  # Nothing releases it, so the timer must.
            time.sleep(0.01)
        reached = "a minute"
    assert reached == "the end"


def test_other_handlers_and_threads_are_left_alone(rugged):
    presses = []
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))
    assert minimize(lambda x: signal.raise_signal(signal.SIGINT) or rugged(x), BOX, budget=5).nfev == len(presses) == 5
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as thread:
        assert thread.submit(minimize, rugged, BOX, budget=5).result().nfev == 5
