"""Each preset's own time per evaluation, from few variables to many."""

from functools import partial

import optloom
from optloom.operators import PRESETS
from optloom.problems.compiled import Rosenbrock

from .timing import Rows, Settings, figure, timed

PRESET_DIMS = (2, 20, 100, 1000)


def presets(settings: Settings) -> Rows:
    for name in PRESETS:
        cells = []
        for dim in PRESET_DIMS:
            search = partial(optloom.minimize, Rosenbrock(dim), [(-5, 10)] * dim, pipeline=name, seed=1)
            search(budget=200)
            seconds, result = timed(partial(search, budget=settings.scaled(20_000)))
            cells.append(figure(1e6 * seconds / result.nfev, "µs"))
        yield [f"`{name}`", *cells]
