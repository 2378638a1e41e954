"""An objective is known by what it does, on resuming and in comparisons."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optloom
import pytest
from optloom import Problem
from optloom.problems import InputError

BOX = [(-5, 5)] * 3
QUICK = {"pipeline": "cma", "budget": 60, "workers": 0}
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bowl(x, centre=1.0):
    return float(((x - centre) ** 2).sum())


def guess(fun, bounds, budget, seed):
    fun(np.random.default_rng(seed).uniform(*bounds.T, (budget, len(bounds))))


@dataclass
class Model:
    centre: float

    def __call__(self, x):
        return bowl(x, self.centre)


def reading_a_file(centre):
    Path("centre").write_text(str(centre))
    return {"fun": lambda x: bowl(x, float(Path("centre").read_text()))}


# 1 and -1 give the same cost at the centre of the box.
OBJECTIVES = {
    "closure": lambda c: {"fun": lambda x: bowl(x, c)},
    "default": lambda c: {"fun": lambda x, c=c: bowl(x, c)},
    "dataclass": lambda c: {"fun": lambda x, model: model(x), "args": Model(c)},
    "object": lambda c: {"fun": Model(c)},
    "file": reading_a_file,
    "constraint": lambda c: {"fun": bowl, "constraints": lambda x: 90 - bowl(x, c)},
    "integers": lambda c: {"fun": Model(c), "integrality": True},
    "declared": lambda c: {"fun": Model(c), "noisy": False},
}


@pytest.mark.parametrize("how", OBJECTIVES)
def test_a_changed_objective_is_neither_resumed_nor_compared(how):
    def problem(centre):
        return Problem(bounds=BOX, name="p", **OBJECTIVES[how](centre))

    first = optloom.run(problem(1), out="run", **QUICK)
    optloom.run(problem(1), out="run", **QUICK)
    with pytest.raises(InputError, match="'p' changed: a point that"):
        optloom.run(problem(-1), out="run", **QUICK)
    for other in ({"pipeline": "bfgs"}, {"pipeline": None, "baseline": guess}):
        assert "changed" not in optloom.compare([first, optloom.run(problem(1), seed=1, **QUICK | other)]).table()
        with pytest.raises(InputError, match="at the same point"):
            optloom.compare([first, optloom.run(problem(-1), seed=1, **QUICK | other)])


@pytest.mark.parametrize("method", [{}, {"pipeline": None, "baseline": guess}])
@pytest.mark.parametrize("elsewhere", [np.nan, 1e10])
def test_a_change_is_seen_where_most_of_the_box_fails(method, elsewhere):
    def run(centre):
        problem = Problem(lambda x: bowl(x, centre) if abs(x[0]) < 0.4 else elsewhere, BOX)
        return optloom.run(problem, out="run", **QUICK | method)

    assert run(1).ok.all() and run(1).ok.all()
    with pytest.raises(InputError, match="changed"):
        run(2)


@pytest.mark.parametrize("declared", [True, None])
@pytest.mark.parametrize("noise", ["added", "multiplied", "counted"])
def test_noise_is_no_change(declared, noise):
    rng = np.random.default_rng(0)
    fun = {
        "added": lambda x: bowl(x) + rng.normal(),
        "multiplied": lambda x: bowl(x, 0) * rng.lognormal(),
        "counted": lambda x: round(bowl(x)) + rng.integers(2),
    }[noise]
    problems = [Problem(fun, BOX, name=str(number), noisy=declared) for number in range(10)]
    for _ in range(2):
        first = optloom.run(problems, out="run", **QUICK)
    comparison = optloom.compare([first, optloom.run(problems, baseline=guess, budget=60, workers=0)])
    assert not comparison.scored.any()


def test_a_change_far_beyond_the_noise_is_seen():
    def run(offset, **options):
        return optloom.run(Problem(lambda x: bowl(x) + offset + rng.normal(0, 1e-3), BOX), **QUICK | options)

    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="at the same point"):
        optloom.compare([run(0, out="run"), run(50)])
    with pytest.raises(InputError, match="changed"):
        run(50, out="run")


def test_a_changed_noise_free_cost_is_refused():
    optloom.run(Problem(bowl, BOX, noise_free=Model(1)), out="run", **QUICK)
    optloom.run(Problem(bowl, BOX, noise_free=Model(1)), out="run", **QUICK)
    with pytest.raises(InputError, match="without noise"):
        optloom.run(Problem(bowl, BOX, noise_free=Model(2)), out="run", **QUICK)


def test_an_objective_that_now_raises_is_named():
    optloom.run(Problem(bowl, BOX), out="run", **QUICK)
    with pytest.raises(InputError, match="now raises ZeroDivisionError"):
        optloom.run(Problem(lambda x: 1 / 0, BOX, name="bowl"), out="run", **QUICK)


FILE = """
import numpy as np
import optloom
from probes_centre import CENTRE
from probes_reach import REACH

OPTIONS = {}
OPTIONS["scale"] = 1.0

def cost(x, number):
    assert number != 1
    return float(((x - CENTRE) ** 2).sum())

def search(fun, bounds, budget, seed):
    fun(np.random.default_rng(seed).uniform(*bounds.T, (budget, 2)) * OPTIONS["scale"] * REACH)

problems = [optloom.Problem(cost, [(-5, 5)] * 2, name=str(n), args=n) for n in range(2)]
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "refusal"),
    [
        ("mine.py", "assert number != 1", "# mended", None),
        ("probes_centre.py", "= 1", "= 0.5 + 0.5", None),
        ("probes_centre.py", "= 1", "= 2", "'0' changed"),
        ("probes_reach.py", "= 1", "= 2", "files changed: probes_reach.py"),
        ("mine.py", "= 1.0", "= 0.5", "files changed: the method in mine.py"),
    ],
)
def test_edits_to_a_file_of_objectives_and_a_baseline(file, old, new, refusal):
    for name, text in {"mine.py": FILE, "probes_centre.py": "CENTRE = 1", "probes_reach.py": "REACH = 1"}.items():
        Path(name).write_text(text)
    options = {"baseline": "mine.py:search", "budget": 20, "workers": 0, "out": "run"}
    assert optloom.run("mine.py", **options).status[:, 0].tolist() == ["ok", "error"]
    Path(file).write_text(Path(file).read_text().replace(old, new))
    if refusal:
        with pytest.raises(InputError, match=refusal):
            optloom.run("mine.py", **options)
    else:
        assert optloom.run("mine.py", **options).ok.all() == (file == "mine.py")


def test_no_point_of_a_small_integer_box_is_paid_for_twice():
    seen = []
    optloom.run(Problem(lambda x: seen.append(tuple(x)) or bowl(x), [(0, 4)] * 2, integrality=True), **QUICK)
    assert len(seen) == len(set(seen))


def test_old_runs_are_compared_unless_their_function_was_corrected():
    options = {"baseline": guess, "budget": 20, "workers": 0}
    old, problems = SAMPLES / "run-v2-cec", optloom.suite("cec2022", dims=[10])[1:3]
    optloom.compare([old, old])
    with pytest.raises(InputError, match=r"problems differ.*f03"):
        optloom.compare([old, optloom.run(problems, **options)])
    mended = [Problem(bowl, BOX[:2], optimum=0), Problem(bowl, BOX[:2], name="broken")]
    assert "before format 3" in optloom.compare([SAMPLES / "run-v1", optloom.run(mended, **QUICK)]).table()


def test_a_warm_worker_runs_no_stale_helper():
    Path("mine.py").write_text(
        "import optloom\ndef cost(x):\n    from probes_late import COST\n    return COST\n"
        "problems = [optloom.Problem(cost, [(0, 1)])]"
    )
    for cost in (1, 2):
        Path("probes_late.py").write_text(f"COST = {cost}")
        assert optloom.run("mine.py", **QUICK | {"workers": 1}).best_cost[0, 0] == cost
