"""Build the wheel into dist/, check what it holds, and use it from a new environment outside the checkout."""

import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command):
    subprocess.run(command, check=True)


def build():
    """Through a source archive, which checks that too, and keeps an old build/ folder out of the wheel."""
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    run(sys.executable, "-P", "-m", "build", "--no-isolation", "--quiet", "--quiet", ROOT)
    (wheel,) = (ROOT / "dist").glob("*.whl")
    return wheel


def check_content(wheel):
    files = [ROOT / "__init__.py", ROOT / "py.typed"]
    files += [path for marker in ROOT.glob("*/__init__.py") for path in marker.parent.rglob("*") if path.is_file()]
    wanted = {f"optloom/{path.relative_to(ROOT).as_posix()}" for path in files if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    if held != wanted:
        sys.exit(f"{wheel.name} lacks {sorted(wanted - held)} and should not hold {sorted(held - wanted)}")
    print(f"{wheel.name} holds all {len(held)} files of the package, and no other", flush=True)


def install(wheel, home):
    """The dependencies are borrowed from this environment, whose own link to the checkout is not followed."""
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    python = home / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--ignore-installed", wheel)
    return python


if __name__ == "__main__":
    wheel = build()
    check_content(wheel)
    with tempfile.TemporaryDirectory() as folder:
        run(install(wheel, Path(folder)), ROOT / ".ci" / "use_install.py")
