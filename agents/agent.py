"""A small policy for any Gymnasium environment: one tanh layer, recurrent or not."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..problems.arrays import Floats
from ..problems.errors import InputError
from .gym.evolution import flatten, unflatten
from .gym.interface import Interface
from .nn.storage import load_arrays, save_arrays

KIND = "agent"
AGENT_FILE = "agent.safetensors"  # in a training folder
INPUT_LIMIT = 10.0


@dataclass(frozen=True)
class Network:
    inputs: int
    hidden: int
    outputs: int
    choices: tuple[int, ...]  # empty for continuous actions
    recurrent: bool

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "input": (self.inputs, self.hidden),
            "hidden_bias": (1, self.hidden),
            "output": (self.hidden, self.outputs),
            "output_bias": (1, self.outputs),
        } | ({"memory": (self.hidden, self.hidden)} if self.recurrent else {})

    def initial_weights(self, random: np.random.Generator) -> Floats:
        """Random features and a silent output, which is the middle of a continuous action's range."""
        layers = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        layers["input"] = random.standard_normal(self.shapes["input"]) / np.sqrt(self.inputs)
        return flatten(layers)


def forward(layers: Mapping[str, Any], inputs: Any, memory: Any, tanh: Callable[[Any], Any]) -> tuple[Any, Any]:
    """Outputs and the new memory, for NumPy and torch alike. All arrays may have a leading axis of agents."""
    hidden = inputs @ layers["input"] + layers["hidden_bias"]
    if "memory" in layers:
        hidden = hidden + memory @ layers["memory"]
    hidden = tanh(hidden)
    return hidden @ layers["output"] + layers["output_bias"], hidden


@dataclass(frozen=True)
class Agent:
    """A network, its flat weights, and the typical observation and its spread, which standardise the inputs."""

    network: Network
    weights: Floats
    centre: Floats
    spread: Floats
    record: dict[str, Any] = field(default_factory=dict)

    def standardise(self, observations: Floats) -> Floats:
        return np.minimum(np.maximum((observations - self.centre) / self.spread, -INPUT_LIMIT), INPUT_LIMIT)

    def predict(self, observations: Floats, memory: Floats | None) -> tuple[Floats, Floats]:
        """Outputs and the new memory, from rows of flat observations."""
        layers = unflatten(self.weights, self.network.shapes)
        return forward(layers, self.standardise(observations), memory, np.tanh)

    def check_fits(self, interface: Interface) -> None:
        ours, theirs = (_describe(side.inputs, side.outputs, side.choices) for side in (self.network, interface))
        if ours != theirs:
            raise InputError(f"the policy has {ours}, but the environment has {theirs}")


def _describe(inputs: int, outputs: int, choices: tuple[int, ...]) -> str:
    actions = f"{' x '.join(map(str, choices))} discrete" if choices else f"{outputs} continuous"
    return f"{inputs} inputs and {actions} actions"


def save_agent(agent: Agent, path: str | Path) -> None:
    arrays = {"weights": agent.weights, "centre": agent.centre, "spread": agent.spread}
    save_arrays(Path(path), arrays, agent.record | {"network": asdict(agent.network)}, KIND)


def _file(path: str | Path) -> Path:
    return Path(path, AGENT_FILE) if Path(path).is_dir() else Path(path)


def is_agent(path: str | Path) -> bool:
    try:
        load_arrays(_file(path), KIND)
    except InputError:
        return False
    return True


def load_agent(path: str | Path) -> Agent:
    """From its file, or from a training folder."""
    arrays, record = load_arrays(_file(path), KIND)
    try:
        sizes = record.pop("network")
        network = Network(**sizes | {"choices": tuple(sizes["choices"])})
        weights = arrays["weights"].reshape(sum(int(np.prod(shape)) for shape in network.shapes.values()))
        centre, spread = arrays["centre"].reshape(network.inputs), arrays["spread"].reshape(network.inputs)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its weights do not match its network") from error
    if not (spread > 0).all():
        raise InputError(f"{path} is damaged: the spread of its observations is not positive")
    return Agent(network, weights, centre, spread, record)
