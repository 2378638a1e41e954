"""Where a training happens: its folder, which has one writer at a time, its workers and its TensorBoard."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from importlib.metadata import version
from typing import Any

from filelock import FileLock, Timeout

from ...problems.errors import InputError
from ..cluster import Pool, check_workers, workers_pool
from ..reporting.board import Board
from .checkpoint import SETTINGS_FILE, keep_settings
from .options import Options

LOCK_FILE = ".lock"


class Workspace(ExitStack):
    """Each part opens on first use, so bad input is refused at once, and a finished training writes no curves."""

    def __init__(self, options: Options, pool: Pool | None = None) -> None:
        super().__init__()
        check_workers(options.workers, options.address)
        self.folder, self._options, self._given_pool = options.out, options, pool
        self.record: dict[str, Any] = {}  # how the weights are made, for the files that hold them

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Create or reopen the folder for a training with these settings, and lock it."""
        folder = self.folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not (folder / SETTINGS_FILE).exists() and any(entry.name[0] != "." for entry in folder.iterdir()):
                raise InputError(f"{folder} holds files that are not a training's: choose another --out")
            self.enter_context(FileLock(folder / LOCK_FILE, blocking=False))
        except Timeout:
            raise InputError(f"another training is writing to {folder}") from None
        except OSError as error:
            raise InputError(f"cannot use {folder} for a training: {error.strerror}") from error
        versions = {name: version(name) for name in ("optloom", "numpy", "numba", "torch")}
        self.record = {"settings": json.loads(json.dumps(settings, default=str)), "versions": versions}
        keep_settings(folder, self.record["settings"])

    @cached_property
    def pool(self) -> Pool:
        return self._given_pool or self.enter_context(workers_pool(self._options.workers, self._options.address))

    @cached_property
    def board(self) -> Board:
        board = self.enter_context(Board(self.folder / "tensorboard"))
        board.text("settings", json.dumps(self.record["settings"], indent=1))
        return board

    def log(self, group: str, step: int, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self.board.scalar(f"{group}/{name}", value, step)
