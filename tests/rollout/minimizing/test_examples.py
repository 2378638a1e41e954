import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def test_the_calibration_recovers_its_parameters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(EXAMPLES / "calibrate.py")["result"].x == pytest.approx([2, 0.3, 4, 0.5], abs=0.05)


def test_the_tubes_come_near_the_mass_at_which_they_would_just_buckle():
    # At the largest radius, buckling needs an area of 2 * 200e3 * 2**2 / (pi**2 * 70e9 * 0.04**2), or 7.816 kg.
    result = runpy.run_path(EXAMPLES / "ask_and_tell.py")["result"]
    assert result.success and 7.816 <= result.fun < 8.2
