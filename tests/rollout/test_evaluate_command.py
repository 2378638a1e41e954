import json

import pytest
from optloom.rollout.cli import main


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("agent")
    small = "--env Pendulum-v1 --workers 0 --generations 1 --population 2 --horizon 5 --validation-count 1"
    assert main(["train", "agent", "--out", str(out), *small.split()]) == 0
    return str(out)


def test_an_agent_is_evaluated_in_its_own_environment(trained, capsys):
    assert main(["evaluate", "--policy", trained, "--lanes", "2", "--horizon", "250", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    counts = [report[name] for name in ("steps", "transitions", "completed", "truncated", "unfinished")]
    assert counts == [250, 500, 2, 2, 2]
    assert report["min_return"] < report["mean_return"] < report["max_return"] < 0


def test_no_completed_episode_prints_none(trained, capsys):
    assert main(["evaluate", "--policy", trained, "--horizon", "3"]) == 0
    assert "mean return  none" in capsys.readouterr().out


def test_a_policys_controller_is_evaluated_in_the_control_environment(capsys):
    arguments = '{"pipeline": "cma", "dims": [3], "budget": 300}'
    assert main(["evaluate", "--policy", "untrained", "--env-arguments", arguments, "--episodes", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["completed"] == 8 and 0 < report["mean_return"] < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--horizon 0", "horizon must be at least 1"),
        ("--lanes 0", "lanes must be at least 1"),
        ("--env CartPole-v1", "3 inputs and 1 continuous actions, but the environment has 4 inputs and 2 discrete"),
        ("--env CartPole-v1 --policy untrained", "cannot play CartPole-v1"),
        ("--policy nowhere", "no policy at nowhere"),
    ],
)
def test_refusals_are_one_line(trained, capsys, arguments, message):
    assert main(["evaluate", "--policy", trained, *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
