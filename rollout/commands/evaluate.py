"""`optloom evaluate`."""

import json
import math
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

MAX_LANES = 10_000


@dataclass(frozen=True)
class Options:
    """Run a policy greedily over a vector environment, for a fixed number of steps."""

    policy: str = "default"
    """A file or folder from `optloom train`; or default or untrained, for the controller of that policy."""
    env: str | None = None
    """A registered id, module:id or FILE.py:CLASS (default: an agent's own, or optloom/Control-v0)."""
    env_arguments: str | None = None
    """Keyword arguments of the environment, as JSON. Needed if the agent was trained with any."""
    opponent: Path | None = None
    """The second player's agent, in a two-player environment."""
    lanes: int = 8
    """Environments side by side."""
    horizon: int = 1000
    """Steps in each lane."""
    episodes: int | None = None
    """Count only this many episodes in each lane, which does not favour short ones."""
    seed: int = 1
    """Lane i is reset with this plus i."""
    plugin: tuple[Path, ...] = ()
    """Files that define operators."""
    json: bool = False
    """Print one JSON object."""


def main(options: Options) -> int:
    from ...agents import CONTROL_ENVIRONMENT
    from ...agents.agent import is_agent, load_agent
    from ...agents.evaluation import check_extent, evaluate
    from ...agents.games import Game, find_environment
    from ...problems.errors import InputError

    check_extent(options.horizon, options.lanes, options.seed, options.episodes)
    if options.lanes > MAX_LANES:
        raise InputError(f"lanes must be at most {MAX_LANES:,}, not {options.lanes:,}")
    if options.plugin:
        from ...operators.plugins import load_plugins

        load_plugins(options.plugin)
    agent = load_agent(options.policy) if is_agent(options.policy) else None
    own = agent.record.get("settings", {}) if agent else {"env": CONTROL_ENVIRONMENT}
    name = options.env or str(own.get("env", ""))
    # A file of weights must not be able to name code to run, as a module or through an argument.
    if not options.env and (not name or ":" in name):
        raise InputError(f"name the environment with --env; {options.policy} was trained on {name!r}")
    arguments = options.env_arguments or "{}"
    if options.env_arguments is None and name == own.get("env") and own.get("env_arguments", "{}") != "{}":
        raise InputError(f"give --env-arguments; {options.policy} was trained with {own['env_arguments']!r}")
    weights = None if agent else _controller_weights(options.policy)
    if agent is None and name != CONTROL_ENVIRONMENT:
        raise InputError(f"the policy {options.policy} steers {CONTROL_ENVIRONMENT}, so it cannot play {name}")

    opponent = load_agent(options.opponent) if options.opponent else None
    game = Game(find_environment(name, arguments), 2 if opponent else 1)
    with closing(game.lanes(options.lanes, opponent=opponent)) as envs:
        policy = agent or (lambda _: envs.call("suggest", weights))
        report = asdict(evaluate(policy, envs, horizon=options.horizon, seed=options.seed, episodes=options.episodes))
    print(_as_json(report) if options.json else _as_table(report))
    return 0


def _controller_weights(source: str) -> Any:
    from ...agents.policy import load_policy

    return load_policy(source).controller


def _as_json(report: dict[str, Any]) -> str:
    """JSON has no NaN or infinity, so they become text."""
    return json.dumps({name: str(v) if v is not None and not math.isfinite(v) else v for name, v in report.items()})


def _as_table(report: dict[str, Any]) -> str:
    shown = {name: "none" if v is None else f"{v:.6g}" if isinstance(v, float) else v for name, v in report.items()}
    return "\n".join(f"{name.replace('_', ' '):<13}{value}" for name, value in shown.items())
