"""The table of speed. Run it on an idle machine with two cores or more; it takes about six minutes.

    python scripts/benchmarks/speed.py --pflacco ../pflacco-env/bin/python
    python scripts/benchmarks/speed.py --rows start-up driver
    python scripts/benchmarks/speed.py --rows presets calls growth workers  # longer lists of timings

Each side has one thread, and only `start-up` includes compilation.
"""

import sys
from dataclasses import dataclass
from typing import Literal

import tyro
from speed_rows import calls, growth, peers, presets, processes
from speed_rows.timing import Settings
from tables import print_table
from threadpoolctl import threadpool_limits

Name = Literal[
    "rollout", "cma", "de", "overhead", "ela", "choice", "start-up", "ray", "driver", "memory",
    "workers", "presets", "calls", "growth",
]  # fmt: skip
_COMPARED = ["Work", "Against", "optloom", "Ratio"]
# Each table's title, header and measurements. Ray's rows are late, since its processes stay.
TABLES = (
    (
        "Speed",
        _COMPARED,
        {"rollout": peers.rollout, "cma": peers.cma, "de": peers.de, "overhead": peers.overhead, "ela": peers.ela}
        | {"choice": peers.choice, "start-up": processes.start_up, "ray": processes.ray, "driver": processes.driver}
        | {"memory": processes.memory},
    ),
    ("Workers of `minimize`", _COMPARED, {"workers": processes.workers}),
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
    (
        "CPU time at a usual size, and at ten times that",
        ["Call", "Size", "Usual", "Ten times", "Ratio"],
        {"growth": growth.growth},
    ),
)


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    rows: tuple[Name, ...] = tuple(TABLES[0][2])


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
