import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from optloom.agents.designer.decoder import syntax_of
from optloom.agents.designer.gradients import Learner
from optloom.agents.designer.network import HEADS, LAYERS, TOKEN_WEIGHTS, WIDTH, Transformer
from optloom.agents.designer.vocabulary import presets
from optloom.agents.designing import design, network_inputs, write_pipelines
from optloom.agents.nn.decoding import sampler
from optloom.agents.nn.optimizer import one_torch_thread
from optloom.agents.policy import Policy, extended, load_policy, untrained_designer
from optloom.features import DESIGNER_FEATURES
from optloom.operators import Knob, Pipeline, all_operators, operator
from optloom.problems import InputError

CMA, BFGS = Pipeline.parse("cma"), Pipeline.parse("bfgs")


def features(rows, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, len(DESIGNER_FEATURES)))


def without(designer, word):
    kept = [number for number, token in enumerate(designer.tokens) if word not in token]
    weights = designer.weights | {name: designer.weights[name][kept] for name in TOKEN_WEIGHTS}
    return replace(designer, tokens=tuple(designer.tokens[number] for number in kept), weights=weights)


def samples(designer, rows=300):
    return write_pipelines(designer, features(rows), sampler(np.random.default_rng(0)))


@pytest.fixture(autouse=True)
def one_thread():
    with one_torch_thread():
        yield


@pytest.fixture
def plugin():
    def declare():
        @operator("search", reach=Knob(0.0, 1.0, 0.5))
        def stranger(island, knobs):
            pass

    yield declare
    all_operators().pop("stranger", None)


def reference_logits(weights, inputs, tokens):
    """The same network from torch's own layers."""
    w, f = {name: torch.tensor(array) for name, array in weights.items()}, torch.nn.functional
    context = torch.tanh(torch.tensor(inputs) @ w["feature_in"] + w["feature_bias"]) @ w["feature_out"]
    x = w["token_in"][tokens] + w["position"][: tokens.shape[1]] + context[:, None]
    for layer in range(LAYERS):
        projected = f.rms_norm(x, [WIDTH], eps=1e-6) @ w[f"{layer}.attention_in"]
        heads = [part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in projected.chunk(3, dim=2)]
        mixed = f.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        x = x + mixed @ w[f"{layer}.attention_out"]
        x = x + f.relu(f.rms_norm(x, [WIDTH], eps=1e-6) @ w[f"{layer}.dense_in"]) @ w[f"{layer}.dense_out"]
    return f.linear(f.rms_norm(x, [WIDTH], eps=1e-6), w["token_out"], w["token_bias"]).numpy()


def test_cached_numpy_steps_and_one_torch_pass_equal_a_reference_transformer():
    designer = untrained_designer()
    inputs = network_inputs(designer, features(3))
    tokens = np.random.default_rng(0).integers(len(designer.tokens), size=(3, 21))
    expected = reference_logits(designer.weights, inputs, tokens)
    network = Transformer(designer.weights, inputs)
    stepped = np.concatenate([network.logits(tokens[:, [step]]) for step in range(21)], axis=1)
    at_once = Transformer({name: torch.tensor(w) for name, w in designer.weights.items()}, torch.tensor(inputs)).logits(
        torch.tensor(tokens)
    )
    np.testing.assert_allclose(stepped, expected, atol=1e-5)
    np.testing.assert_allclose(at_once.detach(), expected, atol=1e-5)


def test_a_row_does_not_depend_on_its_batch_by_one_bit():
    policy, rows = load_policy("untrained"), features(140)
    together = design(policy, rows)
    assert len(set(together)) > 1
    assert [design(policy, rows[[i]])[0] for i in range(0, 140, 9)] == together[::9]
    assert design(policy, rows[::-1]) == together[::-1]

    def logits(batch):
        network = Transformer(policy.designer.weights, network_inputs(policy.designer, batch))
        return np.stack([network.logits(np.full((len(batch), 1), token))[-1] for token in range(20)])

    assert np.array_equal(logits(rows[:37]), logits(rows[36:37]))


def test_the_padded_torch_path_of_other_devices_designs_the_same():
    policy = load_policy("untrained")
    assert design(policy, features(5), device="cpu:0") == design(policy, features(5))
    with pytest.raises(InputError, match="cannot use the device 'abacus'"):
        design(policy, features(1), device="abacus")


def test_samples_are_grammatical_and_reach_every_operator():
    designer = untrained_designer()
    pipelines, syntax = samples(designer, 600), syntax_of(designer.tokens)
    assert all(Pipeline.parse(str(pipeline)) == pipeline == syntax.express(pipeline) for pipeline in pipelines)
    used = {name for pipeline in pipelines for name in pipeline.operator_names()}
    assert used == {name for name, own in all_operators().items() if own.role != "sample"} | {"lhs"}
    assert {len(pipeline.islands) for pipeline in pipelines} == {1, 2, 3, 4}
    assert any("menu(" in str(pipeline) for pipeline in pipelines)


def test_every_preset_can_be_written():
    syntax = syntax_of(untrained_designer().tokens)
    assert [syntax.express(preset).islands for preset in presets()] == [preset.islands for preset in presets()]


def test_an_unknown_operator_is_masked_until_the_designer_is_extended(plugin):
    designer = untrained_designer()
    before = samples(designer)
    plugin()
    assert samples(designer) == before
    grown = extended(designer)
    wanted = Pipeline.parse("start > stranger(reach=0.9)")
    assert syntax_of(designer.tokens).express(wanted) is None
    assert syntax_of(grown.tokens).express(wanted) == wanted
    assert design(Policy(grown), features(30)) == design(Policy(designer), features(30))


def test_an_operator_that_left_the_registry_is_masked(plugin):
    plugin()
    designer = untrained_designer()
    assert any("stranger" in str(pipeline) for pipeline in samples(designer))
    del all_operators()["stranger"]
    assert not any("stranger" in str(pipeline) for pipeline in samples(designer))


def test_an_unknown_knob_keeps_its_default():
    assert any("wait=" in str(pipeline) for pipeline in samples(untrained_designer()))
    assert not any("wait=" in str(pipeline) for pipeline in samples(without(untrained_designer(), " wait ")))


def test_a_role_without_known_operators_leads_to_no_dead_end():
    designer = untrained_designer()
    for name in [name for name, own in all_operators().items() if own.role == "select"]:
        designer = without(designer, f"operator {name}")
    roles = {step.role for pipeline in samples(designer) for island in pipeline.islands for step in island}
    assert "strategy" in roles
    assert not roles & {"mutate", "repair", "move"}


def test_features_are_matched_by_name():
    designer = untrained_designer()
    weights = designer.weights | {"feature_in": designer.weights["feature_in"][::-1].copy()}
    reordered = replace(designer, features=designer.features[::-1], weights=weights)
    assert design(Policy(reordered), features(9)) == design(Policy(designer), features(9))


@pytest.mark.parametrize("bad", [np.zeros(3), np.zeros((2, 3)), np.full((1, len(DESIGNER_FEATURES)), np.nan)])
def test_bad_features_are_refused(bad):
    with pytest.raises(InputError, match="features must be"):
        design(load_policy("untrained"), bad)


def test_imitation_learns_what_each_problem_wants():
    designer = untrained_designer()
    learner = Learner(designer, 1e-2)

    def wanted(rows):
        return [CMA if row[0] > 0 else BFGS for row in rows]

    for step in range(100):
        learner.imitate(network_inputs(designer, features(24, step)), wanted(features(24, step)))
    unseen = features(200, 999)
    assert np.mean(np.equal(wanted(unseen), design(Policy(learner.designer()), unseen))) > 0.8


def test_designing_does_not_import_torch():
    code = (
        "import sys; from optloom.agents.designing import design; from optloom.agents.policy import load_policy;"
        f"design(load_policy('untrained'), [[0] * {len(DESIGNER_FEATURES)}]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
