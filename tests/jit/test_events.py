import pytest
from optloom.jit.events import raise_if_interrupt


def wrapped(error, times):
    for _ in range(times):
        cause, error = error, SystemError("returned a result with an exception set")
        error.__cause__ = cause
    return error


@pytest.mark.parametrize("times", [1, 2, 3])
def test_an_interrupt_comes_out_of_any_number_of_wrappers(times):
    with pytest.raises(KeyboardInterrupt):
        raise_if_interrupt(wrapped(KeyboardInterrupt(), times))
    assert raise_if_interrupt(wrapped(ValueError(), times)) is None
