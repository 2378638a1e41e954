"""The distribution of costs (Mersmann et al., 2011), and the principal components of a sample."""

import numpy as np

from ...jit.kernels import summing_kernel
from .moments import Floats, standardized

DISTRIBUTION = ("ela_distr.skewness", "ela_distr.kurtosis", "ela_distr.number_of_peaks")
PRINCIPAL_COMPONENTS = tuple(
    f"pca.{measure}.{matrix}"
    for measure in ("expl_var", "expl_var_PC1")
    for matrix in ("cov_x", "cor_x", "cov_init", "cor_init")
)
DENSITY_GRID = 512
LEAST_MODE_MASS = 0.1
EXPLAINED_SHARE = 0.9


def cost_distribution(y: Floats) -> list[float]:
    """Of sorted costs."""
    if y[0] == y[-1] or len(y) < 4:
        return [np.nan] * len(DISTRIBUTION)
    scores, scale = standardized(y)
    return [*skewness_and_kurtosis(scores), _count_peaks(scores, float(scale))]


def skewness_and_kurtosis(scores: Floats) -> tuple[float, float]:
    """Type 3 of Joanes and Gill (1998), from standardized values."""
    count, squares = len(scores), scores * scores
    return (
        float(squares @ scores) / count * (1 - 1 / count) ** 1.5,
        float(squares @ squares) / count * (1 - 1 / count) ** 2 - 3,
    )


def _count_peaks(scores: Floats, scale: float) -> int:
    """Modes of a Gaussian kernel density with Scott's bandwidth."""
    count = len(scores)
    bandwidth = count**-0.2 * np.sqrt(count / (count - 1))
    centres, bandwidth = scores / bandwidth, bandwidth * scale
    grid = np.linspace(centres[0] - 3, centres[-1] + 3, DENSITY_GRID)
    density = np.zeros(DENSITY_GRID)
    _add_gaussians(centres - grid[0], float(grid[1] - grid[0]), density)
    density /= count * bandwidth * np.sqrt(2 * np.pi)
    inner = density[1:-2]
    valleys = 1 + np.flatnonzero((inner < density[:-3]) & (inner < density[2:-1]))
    # pflacco adds a mode's height to its width where flacco multiplies them. We give pflacco's number.
    return sum(
        int(density[left:right].mean() + (grid[right] - grid[left]) * bandwidth > LEAST_MODE_MASS)
        for left, right in zip([0, *valleys], [*(valleys - 1), DENSITY_GRID - 1], strict=True)
        if right > left
    )


@summing_kernel
def _add_gaussians(centres: Floats, step: float, density: Floats) -> None:
    """Add exp(-(i * step - centre)² / 2) to each `density[i]`. The ratios of neighbouring terms are geometric."""
    decay = np.exp(-step * step)
    for centre in centres:
        below = int(centre / step)
        for start, stop, way in ((below, -1, -1), (below + 1, len(density), 1)):
            gap = abs(start * step - centre)
            term, ratio = np.exp(-gap * gap / 2), np.exp(-gap * step - step * step / 2)
            for i in range(start, stop, way):
                if term < 1e-300:
                    break
                density[i] += term
                term *= ratio
                ratio *= decay


def principal_components(x: Floats, y: Floats) -> list[float]:
    scores, scales = standardized(np.column_stack([x, y]))
    wide = len(scores) < scores.shape[1]  # Then the points' Gram matrix is smaller, and has the same eigenvalues.
    correlations = None if wide else scores.T @ scores
    needed, leading = [], []
    for size in (x.shape[1], x.shape[1] + 1):
        for weights in (scales[:size] / scales[:size].max(), np.ones(size)):
            if correlations is None:
                matrix = (scores[:, :size] * weights**2) @ scores[:, :size].T
            else:
                matrix = correlations[:size, :size] * np.outer(weights, weights)
            explained = np.linalg.eigvalsh(matrix)[::-1].cumsum() / np.trace(matrix)
            needed.append((np.argmax(explained >= EXPLAINED_SHARE) + 1) / size if explained[0] > 0 else np.nan)
            leading.append(explained[0])
    return [*needed, *leading]
