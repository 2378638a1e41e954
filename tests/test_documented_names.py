"""What the manual of a release named stays importable from the same place."""

import re
from pathlib import Path
from pkgutil import resolve_name

import optloom
import pytest

NAMES = {
    "optloom": """CONVERGED EVALUATE Knob Optimizer Pipeline.parse Problem Routing RuleSet Tree.from_data Tree.load
        check_operator compare export features load minimize operator run suite""",
    "optloom.agents.agent": "load_agent",
    "optloom.agents.designing": "design sample_features",
    "optloom.agents.environment": "as_controller",
    "optloom.agents.evaluation": "evaluate",
    "optloom.agents.policy": "load_policy",
    "optloom.features": "ELA_FEATURES ela",
    "optloom.operators": "MAX_CONTROLS MAX_ISLANDS OBSERVATIONS take_sample",
    "optloom.problems.packets": "generated_rules",
    "optloom.problems.packets.checking": "check",
    "optloom.problems.routing.files": "read_routing read_solution solution_text",
    "optloom.problems.routing.problem": "cvrp split_delivery time_windows tsp",
    "optloom.problems.routing.rules": "Capacitated Rules",
    "optloom.problems.routing.variables": "Load Variable pick",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_names_of(module):
    assert all(resolve_name(f"{module}:{name}") is not None for name in NAMES[module].split())


def test_the_api_reference_has_every_public_name():
    pages = Path(__file__).resolve().parents[1].glob("docs/api/*.rst")
    listed = {name for page in pages for name in re.findall(r":: optloom\.(\w+)", page.read_text())}
    assert {name for name in dir(optloom) if not name.isupper()} <= listed
