import optloom
import pytest
from optloom.rollout import cli
from optloom.rollout.run import api as running

QUICK = ["--pipeline", "cma", "--budget", "50D", "--repeats", "2", "--workers", "0"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["rolout"], "did you mean rollout"),
        (["rollout", "--repeets", "2"], "--repeets"),
        (["rollout", "--repeats", "two"], "--repeats"),
        (["rollout", "--repeats"], "--repeats"),
        (["rollout", "--dims"], "dims"),
        (["rollout", "--problems", "bbbob"], "did you mean bbob"),
        (["rollout", "--problems", "absent.py"], "absent.py"),
        (["rollout", "--problems", "broken.py"], "broken.py, line 2"),
        (["rollout", "--plugin", "broken.py"], "broken.py, line 2"),
        (["rollout", "--pipeline", "lhs | nonsense"], "nonsense"),
        (["rollout", "--policy", "broken.py"], "damaged"),
        (["rollout", "--policy", "untrained", "--device", "abacus"], "abacus"),
        (["rollout", "--budget", "lots"], "lots"),
        (["rollout", "--baseline", "absent.py:search"], "absent.py"),
    ],
)
def test_bad_input_is_one_line_before_ray_starts(tmp_path, monkeypatch, capsys, arguments, named):
    monkeypatch.setattr(running, "workers_pool", lambda *_: pytest.fail("Ray was about to start"))
    (tmp_path / "broken.py").write_text("import math\nmath.sqrt(-1)\n")
    assert cli.main(arguments) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("optloom: ")
    assert named in line
    assert not (tmp_path / "runs").exists()


def test_help_loads_nothing_heavy(processes):
    program = """
import sys
from optloom.rollout import cli
assert all(cli.main([*command, "--help"]) == 0 for command in [[], *([name] for name in cli.COMMANDS)])
assert not {"numba", "ray", "scipy", "torch"} & set(sys.modules)
"""
    status, output, errors = processes.finish(processes.start("-c", program))
    assert status == 0, errors
    assert "--timeout" in output


def test_a_rollout_writes_a_fresh_folder_and_a_table(tmp_path, capsys):
    for _ in range(2):
        assert cli.main(["rollout", "--problems", "bbob", "ma-bbob", "--dims", "2", "3", "--count", "2", *QUICK]) == 0
    first, _ = (tmp_path / "runs").iterdir()
    assert optloom.load(first).reward.shape == (4, 2)
    output, errors = capsys.readouterr()
    assert "bbob-f01-i1-d2" in output
    assert "8/8" in errors


def test_a_failed_episode_shows_in_the_exit_status(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("import optloom\nbad = optloom.Problem(lambda x: 1 / 0, [(0, 1)])\n")
    assert cli.main(["rollout", "--problems", "mine.py", *QUICK]) == 1
    output, errors = capsys.readouterr()
    assert "ZeroDivisionError at mine.py:2" in output
    assert "2 of 2 episodes failed" in errors
