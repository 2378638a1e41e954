"""The options that the features' kernels are compiled with."""

from ..jit.kernels import Function, kernel_with


def kernel(function: Function) -> Function:
    """Sums may be reordered, so that they vectorise. Divisions stay exact."""
    return kernel_with(function, fastmath={"reassoc", "contract", "nsz"})
