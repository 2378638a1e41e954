from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from optloom.agents.designing import design
from optloom.agents.nn import storage
from optloom.agents.policy import load_policy, save_policy
from optloom.features import DESIGNER_FEATURES
from optloom.problems import InputError

FEATURES = np.random.default_rng(0).uniform(-1, 1, (5, len(DESIGNER_FEATURES)))


@pytest.fixture
def policy():
    return replace(load_policy("untrained"), controller={"cma.sigma": np.arange(3.0)}, record={"note": "ünï"})


@pytest.fixture
def path(policy, tmp_path):
    save_policy(policy, tmp_path / "policy.safetensors")
    return tmp_path / "policy.safetensors"


def test_a_policy_loads_from_its_file_or_folder_as_it_was_saved(policy, path):
    for source in (path, str(path.parent)):
        loaded = load_policy(source)
        assert loaded.record == policy.record
        assert loaded.controller["cma.sigma"].tolist() == [0, 1, 2]
        assert design(loaded, FEATURES) == design(policy, FEATURES)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-100], lambda data: b"\x80\x04N." * 9])
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_policy(path)


@pytest.mark.parametrize("bias", [lambda own: own[1:], lambda own: own * np.nan])
def test_weights_that_cannot_work_are_refused(policy, path, bias):
    policy.designer.weights["token_bias"] = bias(policy.designer.weights["token_bias"])
    save_policy(policy, path)
    with pytest.raises(InputError, match="damaged"):
        load_policy(path)


def test_a_newer_file_another_kind_and_no_file_are_refused(policy, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        save_policy(policy, path)
    with pytest.raises(InputError, match="format version"):
        load_policy(path)
    storage.save_arrays(path, {}, {}, "training checkpoint")
    with pytest.raises(InputError, match="'training checkpoint', not 'policy'"):
        load_policy(path)
    with pytest.raises(InputError, match="no policy at defualt"):
        load_policy("defualt")


def test_a_failed_write_leaves_the_old_file(policy, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space left"):
        save_policy(replace(policy, record={}), path)
    assert load_policy(path).record == policy.record


def test_a_stored_policy_of_the_first_format_still_designs():
    policy = load_policy(Path(__file__).parent / "policy-v1.safetensors")
    assert [str(pipeline) for pipeline in design(policy, FEATURES[:1])] == ["lhs | start > cma"]
