"""The canary for a new release of Ray: each failure names something that `ray_internals.py` relies on."""

import inspect
import os
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from optloom.rollout.cluster import ray_internals

ROOT = Path(__file__).resolve().parents[2]
NAMES = {
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER": "listening on loopback only",
    "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV": "starting under `uv run`",
    "ray._private.ray_constants:NUM_REDIS_GET_RETRIES": "giving up on a wrong address",
    "ray._private.node:Node.start_api_server": "not probing cloud metadata",
    "ray._private.node:Node.start_monitor": "starting without the autoscaler",
    "ray._raylet:Config.initialize": "a fresh token",
    "ray._raylet:AuthenticationTokenLoader.reset_cache": "a fresh token",
    "ray._private.utils:set_kill_on_parent_death_linux": "ending an episode's own process with its worker",
    "ray._private.worker:global_worker.connected": "noticing a fork",
    "ray._private.state:state": "the exit of a forked child",
    "ray.experimental.internal_kv:global_gcs_client": "the exit of a forked child",
}
# A setting that still exists may no longer be read. (Ray's code, what it must mention, what depends on that)
USES = [
    ("ray._private.services", "ray_constants.ENABLE_RAY_CLUSTER", "listening on loopback only"),
    ("ray._private.ray_constants", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "listening on loopback only"),
    ("ray._private.node:Node.start_head_processes", "self.start_api_server(", "not probing cloud metadata"),
    ("ray._private.node:Node.start_head_processes", "self.start_monitor(", "starting without the autoscaler"),
    ("ray._private.worker", "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", "starting under `uv run`"),
    ("ray._private.worker:init", '"_temp_dir"', "removing the private Ray's files"),
    ("ray._private.worker:connect", "worker.listener_thread.start()", "noticing a fork"),
    ("ray._private.worker", "atexit.register(shutdown", "the exit of a forked child"),
]


@pytest.mark.parametrize("name", NAMES)
def test_ray_still_has(name):
    try:
        resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"this Ray has no {name}, which {NAMES[name]} depends on")


@pytest.mark.parametrize(("place", "text", "purpose"), USES)
def test_ray_still_uses(place, text, purpose):
    found = text in inspect.getsource(resolve_name(place))
    assert found, f"{place} no longer has {text}, which {purpose} depends on"


def test_private_settings_ask_for_a_fresh_token_and_are_undone():
    from optloom.rollout.cluster.connection import stop_private
    from ray._private.node import Node
    from ray._raylet import AuthenticationMode, get_authentication_mode

    stop_private()  # A running one would lose its token.
    before, tokens = (dict(os.environ), Node.start_api_server), set()
    for _ in range(2):
        with ray_internals.private_settings():
            assert get_authentication_mode() == AuthenticationMode.TOKEN
            assert Node.start_api_server(None) is None
            tokens.add(os.environ["RAY_AUTH_TOKEN"])
    ray_internals.reread_token()
    assert len(tokens) == 2
    assert (dict(os.environ), Node.start_api_server) == before


def test_no_other_source_uses_ray_s_private_names_and_none_its_test_tools():
    sources = {path: path.read_text(encoding="utf-8") for path in (ROOT / "rollout").rglob("*.py")}
    assert [path.name for path, text in sources.items() if re.search(r"\bray\._", text)] == ["ray_internals.py"]
    assert not [path.name for path, text in sources.items() if re.search("unittest|test_utils|cluster_utils", text)]
