"""ELA on 100 D points, beside pflacco 1.2.2, one thread each.

python -m venv ../pflacco-env && ../pflacco-env/bin/pip install pflacco==1.2.2 setuptools
python scripts/benchmarks/ela_speed.py ../pflacco-env/bin/python
"""

import argparse
import json
import os
import subprocess
import sys
import time

DIMS = (5, 10, 20)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def least_seconds(work, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def measure(side, repeats):
    """Runs in a process of its own, under the Python that has the library."""
    import numpy as np
    from ela_peer import pflacco_features, rastrigin

    features = pflacco_features
    if side == "optloom":
        from optloom.features import ela as features

    def timed(dim, repeats):
        x = np.random.default_rng(dim).uniform(-5, 5, (100 * dim, dim))
        y = rastrigin(x - 1)
        return least_seconds(lambda: features(x, y, seed=0), repeats)

    print(json.dumps({"first": timed(2, 1), "warm": [timed(dim, repeats) for dim in DIMS]}))


def timings(python, side, repeats):
    command = [python, __file__, python, "--side", side, "--repeats", str(repeats)]
    return json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pflacco_python", help="the Python of an environment that has pflacco")
    parser.add_argument("--repeats", type=int, default=5, help="each time is the least of this many")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        return measure(options.side, options.repeats)

    theirs = timings(options.pflacco_python, "pflacco", options.repeats)
    ours = timings(sys.executable, "optloom", options.repeats)
    print("| D | Points | pflacco | optloom | Speed-up |\n|---|---|---|---|---|")
    for dim, slow, fast in zip(DIMS, theirs["warm"], ours["warm"], strict=True):
        print(f"| {dim} | {100 * dim} | {1e3 * slow:.0f} ms | {1e3 * fast:.1f} ms | {slow / fast:.0f}x |")
    print(f"\noptloom's first call, which compiles or loads its kernels: {ours['first']:.1f} s")


if __name__ == "__main__":
    main()
