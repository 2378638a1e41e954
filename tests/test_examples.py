"""The examples, and the Python in the manual, run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "examples"
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_of_the_manual_runs(page, processes):
    script = processes.folder / "page.py"
    script.write_text("\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)))
    status, _, errors = processes.finish(processes.start(script))
    assert status == 0, errors


def test_the_comparison_writes_a_report_and_an_export(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / "compare_methods.py", run_name="__main__")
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
