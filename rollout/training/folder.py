"""A training run's folder: one writer at a time, and one set of settings for good."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...agents.nn.storage import load_arrays, save_arrays
from ...problems.errors import InputError

CHECKPOINT_FILE = "checkpoint.safetensors"
SETTINGS_FILE = "settings.safetensors"
LOCK_FILE = ".lock"


@contextmanager
def training_folder(path: str | Path, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Create or reopen the folder. `settings` holds, as JSON would, whatever decides the result."""
    folder = Path(path)
    lock = FileLock(folder / LOCK_FILE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_ours = (folder / SETTINGS_FILE).exists() or all(entry.name.startswith(".") for entry in folder.iterdir())
        if not is_ours:
            raise InputError(f"{folder} holds files that are not a training run's: choose another --out")
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot use {folder} for a training run: {error.strerror}") from error
    try:
        _keep_settings(folder, json.loads(json.dumps(settings, default=str)))
        yield folder
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"the same command resumes the run in {folder}")
        raise
    finally:
        lock.release()


def kept_settings(folder: Path) -> dict[str, Any]:
    """Those of the run that began in the folder, if one did."""
    return load_arrays(folder / SETTINGS_FILE, "training settings")[1] if (folder / SETTINGS_FILE).is_file() else {}


def _keep_settings(folder: Path, settings: dict[str, Any]) -> None:
    if not (folder / SETTINGS_FILE).exists():
        save_arrays(folder / SETTINGS_FILE, {}, settings, "training settings")
        return
    earlier = kept_settings(folder)
    for name in sorted(earlier.keys() | settings.keys()):
        if earlier.get(name) != settings.get(name):
            raise InputError(
                f"{folder} was trained with {name} = {earlier.get(name)!r}, not {settings.get(name)!r}: "
                "repeat the command as it was, or choose another --out"
            )
