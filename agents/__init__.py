"""Policies and learning rules. Importing this package registers the Gymnasium environments."""

import gymnasium

CONTROL_ENVIRONMENT = "optloom/Control-v0"

gymnasium.register(
    CONTROL_ENVIRONMENT,
    entry_point=f"{__name__}.environment:ControlEnv",
    vector_entry_point=f"{__name__}.environment:ControlVectorEnv",
)
gymnasium.register("optloom/Design-v0", entry_point=f"{__name__}.designer.environment:DesignEnv")
