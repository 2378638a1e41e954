import numpy as np
import pytest
from optloom.operators import Step, all_operators
from optloom.operators.engine.evaluations import Evaluations
from optloom.operators.engine.loop import new_island
from optloom.operators.plugins.entries import bind
from optloom.problems import Problem


class Bench:
    """One island outside the engine, whose operators are called by hand."""

    def __init__(self, x, cost=None, seed=0, budget=10_000, batch=1):
        evaluations = Evaluations(Problem(sum, [(0, 1)] * np.shape(x)[1]).space, budget, batch, keep=2)
        self.log, address = evaluations.log, evaluations.address
        self.shared, (self.island, _) = self.log.shared, new_island(address, np.random.default_rng(seed), 0, True)
        self.island.x, self.island.cost = x, np.arange(len(x)) if cost is None else cost
        self.memories = {}

    def __call__(self, name, **knobs):
        step = Step(name, tuple(knobs.items()))
        binding = bind(step.operator)
        numbers = tuple(step.operator.knobs[knob].number(value) for knob, value in step.settings().items())
        memory = [self.memories.setdefault(name, binding.new_memory()[0])] if step.operator.memory else []
        return binding.run_compiled(self.island, numbers or (0,), *memory)


@pytest.fixture
def bench():
    return Bench


@pytest.fixture
def own_registry():
    """Forgets the plug-ins that a test declares."""
    before = dict(all_operators())
    yield
    all_operators().clear()
    all_operators().update(before)
