"""Every figure of speed, start-up and memory, as Markdown tables. Run it on an idle machine with two cores or more.

    python scripts/benchmarks/speed.py --pflacco ../pflacco-env/bin/python
    python scripts/benchmarks/speed.py --rows cma de

All rows take about twelve minutes. Each side has one thread, and only `start-up` includes compilation.
"""

import sys
from dataclasses import dataclass
from typing import Literal

import tyro
from speed_rows import calls, peers, presets, processes
from speed_rows.timing import Settings
from tables import print_table
from threadpoolctl import threadpool_limits

Name = Literal["rollout", "cma", "de", "overhead", "ela", "start-up", "ray", "memory", "workers", "presets", "calls"]
# Each table's title, header and measurements.
TABLES = (
    (
        "Against the aims",
        ["Work", "Peer", "optloom", "Ratio", "Aim", ""],
        {"rollout": peers.rollout, "cma": peers.cma, "de": peers.de, "overhead": peers.overhead, "ela": peers.ela}
        | {"start-up": processes.start_up, "ray": processes.ray, "memory": processes.memory}
        | {"workers": processes.workers},
    ),
    (
        "Presets on a compiled Rosenbrock, per evaluation",
        ["Preset", *(f"D = {dim:,}" for dim in presets.PRESET_DIMS)],
        {"presets": presets.presets},
    ),
    (
        "Functions and commands: cold (a new process, to the end of its first call) and warm (its second call)",
        ["Call", "Cold", "Warm", "Warm, each", "Peak memory"],
        {"calls": calls.calls},
    ),
)


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    rows: tuple[Name, ...] = tuple(name for _, _, measurements in TABLES for name in measurements)


def main(options: Options) -> None:
    for title, header, measurements in TABLES:
        rows = []
        for name in (name for name in measurements if name in options.rows):
            with threadpool_limits(1):
                for row in measurements[name](options):
                    print(*row, sep="  ", file=sys.stderr, flush=True)
                    rows.append(row)
        if rows:
            print_table(title, header, rows)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
