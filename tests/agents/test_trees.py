import json
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
import torch
from optloom.agents.nn.storage import save_arrays
from optloom.agents.solver import SolverOptions
from optloom.agents.trees import lookahead, network, sampler, search
from optloom.agents.trees.choices import NODE, Best, Choices
from optloom.agents.trees.forests import ACTION, INNER, UNBUILT, branching_returns, measures_of, tree_of
from optloom.agents.trees.hicuts import hicuts
from optloom.agents.trees.learner import TreeLearner
from optloom.agents.trees.lookahead import FIRST_PARTITION, LAST_RESORT, MOVES, look_ahead
from optloom.agents.trees.options import read_method
from optloom.agents.trees.sampler import Job, sample
from optloom.agents.trees.solver import TreeBuilder
from optloom.problems.errors import InputError
from optloom.problems.packets import RuleSet, Tree, generated_rules
from optloom.problems.packets.checking import check
from optloom.problems.packets.growth import Ground, Unfinished, grow
from optloom.problems.packets.rules import WIDTHS

CUT, PARTITION = 0, FIRST_PARTITION
FIREWALL = generated_rules("firewall", 150)
OPEN = np.stack([0 * WIDTHS, WIDTHS], axis=1)


def solve(problem, pipeline, budget, seed):
    return TreeBuilder(SolverOptions(pipeline)).solve(problem, budget, seed)


def trees_of(built):
    return [Tree.from_data(data) for data in json.loads(json.dumps(built.solution))["trees"]]


def whole_trees(ground, method, count, seed=0, limit=10**6, weights=None):
    roots = np.zeros(count, np.int64)
    job = Job(ground.root.take(roots), roots, np.zeros(count), np.full(count, limit), (seed,))
    sampled = sample(ground, method, weights or method.weights, job)
    return [sampled.forest[sampled.owners == start] for start in range(count)], sampled


@pytest.mark.parametrize("style", ["access", "chain"])
def test_hicuts_agrees_with_a_naive_version(style):
    problem = generated_rules(style, 120)
    ground = Ground.of(problem)

    def move(node):
        box = node.boxes[0]
        clipped = np.clip(problem.boxes[node.members], box[:, :1], box[:, 1:]) - box[:, :1]
        field = np.argmax([len(set(map(tuple, clipped[:, field]))) for field in range(5)])
        width, slices = np.ptp(box[field]), 2
        while 2 * slices <= width:
            first, last = (clipped[:, field] - [0, 1]).T // -(-width // slices)
            if slices + (last - first + 1).sum() >= 4 * len(clipped):
                break
            slices *= 2
        return field, slices

    naive = grow(ground, lambda nodes, inner: np.array([move(nodes.take(np.array([node]))) for node in inner]))
    assert hicuts(ground).to_data() == naive.to_data()
    check(problem, [naive], 10_000)


@pytest.mark.parametrize("style", ["access", "firewall", "chain"])
def test_learned_trees_beat_hicuts_within_the_cap_and_classify_correctly(style):
    problem = generated_rules(style, 200, seed=1)
    (baseline,) = trees_of(solve(problem, "hicuts", 60, 0))
    built = solve(problem, None, 60, 0)
    trees = trees_of(built)
    check(problem, trees, 100_000)
    assert built.steps == 60 and built.trace.evaluations[0] == 1
    assert built.start_cost == baseline.measures.accesses and (np.diff(built.trace.costs) < 0).all()
    assert built.trace.costs[-1] == trees[0].measures.accesses <= 0.75 * baseline.measures.accesses
    assert trees[0].bytes_per_rule <= 2 * baseline.bytes_per_rule
    assert not any(all(np.less_equal(one.measures, other.measures)) for one, other in permutations(trees, 2))


def test_a_seed_decides_the_result():
    first, again, other = (solve(FIREWALL, None, 20, seed).solution for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("builder", "partition"), list(product(["hicuts", "learned"], ["efficuts", "cutsplit", "none"]))
)
def test_root_partitions_keep_priorities_and_nothing_else_partitions(builder, partition):
    trees = trees_of(solve(FIREWALL, f"{builder}(partition={partition})", 20, 0))
    check(FIREWALL, trees, 10_000)
    assert all(np.flatnonzero(tree.kinds == 5).tolist() == [0] * (partition != "none") for tree in trees)


def test_weights_move_the_best_tree_along_the_trade_off():
    quick, small, steady = (
        solve(FIREWALL, f"learned({settings})", 100, 0) for settings in ("", "size=0.9", "updates=0.9")
    )
    (accesses, size, updates), small_tree, steady_tree = (trees_of(own)[0].measures for own in (quick, small, steady))
    assert small_tree.bytes < size and small_tree.accesses > accesses and steady_tree.updates < updates
    assert small.trace.costs[-1] == pytest.approx(small_tree.accesses**0.1 * (small_tree.bytes / 150) ** 0.9)


def test_learning_improves_the_policy_on_another_rule_set():
    method = read_method(policy="untrained")
    training = TreeLearner([generated_rules("firewall", 200, seed=5)], method, 0)
    while not training.is_done([200]):
        training.advance([200])

    def mean_accesses(weights):
        plans, _ = whole_trees(Ground.of(FIREWALL), method, 30, weights=weights)
        return np.mean([measures_of(plan).accesses for plan in plans])

    assert mean_accesses(training.weights) < 0.85 * mean_accesses(method.weights)


def test_the_network_is_the_same_in_numpy_and_torch():
    ground, weights = Ground.of(FIREWALL), network.load_tree_policy()
    outlook = look_ahead(ground.rules, ground.root, np.array([0]), 1024, True)
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    assert np.allclose(
        network.logits(weights, *outlook), network.logits(tensors, *map(torch.tensor, outlook)), atol=1e-4
    )


def test_every_pair_of_field_and_size_is_an_action():
    pairs = {*product(range(5), (2, 4, 8, 16, 32, 64)), *product(range(5, 10), range(6))}
    assert pairs <= set(map(tuple, MOVES.tolist()))


def test_allowed_actions_make_progress_and_are_described_truly():
    ground = Ground.of(generated_rules("chain", 600))  # So large that no covered rule is dropped at first.
    nodes = ground.root
    for _ in range(3):
        node = nodes.take(np.array([nodes.sizes.argmax()]))
        (features,), _, (allowed,) = look_ahead(ground.rules, node, np.array([0]), 64, True)
        assert 0 < allowed.sum() < 60 and MOVES[allowed, 1].max() <= 64
        for action in np.flatnonzero(allowed):
            nodes, _ = ground.split(node, np.array([0]), MOVES[[action]])
            assert len(nodes.boxes) > 1 or nodes.sizes[0] < node.sizes[0]
            largest, foreseen = nodes.sizes.max(), round(node.sizes[0] * np.exp(features[action, lookahead.LARGEST]))
            assert largest == foreseen if largest > 500 else largest <= foreseen


def test_rules_that_no_action_separates_still_get_a_tree():
    boxes = np.tile(OPEN, (40, 1, 1))
    boxes[:, 0] = [(n, 2**32 - 40 + n) for n in range(40)]
    problem = RuleSet("staggered", boxes)
    ground = Ground.of(problem)
    assert np.flatnonzero(look_ahead(ground.rules, ground.root, np.array([0]), 1024, True).allowed) == [LAST_RESORT]
    check(problem, trees_of(solve(problem, "learned(cap=1000)", 5, 0)), 5000)


@pytest.mark.parametrize("copies", [1, 30, 600])
def test_copies_of_one_rule_need_no_search(copies):
    problem = RuleSet("same", np.tile(OPEN, (copies, 1, 1)))
    trees = trees_of(solve(problem, None, 5, 0))
    check(problem, trees, 500)
    assert trees[0].measures.accesses == len(trees[0].members) == 1


def test_a_plan_has_the_measures_of_its_tree():
    ground = Ground.of(FIREWALL)
    plans, _ = whole_trees(ground, read_method(policy="untrained"), 10)
    assert any((plan[:, ACTION] >= PARTITION).any() for plan in plans)
    assert all(measures_of(plan) == tree_of(ground, plan).measures for plan in plans)


def test_the_limit_is_kept_and_giving_up_never_pays():
    ground, method = Ground.of(FIREWALL), read_method()
    (plan,), stopped = whole_trees(ground, method, 1, limit=1)
    assert (plan[:, ACTION] != UNBUILT).sum() == 1 and len(plan) > 1
    assert Best(Choices.empty().with_forest(plan, np.array([0]))).allowances() == []
    _, finished = whole_trees(ground, method, 1)
    root = finished.experience.context[:, lookahead.RULES].argmax()
    assert finished.experience.advantages[root] > stopped.experience.advantages[0]


def test_cuts_that_would_copy_too_many_rules_are_masked():
    ground, method = Ground.of(generated_rules("firewall", 2000)), read_method(policy="untrained")
    copying = method.weights | {"linear": 50 * np.eye(lookahead.FEATURES, dtype=np.float32)[lookahead.GROWTH]}
    (plan,), _ = whole_trees(ground, method, 1, limit=1000, weights=copying)
    children, _ = ground.split(ground.root, np.array([0]), MOVES[plan[:1, ACTION]])
    assert 10_000 < len(children.members) <= 25_000


def test_an_unfinished_tree_is_no_result(monkeypatch):
    limited = hicuts(Ground.of(FIREWALL), max_bytes=50_000)
    assert isinstance(limited, Unfinished) and limited.least_bytes < hicuts(Ground.of(FIREWALL)).measures.bytes
    monkeypatch.setattr(search, "hicuts", lambda *_: limited)
    built = solve(FIREWALL, "hicuts", 10, 0)
    assert built.solution is None and not len(built.trace.costs)
    assert solve(FIREWALL, "learned(cap=0.001)", 10, 0).solution is None


@pytest.mark.parametrize(
    "pipeline", ["learned(rate=0)", "learned(rate=0, partition=none)", "learned(partition=efficuts)"]
)
@pytest.mark.parametrize("policy", ["default", "untrained"])
def test_a_set_that_hicuts_cannot_finish_gets_a_tree_of_bounded_size_at_once(monkeypatch, pipeline, policy):
    monkeypatch.setattr(search, "HICUTS_BYTES", 1000)
    monkeypatch.setattr(sampler, "MOST_COPIES", 2)
    monkeypatch.setattr(sampler, "MAX_DEPTH", 4)
    problem = generated_rules("firewall", 2000)
    [tree] = trees_of(TreeBuilder(SolverOptions(pipeline, policy)).solve(problem, 1, 0))
    assert len(tree.members) <= 2 * problem.dim
    check(problem, [tree], 3000)


def test_a_large_set_is_searched_from_its_bounded_tree_and_gets_few_trees(monkeypatch):
    for module in (search, sampler):
        monkeypatch.setattr(module, "LARGE_NODE", 100)
    monkeypatch.setattr(search, "HICUTS_BYTES", 1000)
    monkeypatch.setattr(search, "MOST_NUMBERS", 1)
    built = solve(FIREWALL, "learned(rate=0, cap=100)", 60, 0)
    assert built.trace.evaluations[0] == 1 and built.trace.costs[-1] < built.trace.costs[0]
    assert len(trees_of(built)) == 1
    check(FIREWALL, trees_of(built), 3000)


def test_a_time_limit_keeps_the_best_tree_so_far():
    built = TreeBuilder(SolverOptions("learned(rate=0)", time_limit=1e-9, has_budget=True)).solve(FIREWALL, 10**6, 0)
    assert built.steps == 1 and built.solution == solve(FIREWALL, "hicuts", 1, 0).solution


def test_a_search_that_can_finish_no_tree_goes_on_from_the_bounded_one(monkeypatch):
    monkeypatch.setattr(search, "MAX_NODES", 2)
    assert solve(FIREWALL, None, 30, 0).trace.costs[-1] < solve(FIREWALL, "hicuts", 1, 0).trace.costs[-1]


def test_on_a_chain_the_branching_advantage_is_the_generalised_one():
    chain = np.array([[CUT, 0, 1, 1]] * 3 + [[CUT, 0, 2, 0]])
    estimates, decay = np.array([5.5, 3.0, 3.5, 1.5]), 0.9
    surprises = 1 + np.append(estimates[1:], 1) - estimates
    returns = branching_returns(chain, np.tile(estimates[:, None], 3), decay)[:, 0]
    assert returns - estimates == pytest.approx([surprises[n:] @ decay ** np.arange(4 - n) for n in range(4)])


@pytest.mark.parametrize(("action", "expected"), [(CUT, [1 + 3.5, 10 + 30 + 50, 1 + 4 + 6]), (PARTITION, [7.5, 90, 7])])
def test_returns_take_the_worst_slice_and_the_sum_of_parts(action, expected):
    forest = np.array([[action, 10, 1, 2], [CUT, 20, 2, 0], [CUT, 40, 3, 0]])
    estimates = np.array([[0, 0, 0], [4, 40, 6], [5, 60, 9.0]])
    assert branching_returns(forest, estimates, 0.5)[0].tolist() == expected


def every_tree(splits, node=0):
    """The measures of each tree that the choices hold."""
    found = set()
    for action, size, leaves, inner, _, first in splits[splits[:, NODE] == node].tolist():
        for children in product(*(every_tree(splits, first + number) for number in range(inner))):
            accesses, sizes, updates = zip(*children, *[(1, 0, 1)] * leaves, strict=True)
            both = (1 + max(accesses), sum(updates)) if action < PARTITION else (sum(accesses), 1 + max(updates))
            found.add((both[0], size + sum(sizes), both[1]))
    return found


@pytest.mark.parametrize(("seed", "updates"), list(product(range(3), [False, True])))
def test_the_best_combinations_agree_with_enumeration(seed, updates):
    ground, choices = Ground.of(generated_rules("firewall", 50, seed)), Choices.empty()
    for plan in whole_trees(ground, read_method("learned(slices=4)", "untrained"), 40, seed)[0]:
        choices = choices.with_forest(plan, np.array([0]))
    every, best, column = every_tree(choices.splits), Best(choices, updates), 1 + updates
    assert best.allowances()[0] == min(every)[0] and best.pick(min(every)[0] - 1).late[0]
    picks = {allowance: best.pick(allowance) for allowance in best.allowances()}
    pruned = choices.without_worst(best, np.concatenate([picked.splits for picked in picks.values()]), 10)
    assert len(pruned.splits) < len(choices.splits) and pruned.nodes == 1 + pruned.splits[:, INNER].sum()
    for allowance, picked in picks.items():
        least = min(measures[column] for measures in every if measures[0] <= allowance)
        for plan in (picked.plan, Best(pruned, updates).pick(allowance).plan):
            measures = tree_of(ground, plan).measures
            assert measures.accesses <= allowance and measures[column] == least


def test_a_pipeline_reads_back_as_its_name():
    method = read_method(" Learned( size = .2, partition=EffiCuts, cap=2.0 ) ")
    assert method.name == read_method(method.name).name == "learned(partition=efficuts, size=0.2)"
    assert method.settings != replace(method, weights=network.initial_weights()).settings


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("cmaes", "learned or hicuts"),
        ("learned(", "learned or hicuts"),
        ("hicuts(rate=0)", "no setting 'rate'"),
        ("learned(size=nan)", "size must be"),
        ("learned(size=-0.1)", "size must be"),
        ("learned(size=0.6, updates=0.6)", "add up to 1"),
        ("learned(size=0.1, size=0.2)", "twice"),
        ("learned(slices=2.5)", "whole number"),
        ("hicuts(partition=learned)", "none, efficuts, cutsplit"),
    ],
)
def test_bad_settings_are_refused(pipeline, cause):
    with pytest.raises(InputError, match=cause):
        read_method(pipeline)


def test_unfit_policies_are_refused(tmp_path):
    weights, path = network.initial_weights(), tmp_path / "policy.safetensors"
    for arrays, kind, cause in (
        (weights, "policy", "of kind 'policy'"),
        (weights | {"logit": np.zeros(3)}, network.POLICY_KIND, "do not fit"),
        (weights | {"logit": weights["logit"] + np.nan}, network.POLICY_KIND, "not finite"),
    ):
        save_arrays(path, arrays, {}, kind)
        with pytest.raises(InputError, match=cause):
            read_method(policy=tmp_path)
    with pytest.raises(InputError, match="no policy"):
        read_method("hicuts", tmp_path)
