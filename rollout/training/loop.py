"""The one training loop: step, validate, keep the best, checkpoint and export, whatever the weights are for."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from tqdm import tqdm

from ...problems.errors import InputError
from ..cluster import Pool
from .checkpoint import CHECKPOINT_FILE, State, Validation, load_checkpoint, save_checkpoint
from .options import Options
from .workspace import Workspace


class Progress(NamedTuple):
    done: int
    total: int
    due: bool  # whether the weights are to be validated before the next step
    activity: str  # for the progress bar


class Trainer(Protocol):
    """Learns one kind of weights. Its randomness derives from the seed and the step, so its state holds none."""

    kind: str  # of its checkpoint
    settings: dict[str, Any]  # whatever decides the result, as JSON would hold it

    def progress(self, best: Validation) -> Progress:
        """The training is finished once `done` reaches `total`."""

    def step(self) -> None:
        """Learn for as long as an interruption may lose."""

    def validate(self) -> Validation:
        """Measure the present weights."""

    def state(self) -> State:
        """All that steps have changed."""

    def restore(self, state: State) -> None:
        """Go on from that state, exactly."""

    def export(self, best: Validation) -> None:
        """Write the best weights, and whatever else is finished, in the forms that people use."""

    def report(self, best: Validation) -> int:
        """Print what was achieved, and return the command's exit status."""


OwnOptions = TypeVar("OwnOptions", bound=Options)
OwnTrainer = TypeVar("OwnTrainer", bound=Trainer)


def train(
    make: Callable[[OwnOptions, Workspace], OwnTrainer], options: OwnOptions, pool: Pool | None = None
) -> tuple[OwnTrainer, Validation]:
    """Begin, resume or extend the training in `options.out`. Returns its trainer and its best validated weights."""
    with Workspace(options, pool) as workspace:
        trainer = make(options, workspace)
        workspace.claim(trainer.settings)
        try:
            return trainer, _finish(trainer, workspace)
        except KeyboardInterrupt as interrupt:
            if pool is None:  # With another's pool it is a stage, and the whole training says where to resume.
                interrupt.add_note(f"the same command resumes the training in {workspace.folder}")
            raise


def _finish(trainer: Trainer, workspace: Workspace) -> Validation:
    def conclude_step(best: Validation) -> Validation:
        # A tie goes to the later weights: at a task's highest score, they have held it for longer.
        if trainer.progress(best).due and (latest := trainer.validate()).rank >= best.rank:
            best = latest
        save_checkpoint(workspace.folder, trainer.kind, trainer.state(), best)
        return best

    is_new = not (workspace.folder / CHECKPOINT_FILE).exists()
    best = conclude_step(Validation()) if is_new else _resume(trainer, workspace)
    progress = trainer.progress(best)
    with tqdm(total=progress.total, initial=progress.done, disable=None) as bar:
        while True:
            trainer.export(best)
            if progress.done >= progress.total:
                return best
            bar.set_description(progress.activity)
            trainer.step()
            best = conclude_step(best)
            progress = trainer.progress(best)
            bar.set_postfix(best=best.score, refresh=False)
            bar.update(progress.done - bar.n)


def _resume(trainer: Trainer, workspace: Workspace) -> Validation:
    try:
        state, best = load_checkpoint(workspace.folder, trainer.kind)
        trainer.restore(state)
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{workspace.folder / CHECKPOINT_FILE} is damaged, or belongs to another training") from error
    return best or trainer.validate()
