from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from optloom import Problem
from optloom.agents.designer.decoder import syntax_of
from optloom.agents.designer.vocabulary import presets
from optloom.agents.policy import untrained_designer
from optloom.operators import Pipeline
from optloom.problems import InputError
from optloom.problems.measures import TARGET_ERRORS, Trace, area
from optloom.rollout.training import cases as streams
from optloom.rollout.training import fitness as scoring
from optloom.rollout.training.fitness import Case, balanced_chunks, fitness
from optloom.rollout.training.mutation import Mutator
from optloom.rollout.training.options import DesignerOptions
from optloom.rollout.training.pipeline_search import PipelineSearch, select
from optloom.rollout.training.sizes import Sizes

CMA = Pipeline.parse("cma")
BOWL = Problem(lambda x: x @ x, [(-1, 2)] * 5, optimum=0.0, budget=5000)


def trace(evaluations, costs):
    return Trace(np.array(evaluations, dtype=int), np.array(costs, dtype=float))


@pytest.fixture(scope="module")
def syntax():
    return syntax_of(untrained_designer().tokens)


def test_fitness_is_the_area_blended_with_the_share_reached():
    case, found = Case(BOWL, 5000, 0, TARGET_ERRORS), trace([60, 400, 3000], [5.0, 2e-3, 3e-6])
    hits = found.hits(0.0)
    blend = area(hits, 5, 5000) * np.log(1000) + np.isfinite(hits).mean() * np.log(scoring.MISS_IN_BUDGETS)
    assert fitness(case, CMA, found) - fitness(case, CMA, trace([], [])) == pytest.approx(blend)
    assert fitness(case, CMA, trace([100], [0])) - fitness(case, CMA, trace([200], [0])) == pytest.approx(np.log(2))
    assert fitness(case, CMA, trace([1], [0])) == fitness(case, CMA, trace([50], [0]))


def test_an_unsolved_problems_final_error_counts_at_the_end_of_the_budget():
    case, worse, better = Case(BOWL, 5000, 0, TARGET_ERRORS, 0.0), trace([60], [900.0]), trace([60], [300.0])
    assert fitness(case, CMA, better) - fitness(case, CMA, worse) == pytest.approx(scoring.FINAL_WEIGHT * np.log(3))
    assert fitness(case, CMA, better, end=1000) == fitness(case, CMA, worse, end=1000)
    assert fitness(case, CMA, trace([1001], [0]), end=1000) == fitness(case, CMA, worse, end=1000)


def test_chunks_cover_everything_once_and_finish_evenly():
    works = np.random.default_rng(0).lognormal(11, 1.5, 500).tolist()
    chunks, loads = list(balanced_chunks(works, 2)), [0.0, 0.0]
    assert sorted(index for chunk in chunks for index in chunk) == list(range(500))
    for chunk in chunks:
        loads[np.argmin(loads)] += sum(works[index] for index in chunk)
    assert len(chunks) < 50
    assert max(loads) / min(loads) < 1.02


def test_a_case_depends_on_its_number_alone_and_is_affordable():
    stream = streams.split_cases(None, 3, {})[0]
    described = [(case.problem.identity, case.budget, case.seed) for case in stream.take("a", 60)]
    assert [(case.problem.identity, case.budget, case.seed) for case in stream.take("a", 9, 40)] == described[40:49]
    assert max(case.work for case in stream.take("b", 100)) <= streams.MOST_WORK
    applications = (
        "tuning",
        "fit-",
        "allocation",
        "wells",
        "program",
    )  # Each is one family, whose instances differ by split.
    families = {case.problem.family for case in stream.take("a", 100)}
    families = {family for family in families if not family.startswith(applications)}
    assert not families & {case.problem.family for case in streams.split_cases(None, 3, {})[1].take("a", 100)}


def test_held_out_problems_are_never_trained_on():
    training, held = streams.hold_out(list(range(20)), seed=0)
    assert (len(held), sorted(training + held)) == (5, list(range(20)))
    assert streams.hold_out(["only"], seed=0) == (["only"], ["only"])


@pytest.mark.parametrize(("scale", "shift"), [(1.0, 0.0), (1e-9, 0.0), (1e6, -4e7)])
def test_without_an_optimum_sooner_and_lower_both_pay(scale, shift):
    problem = Problem(BOWL.fun, [(-1, 2)] * 5, budget=5000)

    def found(evaluations, costs):
        return trace(evaluations, np.array(costs) * scale + shift)

    reference = found([1, 900], [10, 1])
    targets = streams.reference_targets([problem], 0, SimpleNamespace(traces=lambda trials: [reference] * len(trials)))
    (case,) = streams.split_cases([problem], 0, targets)[0].take("cases", 1)
    rivals = [found([1, 900], [10, 1.01]), reference, found([1, 900], [10, 0.9]), found([1, 300], [10, 0.9])]
    assert np.all(np.diff([fitness(case, CMA, rival) for rival in rivals]) > 0.05)
    with pytest.raises(InputError, match="no feasible point"):
        streams.reference_targets([problem], 0, SimpleNamespace(traces=lambda trials: [trace([], [])] * len(trials)))


def test_mutants_are_new_and_writable_and_bring_what_is_asked(syntax):
    mutator, parent = Mutator(syntax, presets(), np.random.default_rng(0)), Pipeline.parse("portfolio")
    children = [mutator.mutate(parent) for _ in range(200)]
    assert all(child != parent and syntax.express(child) == child for child in children)
    assert len({len(child.islands) for child in children}) > 1
    assert len(set(children)) > 100
    for name in syntax.vocabulary.operators:
        assert name in mutator.mutate(CMA, bring=name).operator_names()


def test_selection_keeps_a_specialist_and_drops_a_twin():
    cases = [Case(BOWL, budget, 0, TARGET_ERRORS) for budget in [100] * 10 + [5000] * 30]
    noise = np.random.default_rng(0).normal(0, 0.01, (6, 40))
    scores = noise + np.array([[2.0], [1.9], [1.8], [1.7], [0.0], [0.0]])
    scores[4, :10], scores[5] = 3.0, scores[0] - 0.001
    assert select(scores, cases, 4) == [0, 1, 4, 2]


class NoisyJudge:
    """Pays for some operators and charges for all, under noise that is larger than either."""

    episodes = 0

    def worth(self, pipeline):
        names = pipeline.operator_names()
        return 0.3 * len({"bfgs", "surrogate", "hop"} & set(names)) - 0.02 * len(names)

    def table(self, pipelines, cases, controller):
        self.episodes += len(pipelines) * len(cases)
        rows = [
            [np.random.default_rng([case.seed, *str(pipeline).encode()[-60:]]).normal(0, 0.4) for case in cases]
            for pipeline in pipelines
        ]
        return np.reshape(rows, (len(pipelines), len(cases))) + np.array([*map(self.worth, pipelines)])[:, None]


def test_racing_climbs_through_noise_for_a_fraction_of_the_episodes(syntax):
    sizes = replace(Sizes.of(DesignerOptions(), 2), window=64, children=20)
    judge = NoisyJudge()
    search = PipelineSearch(streams.split_cases([BOWL], 0, {})[0], judge, syntax, sizes)
    population = search.open([CMA])
    for generation in range(1, 13):
        population = search.advance(population, generation)
    assert {"bfgs", "surrogate", "hop"} <= set(population.elite[0].operator_names())
    assert judge.episodes < 0.4 * 12 * 20 * 64


def test_a_new_operator_joins_the_elite_only_if_it_helps(syntax):
    class Judge(NoisyJudge):
        def worth(self, pipeline):
            names = pipeline.operator_names()
            return 0.6 * ("success_history" in names) - 0.3 * ("mmes" in names)

    sizes = replace(Sizes.of(DesignerOptions(), 2), window=64, children=8)
    search = PipelineSearch(
        streams.split_cases([BOWL], 0, {})[0], Judge(), syntax, sizes, newcomers=("mmes", "success_history")
    )
    population = search.advance(search.open([CMA]), 1)
    assert "success_history" in population.elite[0].operator_names()
    assert not any("mmes" in pipeline.operator_names() for pipeline in population.elite)


def test_a_stage_has_its_own_effort():
    plain, more = Sizes.of(DesignerOptions(), 2), Sizes.of(DesignerOptions(search_effort=4.0), 2)
    searched = [sizes.generations * sizes.children * sizes.window for sizes in (plain, more)]
    assert searched[1] / searched[0] == pytest.approx(4, rel=0.05)
    assert (more.updates, more.controller_generations) == (plain.updates, plain.controller_generations)
