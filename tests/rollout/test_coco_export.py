import json

import numpy as np
import optloom
import pytest
from optloom.problems.errors import InputError
from optloom.rollout.cli import main
from optloom.rollout.reporting.statistics import expected_running_time

# Importing cocopp would fetch the index of its online archive.
READ = """
import json, sys, urllib.request, warnings

def offline(*_):
    raise OSError("tests use no network")

urllib.request.urlretrieve = offline
warnings.simplefilter("ignore")
import cocopp, numpy

times, targets = {}, numpy.logspace(2, -8, 51) * (1 + 1e-12)  # Its own grid differs in the last digit.
for folder in sys.argv[2:]:
    cocopp.testbedsettings.reset_current_testbed()
    for data in cocopp.pproc.DataSetList(folder):
        times[f"{data.suite_name}-f{data.funcId:02}"] = list(map(float, data.detERT(targets)))
open(sys.argv[1], "w").write(json.dumps(times))
"""
SUITES = {"bbob": 24, "bbob-noisy": 30, "bbob-constrained": 54, "bbob-mixint": 24, "bbob-largescale": 24}


def test_cocopp_finds_our_expected_running_times(tmp_path, processes):
    problems = []
    for name, functions in SUITES.items():
        suite = optloom.suite(name, dims=[20 if name == "bbob-largescale" else 5], count=2 * functions)
        problems += [suite[index] for index in (0, functions, 2, functions + 2)]
    results = optloom.run(
        problems, pipeline="cma", budget=1000, repeats=2, workers=0, out=tmp_path / "run", label="a_b"
    )
    assert main(["export", str(tmp_path / "run"), "--format", "coco"]) == 0
    folders = [tmp_path / "run" / "export" / "coco" / name / "a-b" for name in SUITES]
    reader = processes.start("-c", READ, "times.json", *folders, environment={"XDG_CACHE_HOME": str(tmp_path)})
    status, _, errors = processes.finish(reader)
    assert status == 0, errors
    theirs = json.loads((tmp_path / "times.json").read_text())
    assert len(theirs) == 10
    for place in range(0, len(problems), 2):
        family = problems[place].family
        ours = expected_running_time(results.hits[place : place + 2], results.evaluations[place : place + 2])
        calls = 2 if "constrained" in family else 1  # COCO counts the call of the constraints too.
        np.testing.assert_allclose(theirs[family], calls * ours, rtol=1e-12, err_msg=family)
    assert 0.2 < np.isfinite(list(theirs.values())).mean() < 0.8


def test_other_problems_are_refused(tmp_path):
    with pytest.raises(InputError, match="only runs on the bbob suites"):
        optloom.export(optloom.run("generated", count=1, pipeline="cma", budget=50, workers=0), tmp_path, "coco")
    assert not list(tmp_path.iterdir())
