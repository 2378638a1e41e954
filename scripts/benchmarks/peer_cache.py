"""Peers' runs, computed once and kept as one JSON record each under the user's cache folder."""

import json
import time
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
from optloom import Problem
from optloom.jit.cache import cache_root
from optloom.problems.measures import Trace
from optloom.problems.suites import resolve_budget
from optloom.rollout.cluster import workers_pool
from optloom.rollout.run.baselines import run_baseline
from peers import PEERS
from tqdm import tqdm

FORMAT = 1  # Raise it when a record's fields or a peer's settings change.


@dataclass(frozen=True)
class PeerRun:
    trace: Trace
    seconds: float  # of CPU, when the record was made


def record_path(peer: str, problem: Problem, budget: int, repeat: int) -> Path:
    folder = cache_root() / f"peers-{FORMAT}" / f"{peer}-{PEERS[peer].version}"
    return folder / f"{quote(problem.name, safe='')}-b{budget}-r{repeat}.json"


def compute(peer: str, problem: Problem, budget: int, repeat: int) -> dict[str, object]:
    seed = zlib.crc32(f"{problem.name} {repeat}".encode()) >> 1
    started = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        outcome = run_baseline(PEERS[peer], problem, budget, seed)
    return {
        "version": PEERS[peer].version,
        "seconds": time.process_time() - started,
        "spent": outcome.evaluations,
        "optimum": problem.optimum,
        "evaluations": outcome.trace.evaluations.tolist(),
        "costs": outcome.trace.costs.tolist(),
    }


def _read(path: Path, problem: Problem) -> PeerRun | None:
    """None unless the record is there and is of this problem: a name can outlive a change to its formula."""
    if not path.exists() or (record := json.loads(path.read_text()))["optimum"] != problem.optimum:
        return None
    return PeerRun(Trace(np.array(record["evaluations"], dtype=np.int64), np.array(record["costs"])), record["seconds"])


def peer_runs(
    peer: str,
    problems: Sequence[Problem],
    budget: str | None,
    *,
    repeat: int = 0,
    workers: int | None = 0,
    cached_only: bool = False,
) -> list[PeerRun | None]:
    """One run for each problem. Those not in the cache are computed, or are None with `cached_only`."""
    jobs = [(peer, problem, resolve_budget(problem, budget), repeat) for problem in problems]
    paths = [record_path(*job) for job in jobs]
    runs = [_read(path, problem) for path, problem in zip(paths, problems, strict=True)]
    missing = [index for index, run in enumerate(runs) if run is None]
    if missing and not cached_only:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        with workers_pool(workers) as pool:
            computed = pool.as_completed(compute, [jobs[index] for index in missing])
            for position, record in tqdm(computed, peer, len(missing), leave=False, disable=None):
                index = missing[position]
                draft = paths[index].with_suffix(".draft")
                draft.write_text(json.dumps(record))
                runs[index] = _read(draft.replace(paths[index]), problems[index])
    return runs
