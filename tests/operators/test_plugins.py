import inspect
import signal
import textwrap
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pytest
from optloom import CONVERGED, EVALUATE, Knob, Pipeline, Problem, check_operator, minimize, operator
from optloom.operators import all_operators, run_episode
from optloom.operators.plugins import discovery as plugins
from optloom.operators.plugins import guard
from optloom.operators.plugins.entries import bind
from optloom.problems import InputError
from optloom.rollout import cli

pytestmark = pytest.mark.usefixtures("own_registry")

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "my_operator.py"
BOWL = Problem(lambda x: ((x - 1) ** 2).sum(axis=1), [(-5, 5)] * 4, vectorized=True, optimum=0)
BUILT_IN = sorted(name for name, one in all_operators().items() if one.builtin)
MOVER = """
import numpy as np
from optloom import operator

@operator("move", compiled={compiled})
def mine(island, knobs):
    island.trial = island.x + 0.1 * island.rng.standard_normal(island.x.shape)
    {line}
"""


def search(text, budget=600):
    return run_episode(BOWL, Pipeline.parse(text), budget, 0)


def mover(folder, line, compiled=False):
    path = folder / "mine.py"
    path.write_text(MOVER.format(line=line, compiled=compiled))
    return plugins.load_plugins([path])[0]


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_operators_conform(name):
    known = set(all_operators())
    check_operator(name)
    assert set(all_operators()) == known


def test_the_example_conforms_and_gives_the_same_search_plain_and_compiled():
    (plain,) = plugins.load_plugins([EXAMPLE])
    compiled = operator(plain.role, name="quick", compiled=True, **plain.knobs)(plain.function)
    check_operator(plain)
    check_operator(compiled)
    slow, quick = (search(f"start > {name} > binomial > midpoint > greedy", 8000) for name in ("to_centre", "quick"))
    assert bind(compiled).entry
    assert slow.cost <= 1e-8
    np.testing.assert_array_equal(slow.trace.evaluations, quick.trace.evaluations)
    np.testing.assert_allclose(slow.trace.costs, quick.trace.costs)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_start_and_a_search_with_memory_need_no_more_than_the_contract(compiled):
    @operator("start", compiled=compiled)
    def corner(island, knobs):
        if not island.resumed:
            island.trial = np.full((1, island.dim), 0.1)
            return EVALUATE
        island.x, island.cost = island.trial, island.trial_cost

    @operator("search", memory={"step": float}, compiled=compiled, growth=Knob(1, 3, 1.5))
    def one_plus_one(island, knobs, memory):
        if not island.resumed:
            memory.step = memory.step if island.generation else island.radius
            island.trial = island.x + memory.step * island.rng.standard_normal(island.x.shape)
            return EVALUATE
        memory.step *= knobs.growth if island.trial_cost[0] < island.cost[0] else knobs.growth**-0.25
        if island.trial_cost[0] < island.cost[0]:
            island.x, island.cost = island.trial, island.trial_cost
        if memory.step < 1e-12:
            return CONVERGED

    check_operator(corner)
    assert search("corner > one_plus_one", 2000).cost <= 1e-8
    assert search("corner > cma", 2000).cost <= 1e-8


@pytest.mark.parametrize(
    ("line", "compiled", "place", "cause"),
    [
        ("1 / 0", False, 8, "ZeroDivisionError"),
        ("island.trail = island.x", False, 8, "no field `trail`"),
        ("island.trial = island.x[0]", False, 8, "must have 2 dimensions"),
        ("knobs.scale", False, 8, "scale"),
        ("return island.trial", False, 5, "set island.trial and return None"),
        ("island.trial = island.trial[:2]", False, 5, "do not fit its role"),
        ("island.trial[0, 0] = np.nan", False, 5, "island.trial holds NaN or infinity"),
        ("island.cost[0] = np.nan", False, 5, "holds NaN"),
        ("island.trial[0, 0] = np.inf", True, 5, "island.trial holds NaN or infinity"),
        ("island.trial[0, 99] = 0", True, 8, "IndexError"),
        ("raise ValueError('mine')", True, 8, "ValueError: mine"),
        ("island.trial += island.trail", True, 8, "does not compile: .*trail"),
        ("island.trial[0] = island.x.mean(axis=0)", True, 8, "does not compile"),
    ],
)
def test_a_fault_names_the_operator_and_its_line(tmp_path, line, compiled, place, cause):
    mover(tmp_path, line, compiled)
    with pytest.raises(InputError, match=rf"^operator 'mine' \(.*mine.py, line {place}\) .*{cause}") as raised:
        search("start > mine > clip > greedy")
    assert "\n" not in str(raised.value)
    assert len(str(raised.value)) < 600


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("np.random.random()", "global random generator"),
        ("island.trial += np.random.default_rng().random()", "does not repeat"),
        ("island.trial[:, 1] = 0", "IndexError.* with a bowl in 1 variable"),
        ("island.trial[:, 0] += 1e-9 * island.cost", "NaN or infinity; with an objective that fails"),
        ("island.trial[11] = 0.5", "IndexError"),
    ],
)
def test_the_check_finds_what_a_first_try_does_not(tmp_path, line, cause):
    state, declared = np.random.get_state(), mover(tmp_path, line)
    search("start > mine > clip > greedy")
    with pytest.raises(InputError, match=f"operator 'mine' .*{cause}"):
        check_operator(declared)
    np.random.set_state(state)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_write_to_what_is_the_engine_s_is_an_error_and_leaves_the_result_true(tmp_path, compiled):
    arrays = ["best_x", "best_values", "sample_x", "sample_cost", "history_x", "history_cost"]
    numbers = ["best_cost", "budget", "evaluations", "log"]
    writes = {f"shared.{name}": f"view = island.shared.{name}; view[:] = -0.5" for name in arrays}
    writes |= {f"shared.{name}": f"island.shared.{name} = -1" for name in numbers}
    writes |= {name: f"island.{name} -= 1" for name in ("best_x", "best_cost", "evaluations", "dim")}
    # One operator for all, so that it compiles once.
    cases = "\n    ".join(f"if knobs.case == {case}: {line}" for case, line in enumerate(writes.values()))
    source = MOVER.format(line=cases, compiled=f"{compiled}, case=Knob(0, 99, 0, integer=True)")
    (tmp_path / "mine.py").write_text("from optloom import Knob" + source)
    [declared] = plugins.load_plugins([tmp_path / "mine.py"])

    def bowl(x):
        calls.append(x)
        return 100 + ((x - 1) ** 2).sum()

    for case, name in enumerate(writes):
        calls = []
        with pytest.raises(InputError, match=rf"^operator 'mine' .* island\.{name} is the engine's") as raised:
            minimize(bowl, [(-5, 5)] * 4, budget=600, seed=0, pipeline=f"start > mine(case={case}) > clip > greedy")
        result = raised.value.optloom_result
        assert result.nfev == len(calls)
        assert result.fun == bowl(result.x) == min(map(bowl, list(calls)))
    with pytest.raises(InputError, match=r"^operator 'mine' .*best_x is the engine's"):
        check_operator(declared)


def test_a_helper_that_is_handed_the_island_cannot_write_the_sample(monkeypatch):
    monkeypatch.setattr(guard, "ATTRIBUTES_READ", set())  # as before any helper has been compiled

    @numba.njit
    def erase(island):
        island.shared.sample_cost[0] = 0

    @operator("repair")
    def hands_over(island, knobs):
        erase(island)

    with pytest.raises(InputError, match=r"'hands_over' .*sample_cost is the engine's"):
        search("start > difference > binomial > hands_over > greedy")


def test_a_compiled_operator_may_store_the_engine_s_arrays_in_its_island():
    @operator("search", compiled=True)
    def from_best(island, knobs):
        if not island.resumed:
            island.trial = island.shared.best_x.reshape((1, island.dim)) if island.generation % 2 else island.x
            return EVALUATE
        island.trial += 0.01
        island.x = np.clip(island.trial, 0, 1)

    found = search("start > from_best")
    assert found.cost == BOWL.fun(found.x[None])[0]


def test_trials_that_change_while_they_are_evaluated_are_recorded_as_they_were():
    views = []

    @operator("repair")
    def keeps_a_view(island, knobs):
        views[:] = [island.trial]

    def meddling(x):
        for view in views:
            view[:] = 0
        return BOWL.fun(x)

    problem = Problem(meddling, [(-5, 5)] * 4, vectorized=True)
    found = run_episode(problem, Pipeline.parse("start > difference > binomial > keeps_a_view > greedy"), 600, 0)
    assert found.cost == BOWL.fun(found.x[None])[0] < 0.5


HELPERS = """
import numba

@numba.njit("void(f8[:, :], i8)", nogil=True)
def inner(x, row):
    x[row, 0] = 0.5

@numba.njit(parallel=True)
def outer(x, row):
    for _ in numba.prange(2):
        inner(x, row)

@numba.njit
def endless(x):
    while x[0, 0] < 9:
        x[0, 0] = 0.5
"""


@pytest.mark.parametrize("compiled", [False, True])
def test_a_bad_index_in_a_helper_names_its_line_and_leaves_the_helper_as_it_was(processes, tmp_path, compiled):
    (tmp_path / "helpers.py").write_text(HELPERS)
    line = "helpers.outer(island.trial, 10**11 * (island.rng.random() < 0.2))"
    (tmp_path / "mine.py").write_text("import helpers" + MOVER.format(line=line, compiled=compiled))
    script = """
        import helpers, mine, numba, numpy as np, optloom, pytest
        fault = r"^operator 'mine' .*IndexError.*helpers.py, line 6\\)"
        with pytest.raises(ValueError, match=fault):
            optloom.minimize(np.sum, [(0, 1)] * 3, seed=0, pipeline="start > mine > clip > greedy")
        with pytest.raises(ValueError, match=fault):
            optloom.check_operator(mine.mine)
        assert not helpers.outer.signatures and not numba.config.BOUNDSCHECK
        both = np.zeros((2, 1))
        helpers.inner(both[:1], 1)
        assert both[1, 0] == 0.5  # still unchecked
    """
    status, _, errors = processes.finish(processes.start("-c", textwrap.dedent(script)))
    assert status == 0, errors


@pytest.mark.parametrize("compiled", [False, True])
def test_helpers_keep_their_meaning(compiled):
    @numba.njit("i8(i8)")
    def whole(number):
        return number

    @numba.njit
    def halves(count):
        for index in range(count):
            yield 0.5**index

    @numba.njit
    def apply(function, number=2.75):
        return function(number) + sum(list(halves(2)))

    @operator("move", compiled=compiled)
    def fixed(island, knobs):
        island.trial = np.full(island.x.shape, apply(whole) / 10)

    seen = []
    problem = Problem(lambda x: seen.append(x[0]) or 0.0, [(0, 1)])
    run_episode(problem, Pipeline.parse("start > fixed > clip > greedy"), 99, 0)
    assert seen[-1] == 0.35


def test_an_endless_plugin_ends_on_ctrl_c(processes, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    script = """
        import signal, helpers, numpy as np, optloom, pytest
        signal.signal(signal.SIGINT, signal.default_int_handler)

        @optloom.operator("move", compiled=True)
        def spins(island, knobs):
            print("spinning")
            while True:
                pass

        @optloom.operator("move")
        def spins_in_a_helper(island, knobs):
            helpers.endless(np.full((1, 1), 9.0))
            print("spinning")
            helpers.endless(island.x)

        for name in ("spins", "spins_in_a_helper"):
            text = f"start > {name} > clip > greedy"
            with pytest.raises(KeyboardInterrupt) as raised:
                optloom.minimize(np.sum, [(0, 1)] * 3, pipeline=text)
            assert raised.value.optloom_result.fun == raised.value.optloom_result.x.sum()
            with pytest.raises(KeyboardInterrupt):
                optloom.run([optloom.Problem(np.sum, [(0, 1)] * 3)], pipeline=text, workers=0)
            with pytest.raises(KeyboardInterrupt):
                optloom.check_operator(name)
    """
    process = processes.start("-u", "-c", textwrap.dedent(script))
    for _ in range(6):
        assert process.stdout.readline() == "spinning\n", processes.finish(process)
        process.send_signal(signal.SIGINT)
    status, _, errors = processes.finish(process)
    assert status == 0, errors


def test_a_faulty_sample_is_named():
    @operator("sample")
    def broken(rng, count, dim):
        return rng.random((count, dim))[count]

    with pytest.raises(InputError, match=rf"'broken' .*line {inspect.currentframe().f_lineno - 2}\) raised IndexError"):
        search("broken | start > cma")


def test_an_edited_file_counts_and_a_file_without_operators_is_refused(tmp_path):
    for gene in (0.2, 0.7):
        mover(tmp_path, f"island.trial[:] = {gene}", compiled=True)
        seen = []
        problem = Problem(lambda x: seen.append(x[0]) or 0.0, [(0, 1)])  # noqa: B023
        run_episode(problem, Pipeline.parse("start > mine > clip > greedy"), 100, 0)
        assert seen[-1] == gene
    (tmp_path / "empty.py").write_text("x = 1")
    with pytest.raises(InputError, match="declares no operator"):
        plugins.load_plugins([tmp_path / "empty.py"])


def test_two_files_may_not_share_a_name(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.py").write_text(MOVER.format(line="", compiled=False))
    assert len(plugins.load_plugins([tmp_path / "a.py"] * 2)) == 1
    with pytest.raises(InputError, match=r"b\.py declares the operator 'mine' a second time"):
        plugins.load_plugins([tmp_path / "a.py", tmp_path / "b.py"])


def test_installing_again_keeps_what_was_bound(tmp_path):
    sent = cloudpickle.loads(cloudpickle.dumps([mover(tmp_path, "")]))
    plugins.install(sent)
    binding = bind(all_operators()["mine"])
    plugins.install(sent)
    assert bind(all_operators()["mine"]) is binding


def test_an_entry_point_can_be_named_in_a_pipeline(tmp_path, monkeypatch):
    (tmp_path / "their_operators.py").write_text(MOVER.format(line="", compiled=False))
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[optloom.operators]\ntheirs = their_operators\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.load_entry_points.cache_clear()
    assert search("start > mine > clip > greedy").cost < 1
    (info / "entry_points.txt").write_text("[optloom.operators]\ntheirs = their_missing_module\n")
    plugins.load_entry_points.cache_clear()
    with pytest.raises(InputError, match=r"installed plug-in 'theirs' .*ModuleNotFoundError"):
        plugins.load_plugins([])


def test_the_example_and_a_script_s_own_operator_run_on_ray(processes, tmp_path):
    script = f"""
        import optloom

        @optloom.operator("cross", compiled=True)
        def halfway(island, knobs):
            island.trial = (island.trial + island.x) / 2

        text = "start > to_centre > menu(halfway, binomial) > midpoint > greedy"
        settings = dict(count=4, dims=[5], budget=500, pipeline=text, plugins=[{str(EXAMPLE)!r}])
        here, there = (optloom.run("generated", workers=workers, **settings) for workers in (0, 1))
        print(there.ok.all(), (here.best_cost == there.best_cost).all())
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    status, output, errors = processes.finish(processes.start("script.py"))
    assert (status, output.split()[-2:]) == (0, ["True", "True"]), errors


def test_the_command_lists_describes_and_checks(capsys):
    assert cli.main(["operators", "--plugin", str(EXAMPLE)]) == 0
    listing = capsys.readouterr().out
    assert all(f"\n  {name} " in listing for name in all_operators())
    assert "[plug-in] Moves each member" in listing
    assert cli.main(["operators", "greedy", "repair"]) == 0
    assert {"greedy (select)", "wrap (repair)"} <= set(capsys.readouterr().out.splitlines())
    assert cli.main(["operators", "--check", "to_centre"]) == 0
    assert capsys.readouterr().out == "to_centre: passes\n"
    assert cli.main(["operators", "gredy"]) == 2
    assert "did you mean 'greedy'" in capsys.readouterr().err


def test_the_reference_is_current(capsys):
    for declared in plugins.plugin_operators():
        del all_operators()[declared.name]
    cli.main(["operators", "--markdown"])
    page = (ROOT / "docs" / "operator-reference.md").read_text()
    assert page == capsys.readouterr().out, "run: optloom operators --markdown > docs/operator-reference.md"
