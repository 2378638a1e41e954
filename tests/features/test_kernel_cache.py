import numba
import pytest
from optloom.features.compiling import kernel


def double(x):
    return 2 * x


@pytest.mark.parametrize("writable", [True, False])
def test_kernels_are_kept_in_the_cache_folder_or_nowhere(tmp_path, monkeypatch, writable):
    folder, before = tmp_path / "cache", numba.config.CACHE_DIR
    if not writable:
        folder.write_text("a file is in the way")
    monkeypatch.setenv("OPTLOOM_CACHE", str(folder))
    compiled = kernel(double)
    assert compiled(2) == 4 and before == numba.config.CACHE_DIR
    assert len(list(tmp_path.rglob("*.nbc"))) == writable
    assert writable or compiled.stats.cache_path is None
