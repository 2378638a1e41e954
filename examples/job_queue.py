"""Tune a small classifier's settings on eight slots. Jobs take unequal times, and no slot waits for another."""

import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import numpy as np
import optloom

SLOTS = 8
ACTIVATIONS = {"tanh": np.tanh, "relu": lambda z: z.clip(0), "cos": np.cos}
inputs = np.random.default_rng(0).normal(size=(600, 4))
labels = np.sign(np.sin(2 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2])


def validation_error(settings):
    """Ridge regression on random features."""
    time.sleep(settings["features"] / 5000)  # as a real job would
    weights = settings["scale"] * np.random.default_rng(1).normal(size=(5, settings["features"]))
    hidden = ACTIVATIONS[settings["activation"]](inputs @ weights[1:] + weights[0])
    train, test = hidden[:400], hidden[400:]
    fitted = np.linalg.solve(train.T @ train + settings["ridge"] * np.eye(train.shape[1]), train.T @ labels[:400])
    return np.mean((test @ fitted - labels[400:]) ** 2)


space = {
    "features": optloom.Integer(10, 300, log=True),
    "scale": optloom.Real(0.01, 10, log=True),
    "ridge": optloom.Real(1e-6, 100, log=True),
    "activation": optloom.Choice(*ACTIVATIONS),
}
optimizer, jobs = optloom.Optimizer(space, budget=80, seed=0), {}
with ThreadPoolExecutor(SLOTS) as pool:
    while not optimizer.done:
        for settings in optimizer.ask(SLOTS - len(jobs)):
            jobs[pool.submit(validation_error, settings)] = settings
        for job in wait(jobs, return_when=FIRST_COMPLETED).done:
            optimizer.tell(jobs.pop(job), job.result())

print(optimizer.result.x)
print(f"validation error: {optimizer.result.fun:.3f}")
