"""`optloom train`: the whole recipe by default; or neuroevolution, routes or trees."""

from typing import Annotated

from tyro.conf import subcommand

from ..training.evolution_options import AgentOptions, ControllerOptions
from ..training.options import RecipeOptions
from ..training.route_options import RouteOptions
from ..training.tree_options import TreeOptions

Options = (
    Annotated[RecipeOptions, subcommand("policy", is_default=True)]
    | Annotated[ControllerOptions, subcommand("controller")]
    | Annotated[AgentOptions, subcommand("agent")]
    | Annotated[RouteOptions, subcommand("routes")]
    | Annotated[TreeOptions, subcommand("trees")]
)


def main(options: Options) -> int:
    if isinstance(options, RouteOptions):
        from ..training import routes

        return routes.main(options)
    if isinstance(options, TreeOptions):
        from ..training import trees

        return trees.main(options)
    if isinstance(options, AgentOptions):
        from ..training import agent as evolving_agent

        return evolving_agent.main(options)
    if isinstance(options, ControllerOptions):
        from ..training import controller as evolving_controller

        return evolving_controller.main(options)
    from ...agents.policy import POLICY_FILE
    from ..training.designer import PORTFOLIO_FILE, train

    train(options)
    for name, what in ((PORTFOLIO_FILE, "The best fixed pipeline"), (POLICY_FILE, "The policy")):
        if (options.out / name).exists():
            print(f"{what} is in {options.out / name}")
    return 0
