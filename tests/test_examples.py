"""The examples, the Python in the manual, and the tutorials' commands run as they stand."""

import csv
import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def save_python(page, folder):
    """A block that begins with `# NAME.py` is that file. The others are one script, which is returned."""
    script = []
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (folder / named[1]).write_text(block)
        else:
            script.append(block)
    return "\n".join(script)


def run_python(processes, source):
    script = processes.folder / "page.py"
    script.write_text(source)
    status, output, errors = processes.finish(processes.start(script))
    assert status == 0, errors
    return output


@pytest.mark.parametrize("page", [page for page in PAGES if "tutorial" not in page.name], ids=lambda page: page.name)
def test_a_page_of_the_manual_runs(page, processes):
    run_python(processes, save_python(page, processes.folder))


def test_the_simulator_is_tuned_and_its_tutorial_can_be_run_again(processes):
    script = save_python(ROOT / "docs" / "tutorial-simulator.md", processes.folder)
    today, first, longer, _ = run_python(processes, script).splitlines()
    assert today.startswith("(2.659") and ", -0.00" in today
    # SLSQP finds 1.6415 with firm tyres, and 1.7048 with soft ones.
    assert first.startswith("True") and 1.641 < float(first.split()[1]) < 1.7
    assert longer.startswith("60 ") and 1.641 < float(longer.split()[1]) <= float(first.split()[1])
    # A reader adds each step to one file, and runs the earlier ones again.
    assert run_python(processes, script).splitlines()[2] == longer


def test_the_commands_of_the_tutorial_end_in_a_table_for_a_paper(processes):
    page = ROOT / "docs" / "tutorial-paper.md"
    save_python(page, processes.folder)
    commands = [shlex.split(line) for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()]
    assert {command[0] for command in commands} == {"optloom"}
    # One process serves all commands, since starting takes longer than most of them.
    run_python(processes, f"from optloom.rollout.cli import main\nfor c in {commands}: assert main(c[1:]) == 0, c")
    assert "scipy\\_de & centre & optloom" in (processes.folder / "paper" / "errors-5.tex").read_text()
    with (processes.folder / "paper" / "standings.csv").open() as file:
        scipy, centre, optloom = (float(row["speed_up"]) for row in csv.DictReader(file))
    assert scipy < centre < optloom / 2


def test_the_comparison_writes_a_report_and_an_export(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    # multiprocessing may keep this module, and importing torch later fails on one whose `__file__` is a Path.
    runpy.run_path(str(EXAMPLES / "compare_methods.py"), run_name="__main__")
    assert "nelder_mead" in capsys.readouterr().out
    (folder,) = tmp_path.iterdir()
    assert {path.name for path in folder.iterdir()} == {"report.html", "export"}


def test_the_calibration_recovers_its_parameters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(EXAMPLES / "calibrate.py")["result"].x == pytest.approx([2, 0.3, 4, 0.5], abs=0.05)


def test_the_tubes_come_near_the_mass_at_which_they_would_just_buckle():
    # At the largest radius, buckling needs an area of 2 * 200e3 * 2**2 / (pi**2 * 70e9 * 0.04**2), or 7.816 kg.
    result = runpy.run_path(EXAMPLES / "ask_and_tell.py")["result"]
    assert result.success and 7.816 <= result.fun < 8.2
