"""`optloom train`: the designer's recipe by default; or neuroevolution, routes or trees."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import subcommand

from ..training.options import AgentOptions, ControllerOptions, DesignerOptions, RouteOptions, TreeOptions

if TYPE_CHECKING:
    from ..training.loop import Trainer

Options = (
    Annotated[DesignerOptions, subcommand("policy", is_default=True)]
    | Annotated[ControllerOptions, subcommand("controller")]
    | Annotated[AgentOptions, subcommand("agent")]
    | Annotated[RouteOptions, subcommand("routes")]
    | Annotated[TreeOptions, subcommand("trees")]
)


def _trainer_for(options: Options) -> Callable[[Any, Any], "Trainer"]:
    """Only that one is imported: an agent needs neither torch nor the engine."""
    if isinstance(options, RouteOptions):
        from ..training.routes import RouteTrainer

        return RouteTrainer
    if isinstance(options, TreeOptions):
        from ..training.trees import TreeTrainer

        return TreeTrainer
    if isinstance(options, AgentOptions):
        from ..training.agent import AgentTrainer

        return AgentTrainer
    if isinstance(options, ControllerOptions):
        from ..training.controller import ControllerTrainer

        return ControllerTrainer.of
    from ..training.designer import DesignerTrainer

    return DesignerTrainer


def main(options: Options) -> int:
    from ..training.loop import train

    trainer, best = train(_trainer_for(options), options)
    return trainer.report(best)
