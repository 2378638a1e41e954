PROGRAM = """
import numpy as np
from optloom.features.ela.moments import correlation
print(round(correlation(np.arange(5.0), -np.arange(5.0)), 9))
"""


def test_the_features_kernels_are_kept_in_the_cache_and_survive_its_damage(processes, tmp_path):
    def run():
        process = processes.start("-c", PROGRAM, environment={"OPTLOOM_CACHE": str(tmp_path / "cache")})
        status, output, errors = processes.finish(process)
        assert (status, output) == (0, "-1.0\n"), errors

    run()
    [file] = (tmp_path / "cache").rglob("*.kernel")
    file.write_bytes(file.read_bytes()[:100])
    run()
    assert file.stat().st_size > 100
