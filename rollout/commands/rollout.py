"""`optloom rollout`: the main job."""

import secrets
import shlex
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

EPISODES_FAILED = 1
_SWITCH = {"on": True, "off": False}


@dataclass(frozen=True)
class Options:
    """Design an optimizer for each problem, run it, and write the results to a folder.

    The same command with the same --out resumes. The exit status is 1 if an episode failed, and 2 for bad input.
    """

    problems: Annotated[tuple[str, ...], arg(metavar="SUITE|FILE ...")] = ("generated",)
    """Suites (`optloom problems` lists them), Python files, or TSPLIB, CVRPLIB, Solomon or ClassBench files."""
    count: Annotated[int | None, arg(metavar="N")] = None
    """How many problems to take from each; by default the suite's own number."""
    dims: Annotated[tuple[int, ...] | None, arg(metavar="D ...")] = None
    """Dimensions, or numbers of tasks; by default the suite's own."""
    suite_seed: Annotated[int, arg(metavar="N")] = 0
    """Chooses other instances of a suite's problems."""
    rounding: Annotated[str | None, arg(metavar="nearest|tenths|none")] = None
    """Of Euclidean distances in routing files; by default the one that the best known cost shows."""
    budget: Annotated[str | None, arg(metavar="N|ND")] = None
    """Evaluations per episode, as 5000 or 2000D; by default the problem's own, else 2000D.
    For routes and trees it counts constructions."""
    repeats: Annotated[int, arg(metavar="N")] = 2
    """Episodes per problem."""
    seed: Annotated[int, arg(metavar="N")] = 0
    """Seeds the searches. The problems stay the same."""
    pipeline: Annotated[str | None, arg(metavar="PRESET|TEXT")] = None
    """Run this pipeline on every problem; by default the policy designs one for each episode.
    For routes: learned (the default), learned-independent, learned-raw or nearest.
    For trees: learned (the default) or hicuts."""
    policy: Annotated[str, arg(metavar="NAME|PATH|FILE:NAME")] = "default"
    """default, untrained, a file or folder from `optloom train`, or your own function from features to a pipeline."""
    controller: Annotated[str | None, arg(metavar="on|off|FILE:NAME")] = None
    """By default the policy's controller steers designed pipelines, and not named ones."""
    baseline: Annotated[str | None, arg(metavar="FILE:NAME")] = None
    """Run an outside optimizer instead: a function (fun, bounds, budget, seed)."""
    plugin: Annotated[tuple[str, ...], arg(metavar="FILE ...")] = ()
    """Python files that define operators or features."""
    workers: Annotated[int | None, arg(metavar="N")] = None
    """How many processes; by default every CPU allowed. 0 runs in this process, without Ray."""
    address: Annotated[str | None, arg(metavar="HOST:PORT|auto")] = None
    """An existing Ray cluster; by default a private Ray starts on this machine."""
    device: Annotated[str, arg(metavar="DEVICE")] = "cpu"
    """Where the designer runs, such as cuda. Routes are built there, without workers."""
    time_limit: Annotated[float | None, arg(metavar="SECONDS")] = None
    """End each episode after this time, compilation aside, and keep its best result so far."""
    timeout: Annotated[float | None, arg(metavar="SECONDS")] = None
    """Fail an episode that takes longer, compilation aside."""
    out: Annotated[str | None, arg(metavar="FOLDER")] = None
    """The run folder; by default a new one under runs/."""
    label: Annotated[str | None, arg(metavar="TEXT")] = None
    """The run's name in `optloom compare`; by default that of the pipeline, policy or baseline."""


def main(options: Options) -> int:
    from ..run.api import run
    from ..storage.schema import FINISHED
    from ..storage.solutions import SOLUTIONS_FOLDER
    from ..storage.store import BOARD_FOLDER

    out = Path(options.out or f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    arguments = asdict(options)
    arguments.update(out=out, plugins=arguments.pop("plugin"))
    arguments["controller"] = _SWITCH.get(options.controller or "", options.controller)
    start = time.perf_counter()
    try:
        results = run(**arguments, progress=True)
    except KeyboardInterrupt as interrupt:
        if out.exists():
            interrupt.add_note(f"the same command with --out {shlex.quote(str(out))} resumes")
        raise
    print(f"\n{results.summary()}\n")
    print(f"Results: {out / 'results.csv'}, after {time.perf_counter() - start:.1f} s")
    if SOLUTIONS_FOLDER in results.kind.outputs:
        print(f"{results.kind.name.capitalize() + ':':<9}{out / SOLUTIONS_FOLDER}")
    if results.one("SELECT count(*) FROM episodes WHERE length(islands)"):
        print(f"Islands: optloom explain {shlex.quote(str(out))}")
    print(f"Charts:  tensorboard --logdir {shlex.quote(str(out / BOARD_FOLDER))}")
    if failed := results.one(f"SELECT count(*) FROM episodes WHERE NOT {FINISHED}"):
        again = f"the same command with --out {shlex.quote(str(out))} tries them again"
        print(
            f"optloom: {failed:,} of {results.shape[0] * results.shape[1]:,} episodes failed; {again}", file=sys.stderr
        )
        return EPISODES_FAILED
    return 0
