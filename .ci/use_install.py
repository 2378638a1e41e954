"""Use the optloom that is installed in this Python, from a folder whose files have the names of optloom's folders."""

import subprocess
import sys
import tempfile
from pathlib import Path

import optloom

PACKAGE = Path(optloom.__file__).parent
FILES = {
    "features.py": "def bowl(x):\n    return float(((x - 1) ** 2).sum())\n",
    "problems.py": """
import optloom
from features import bowl

problems = [optloom.Problem(bowl, [(-5, 5)] * dim, optimum=0, budget=600) for dim in (2, 3)]
""",
    "operators.py": """
import optloom

@optloom.operator("move")
def wobble(island, knobs):
    island.trial = island.x + island.rng.normal(0, 0.05, island.x.shape)
""",
    "agents.py": """
import optloom
from optloom.problems.packets import generated_rules

for kind in ("tsp", "cvrp", "time-windows", "split-delivery"):
    assert optloom.run(kind, count=1, dims=[10], budget=16, workers=0).solution(0)["routes"]
assert optloom.run(generated_rules("access", 100), budget=10, workers=0).solution(0)["trees"]
""",
    "rollout.py": """
import operators, optloom, problems
from features import bowl

assert optloom.minimize(bowl, [(-5, 5)] * 3, budget=600, seed=0).fun < 1e-8
settings = {"pipeline": "start(size=10) > wobble > clip > greedy", "budget": 100}
here, there = (optloom.run(problems.problems, workers=workers, **settings) for workers in (0, 2))
assert there.ok.all() and (here.best_cost == there.best_cost).all(), there.causes
assert optloom.minimize(bowl, [(-5, 5)] * 3, workers=2, batch=2, **settings).nfev == 100
""",
}
COMMANDS = [
    "optloom rollout --problems problems.py --plugin operators.py --workers 2 --out designed",
    "optloom rollout --problems problems.py --pipeline cma --workers 0 --out fixed",
    "optloom compare designed fixed --out report.html",
    "python rollout.py",
    "python agents.py",
]


def package_files():
    return {path: path.stat().st_mtime for path in PACKAGE.rglob("*") if path.is_file() and path.suffix != ".pyc"}


if __name__ == "__main__":
    assert PACKAGE.is_relative_to(sys.prefix), f"optloom comes from {PACKAGE}, not from this environment"
    before = package_files()
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for command in COMMANDS:
            print("$", command, flush=True)
            program, *arguments = command.split()
            subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=folder, check=True)
        assert optloom.load(Path(folder, "designed")).best_cost.max() < 1e-8
    assert package_files() == before, "optloom wrote into its own folder"
    print("The install works.")
