"""The training world of expensive functions: small budgets, choices, rounding, noise, constraints and residuals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..problem import Problem
from ..space import REACH
from .applications import Allocation, Curves, Limits, Pressed, Tuning, Wells
from .generator import stable_hash
from .programs import Program
from .troubles import Troubled
from .wide import log_uniform, wide_problem

KINDS = (
    *("plain", "tuning", "troubled", "constrained", "plain", "fit", "troubled", "tuning", "plain", "noisy"),
    *("plain", "constrained", "troubled", "tuning", "wells", "allocation", "fit", "constrained", "far", "noisy"),
    *("program", "tuning", "program"),
)
_DIM_SHARES = {2: 4, 3: 4, 4: 4, 5: 8, 6: 5, 7: 4, 8: 3, 10: 6, 12: 1, 15: 1, 20: 1}
PRACTICAL_DIMS = tuple(dim for dim, share in _DIM_SHARES.items() for _ in range(share))
# The fewest and the most evaluations per variable. Most budgets lie near the first.
_BUDGETS = {"tuning": (5, 40), "noisy": (8, 500), "constrained": (8, 400), "fit": (6, 150), "allocation": (10, 300)}
_BUDGETS |= {"far": (50, 3000), "wells": (50, 5000), "plain": (5, 80), "troubled": (5, 200), "program": (8, 300)}
_INDICES_APART = 10**9  # from those of the `wide` suites
_EXACT = ("noisy", "walled", "failing", "terraced", "bounded")  # Traits that a problem under constraints must lack.


def practical_problem(split: str, index: int, dims: Sequence[int], seed: int) -> Problem:
    kind = KINDS[index % len(KINDS)]
    key = stable_hash(f"practical {split} {seed} {index}")
    rng = np.random.default_rng(key)
    dim = dims[int(len(dims) * ((index + 0.5) * (math.sqrt(5) - 1) / 2 % 1))]
    low, high = _BUDGETS[kind]
    per_variable = low * (high / low) ** rng.beta(1.3, 2)
    if kind == "tuning":
        parts = _tuning(dim, key, rng)
    elif kind == "fit":
        parts = _fit(dim, rng)
    elif kind == "program":
        parts = _program(dim, rng)
    elif kind == "wells":
        wells = Wells(-(-dim // 2), rng)
        parts = {"fun": wells, "bounds": [(-5, 5)] * wells.centres.shape[1], "optimum": wells.optimum}
    elif kind == "allocation":
        parts = _allocation(3 * dim, rng)
    else:
        parts = _varied(kind, _landscape(split, dim, seed, kind == "constrained", rng), key, rng)
    family, dim = "-".join([kind, *parts.pop("family", ())]), len(parts["bounds"])
    name = f"practical-{family}-s{seed}-i{index + 1}-d{dim}"
    return Problem(name=name, family=family, budget=max(round(dim * per_variable), 20), vectorized=True, **parts)


def _landscape(split: str, dim: int, seed: int, exact: bool, rng: np.random.Generator) -> Problem:
    while True:
        problem = wide_problem(split, _INDICES_APART + int(rng.integers(_INDICES_APART)), (dim,), seed)
        if not (exact and any(trait in problem.family for trait in _EXACT)):
            return problem


def _varied(kind: str, base: Problem, key: int, rng: np.random.Generator) -> dict[str, Any]:
    assert base.optimum is not None and base.optimum_x is not None
    bounds = np.column_stack([base.space.lower, base.space.upper])
    parts: dict[str, Any] = {"fun": base.fun, "bounds": bounds, "optimum": base.optimum, "family": [base.family]}
    costs = base.fun(rng.uniform(*bounds.T, (9, base.dim)))
    typical = float(np.median(np.append(costs[np.isfinite(costs)] - base.optimum, 1.0)))
    if kind == "troubled":
        digits = int(rng.integers(4, 8))
        troubles: list[dict[str, Any]] = [
            {"input_digits": digits, "output_digits": digits * int(rng.integers(2))},
            {"output_digits": digits},
            {"roughness": log_uniform(rng, 1e-3, 0.1)},
            {"failure_rate": rng.uniform(0.03, 0.3)},
        ]
        fun = Troubled(base.fun, base.optimum, key, **troubles[rng.choice(4, p=[0.25, 0.15, 0.3, 0.3])])
        return parts | {"fun": fun, "noise_free": base.fun}
    if kind == "noisy":
        relative = log_uniform(rng, 0.01, 0.5) * int(rng.integers(2))
        absolute = 0.0 if relative else typical * log_uniform(rng, 1e-5, 0.05)
        fun = Troubled(base.fun, base.optimum, key, relative_noise=relative, absolute_noise=absolute)
        return parts | {"fun": fun, "noise_free": base.fun}
    if kind == "far" and not any(trait in base.family for trait in (*_EXACT, "slope")):
        return parts | {"bounds": bounds * log_uniform(rng, 3, 1e4) * rng.uniform(0.4, 3, bounds.shape)}
    return parts | (_constrained(base, typical, rng) if kind == "constrained" else {})


def _constrained(base: Problem, typical: float, rng: np.random.Generator) -> dict[str, Any]:
    assert base.optimum_x is not None
    dim, curved = base.dim, log_uniform(rng, 0.02, 0.5) * (rng.random() < 0.7)
    equal = int(rng.integers(1, dim // 2 + 1)) * (rng.random() < 0.4) if dim > 1 else 0
    count = int(rng.integers(1, min(2 * dim, 12) + 1))
    active = (np.arange(count) < dim - equal) & (rng.random(count) < 0.6)
    if not equal and rng.random() < 0.35:  # Often more meet at the solution than there are variables.
        count = int(rng.integers(dim, 5 * dim + 1))
        active = rng.random(count) < 0.6
    inequalities = Limits.drawn(base.optimum_x, rng.uniform(0.5, 5, count) * ~active, curved, rng)
    equalities = Limits.drawn(base.optimum_x, np.zeros(equal), curved, rng)
    press = typical * log_uniform(rng, 0.01, 1)
    multipliers = press * rng.uniform(0.1, 1, count) * active / inequalities.scales
    fun = Pressed(
        base.fun, inequalities, multipliers, equalities, press * rng.normal(0, 0.5, equal) / equalities.scales
    )
    return {"fun": fun, "constraints": [inequalities, *[{"type": "eq", "fun": equalities.at}] * bool(equal)]}


def _tuning(dim: int, key: int, rng: np.random.Generator) -> dict[str, Any]:
    sorts = rng.choice(3, dim, p=[0.55, 0.28, 0.17])
    upper = np.choose(sorts, [np.ones(dim), np.round(3 * 30 ** rng.random(dim)), rng.integers(1, 5, dim)])
    loss = Tuning(upper, sorts > 0, sorts == 2, rng)
    floor = log_uniform(rng, 1e-3, 0.3)
    # Training is chaotic, so the whole loss is rough, its floor too.
    fun = Troubled(loss, -floor, key, roughness=log_uniform(rng, 0.003, 0.2))
    bounds = np.column_stack([0 * upper, upper])
    kinds = {"integrality": sorts > 0, "unordered": sorts == 2}
    return {"fun": fun, "noise_free": loss, "bounds": bounds, "optimum": 0.0} | kinds


def _fit(dim: int, rng: np.random.Generator) -> dict[str, Any]:
    shape = Curves.SHAPES[rng.integers(len(Curves.SHAPES))]
    solution = rng.uniform(-4, 4, dim)
    fun, guess = Curves(shape, solution, rng), solution * np.exp(rng.normal(0, rng.uniform(0.1, 0.8), dim))
    bounds = _around(guess, solution) if rng.random() < 0.5 else [(-5, 5)] * dim
    return {"fun": fun, "bounds": bounds, "optimum": fun.optimum, "residuals": True, "family": [shape]}


def _program(dim: int, rng: np.random.Generator) -> dict[str, Any]:
    fun = Program(dim, rng)
    bounds = np.maximum(_around(fun.start, fun.solution), fun.lower[:, None])
    return {"fun": fun, "bounds": bounds, "optimum": 0.0, "constraints": fun.margins}


def _around(guess: Floats, solution: Floats) -> Floats:
    """The box that open bounds come to have, if a search starts from this guess."""
    reach = REACH * np.maximum(abs(guess), abs(solution - guess))
    return np.column_stack([guess - reach, guess + reach])


def _allocation(dim: int, rng: np.random.Generator) -> dict[str, Any]:
    top = int(rng.choice([1, 1, 3, 10]))
    fun = Allocation(dim, top, rng)
    limits = {"type": "eq", "fun": fun.surplus} if rng.random() < 0.6 else fun.surplus
    return {"fun": fun, "bounds": [(0, top)] * dim, "optimum": 0.0, "constraints": limits, "integrality": True}
