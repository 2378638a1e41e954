"""`optloom evaluate`."""

import json
import math
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...problems.errors import InputError

MAX_LANES = 10_000


@dataclass(frozen=True)
class Options:
    """Run a policy greedily over a vector environment, or let it build routes or trees unaided."""

    policy: str = "default"
    """A file or folder from `optloom train`; or default or untrained, for the controller of that policy."""
    problems: tuple[str, ...] = ()
    """Routing suites, or files of routing problems or rule sets, to use in place of an environment."""
    budget: int | None = None
    """Constructions for each of those problems (default: 128 for routes, 20 for trees)."""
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
    """Lane i is reset with this plus i. With --problems it seeds the constructions."""
    plugin: tuple[Path, ...] = ()
    """Files that define operators."""
    json: bool = False
    """Print one JSON object."""


def main(options: Options) -> int:
    print(_build(options) if options.problems else _play(options))
    return 0


def _build(options: Options) -> str:
    from ...problems.selection import choose_problems
    from ..run.api import run
    from ..storage.tables import episode_columns, episode_query

    for name in ("env", "env_arguments", "opponent", "lanes", "horizon", "episodes"):
        if getattr(options, name) != getattr(Options, name):
            raise InputError(f"--{name.replace('_', '-')} is for environments, and does not go with --problems")
    problems, kind, _ = choose_problems(options.problems, None, None, 0)
    if not kind.policy_alone:
        raise InputError(f"--problems takes what a policy solves unaided; for {kind.plural} use `optloom rollout`")
    pipeline, usual = kind.policy_alone
    budget = usual if options.budget is None else options.budget
    results = run(problems, pipeline=pipeline, policy=options.policy, budget=budget, seed=options.seed, workers=0)
    if not results.finished.all():
        failed = results.finished.argmin()
        raise InputError(f"{results.problems[failed].name}: {results.causes[failed, 0]}")
    if not options.json:
        return results.summary()
    rows = results.rows(f"{episode_query(kind)} ORDER BY episodes.problem")
    return json.dumps({"episodes": [_finite(dict(zip(episode_columns(kind), row, strict=True))) for row in rows]})


def _play(options: Options) -> str:
    from ...agents import CONTROL_ENVIRONMENT
    from ...agents.agent import is_agent, load_agent
    from ...agents.evaluation import check_extent, evaluate
    from ...agents.gym.games import Game, find_environment
    from ...agents.policy import load_policy

    if options.budget is not None:
        raise InputError("--budget goes with --problems; an environment takes --horizon")
    check_extent(options.horizon, options.lanes, options.seed, options.episodes)
    if options.lanes > MAX_LANES:
        raise InputError(f"lanes must be at most {MAX_LANES:,}, not {options.lanes:,}")
    if options.plugin:
        from ...operators.plugins.discovery import load_plugins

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
    weights = None if agent else load_policy(options.policy).controller
    if agent is None and name != CONTROL_ENVIRONMENT:
        raise InputError(f"the policy {options.policy} steers {CONTROL_ENVIRONMENT}, so it cannot play {name}")

    opponent = load_agent(options.opponent) if options.opponent else None
    game = Game(find_environment(name, arguments), 2 if opponent else 1)
    with closing(game.lanes(options.lanes, opponent=opponent)) as envs:
        policy = agent or (lambda _: envs.call("suggest", weights))
        report = asdict(evaluate(policy, envs, horizon=options.horizon, seed=options.seed, episodes=options.episodes))
    return json.dumps(_finite(report)) if options.json else _as_table(report)


def _finite(report: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity, so they become text."""
    return {name: str(v) if isinstance(v, float) and not math.isfinite(v) else v for name, v in report.items()}


def _as_table(report: dict[str, Any]) -> str:
    shown = {name: "none" if v is None else f"{v:.6g}" if isinstance(v, float) else v for name, v in report.items()}
    return "\n".join(f"{name.replace('_', ' '):<13}{value}" for name, value in shown.items())
