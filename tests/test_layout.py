import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import optloom
import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
MAY_IMPORT = {
    "jit": set(),
    "problems": {"jit"},
    "features": {"jit"},
    "operators": {"jit", "problems"},
    "agents": {"jit", "problems", "features", "operators"},
    "rollout": {"jit", "problems", "features", "operators", "agents"},
}
ONLY_IN = {
    "ray": ("rollout/",),
    "tensorboard": ("rollout/",),
    "torch": ("agents/", *(f"problems/routing/{name}" for name in ("environment", "variables", "rules"))),
}


def imports(path):
    """(absolute name, whether it was written relatively) of every import in a file, those inside functions too."""
    package = ".".join(["optloom", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level > 0) for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_follow_the_arrows(folder):
    wrong = []
    for path in (ROOT / folder).rglob("*.py"):
        for name, relative in imports(path):
            top, _, rest = name.partition(".")
            if top == "optloom":
                allowed = relative and rest.partition(".")[0] in {folder, *MAY_IMPORT[folder]}
            else:
                allowed = path.relative_to(ROOT).as_posix().startswith(ONLY_IN.get(top, ""))
            if not allowed:
                wrong.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not wrong


def test_no_imports_form_a_circle():
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    modules = {".".join(["optloom", *path.relative_to(ROOT).with_suffix("").parts]): path for path in paths}
    modules = {name.removesuffix(".__init__"): path for name, path in modules.items()}
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name, _ in imports(path)} & modules.keys()
        for module, path in modules.items()
    }
    assert "optloom.rollout.reporting.report" in graph["optloom.rollout.reporting.comparison"]  # a deferred one
    TopologicalSorter(graph).prepare()  # Its error lists a circle.


def test_shared_code_names_no_kind_of_problem():
    patterns = ["rollout/run/*.py", "rollout/storage/*.py", "rollout/reporting/*.py", "rollout/commands/*.py"]
    patterns += ["problems/selection.py", "problems/files.py", "problems/data_files.py", "problems/kinds/kind.py"]
    of_functions = {"function_solvers.py", "baselines.py", "probes.py", "time_limit.py"}
    shared = {path for pattern in patterns for path in ROOT.glob(pattern) if path.name not in of_functions}
    shared -= {ROOT / "rollout/run/solvers.py", ROOT / "rollout/commands/train.py"}  # They list what each kind has.
    own = {"FUNCTIONS", "ROUTES", "TREES", "Problem", "functions", "routes", "trees", "routing", "packets"}
    wrong = []
    for path in shared:
        wrong += [f"{path.name} imports {name}" for name, _ in imports(path) if own & set(name.split("."))]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            asks = isinstance(node, ast.Compare | ast.Subscript | ast.Dict | ast.Match | ast.Call)
            if asks and own & {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}:
                wrong.append(f"{path.name}, line {node.lineno}")
    assert len(shared) > 30 and not wrong


def test_the_package_list_matches_the_folders():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")}
    assert sorted(listed) == sorted(["optloom", *(".".join(["optloom", *folder.parts]) for folder in folders)])
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(MAY_IMPORT)


def test_the_source_imports_exactly_its_declared_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    sources = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    used = {name.partition(".")[0] for path in sources for name, _ in imports(path)}
    used -= {*sys.stdlib_module_names, "optloom", "llvmlite"}  # Numba chooses llvmlite's version.
    optional = {"optuna"}  # An extra brings it.
    assert used - optional == {Requirement(line).name for line in project["dependencies"]}


def test_one_module_starts_ray():
    sources = [path for folder in (*MAY_IMPORT, "scripts") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if "ray.init(" in path.read_text(encoding="utf-8")] == ["connection.py"]


def test_every_public_name_resolves():
    assert all(getattr(optloom, name) is not None for name in dir(optloom))


def test_an_in_process_run_imports_neither_ray_nor_torch(tmp_path):
    program = """
import sys, optloom
assert optloom.run("generated", count=1, budget=100, workers=0, policy="untrained", out="run").ok.all()
assert not {"ray", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
