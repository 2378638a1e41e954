import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from optloom.agents.agent import Agent, Network, load_agent, save_agent
from optloom.agents.nn.storage import FORMAT_VERSION, load_arrays, save_arrays
from optloom.agents.policy import DEFAULT_WEIGHTS, load_policy
from optloom.agents.routing.policy import load_route_policy
from optloom.agents.trees.network import load_tree_policy
from optloom.problems import InputError
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

SECTOR = 512


def header_of(path):
    with safe_open(path, framework="numpy") as file:
        return json.loads(file.metadata()["optloom"])


def content(path, kind):
    arrays, record = load_arrays(path, kind)
    return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}, record


def damaged_copies(whole):
    """100 with a zeroed sector, and 300 with a flipped bit: half of them in the header, which holds the record."""
    rng, header_end = np.random.default_rng(0), 8 + int.from_bytes(whole[:8], "little")
    for start in SECTOR * rng.integers(-(-len(whole) // SECTOR), size=100):
        yield (whole[:start] + bytes(SECTOR) + whole[start + SECTOR :])[: len(whole)]
    for place in [*rng.integers(header_end, size=150), *rng.integers(len(whole), size=150)]:
        yield whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]


@pytest.fixture
def agent(tmp_path):
    network = Network(4, 16, 2, (2,), True)
    weights = network.initial_weights(np.random.default_rng(0))
    save_agent(Agent(network, weights, np.zeros(4), np.ones(4), {"validation": 12.5}), tmp_path / "agent")
    return tmp_path / "agent"


@pytest.fixture
def checkpoint(tmp_path):
    arrays = {"step": np.array(3.0), "empty": np.empty((0, 2)), "flags": np.eye(3) > 0, "seeds": np.arange(500)}
    save_arrays(tmp_path / "checkpoint", arrays, {"score": -np.inf, "by_size": {10: (1, 0.1)}}, "evolution checkpoint")
    return tmp_path / "checkpoint"


@pytest.mark.parametrize("name", ["default", "tsp", "trees", "agent", "checkpoint"])
def test_no_zeroed_sector_or_flipped_bit_changes_what_is_loaded(name, agent, checkpoint, tmp_path):
    source = {"agent": agent, "checkpoint": checkpoint}.get(name, DEFAULT_WEIGHTS.with_stem(name))
    kind, path = header_of(source)["kind"], tmp_path / "damaged"
    whole = content(source, kind)
    for damaged in damaged_copies(source.read_bytes()):
        path.write_bytes(damaged)
        with suppress(InputError):
            assert content(path, kind) == whole


@pytest.mark.parametrize(("old", "new"), [(b'version\\": 2', b'version\\": 1'), (b"checksum", b"checksuM")])
def test_damage_does_not_switch_the_check_off(agent, old, new):
    agent.write_bytes(agent.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="checksum"):
        load_agent(agent)


def test_all_shipped_weights_have_a_checksum():
    assert {header_of(path)["version"] for path in DEFAULT_WEIGHTS.parent.iterdir()} == {FORMAT_VERSION}


@pytest.mark.parametrize(
    ("source", "load"),
    [
        (Path(__file__).with_name("policy-v1.safetensors"), load_policy),
        (DEFAULT_WEIGHTS.with_stem("cvrp"), load_route_policy),
        (DEFAULT_WEIGHTS.with_stem("trees"), load_tree_policy),
    ],
)
def test_version_1_opens_unless_it_is_visibly_damaged(source, load, tmp_path):
    header, path = header_of(source), tmp_path / "old"
    old = {"kind": header["kind"], "version": 1, "record": header["record"]}
    save_file(load_file(source), path, {"optloom": json.dumps(old)})
    assert content(path, old["kind"]) == content(source, old["kind"])
    whole = path.read_bytes()
    for filler in (b"\0", b"\x7e"):
        path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), filler))
        with pytest.raises(InputError, match="zeroed or huge"):
            load(path)
