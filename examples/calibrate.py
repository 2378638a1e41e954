"""Fit a damped oscillation to measurements. Stop it and run it again: it resumes from calibration.jsonl."""

import numpy as np
import optloom

TIMES = np.linspace(0, 10, 200)


def oscillation(x):
    amplitude, damping, frequency, phase = x
    return amplitude * np.exp(-damping * TIMES) * np.cos(frequency * TIMES + phase)


def misfit(x, measured):
    return np.mean((oscillation(x) - measured) ** 2)


measured = oscillation([2.0, 0.3, 4.0, 0.5]) + np.random.default_rng(0).normal(0, 0.02, len(TIMES))
result = optloom.minimize(
    misfit,
    [(0.1, 10), (1e-3, 10), (0.5, 10), (-np.pi, np.pi)],
    args=(measured,),
    log_scale=[False, True, False, False],
    x0=[1.0, 0.1, 3.0, 0.0],
    budget=3000,
    journal="calibration.jsonl",
    seed=0,
)
print(result.message)
print("amplitude, damping, frequency, phase:", result.x.round(3))
print(f"root mean square error: {result.fun**0.5:.4f}")
print("pipeline:", result.pipeline)
