"""Which role may follow which in an island."""

END = "end"
MAX_ISLANDS = 4  # open at once
MAX_LANES = 16  # islands in all the stages of a pipeline
MAX_MENU = 5
MAX_CHAIN = 9

ROLES = {
    "sample": "draws the first sample",
    "start": "places an island and gives it members",
    "adapt": "sets each member's scale and crossover rate",
    "mutate": "makes one mutant per member from differences",
    "cross": "mixes each mutant with a parent",
    "recombine": "makes children from pairs of members",
    "perturb": "changes children at random",
    "move": "proposes one point per member",
    "strategy": "samples a distribution and learns from the costs",
    "screen": "evaluates some of a strategy's points and predicts the rest",
    "search": "runs a search that asks for its own evaluations",
    "repair": "brings proposals back into the box",
    "select": "decides who survives",
    "share": "takes points from another island",
    "reduce": "shrinks the population",
    "restart": "decides when and where the island starts again",
}

_FOLLOWERS: dict[str | None, set[str]] = {
    None: {"start"},
    "start": {"adapt", "mutate", "recombine", "move", "strategy", "search"},
    "adapt": {"mutate"},
    "mutate": {"cross"},
    "cross": {"repair"},
    "recombine": {"perturb"},
    "perturb": {"repair"},
    "move": {"repair"},
    "strategy": {"screen", "restart", END},
    "screen": {"restart", END},
    "search": {"restart", END},
    "repair": {"select"},
    "select": {"share", "reduce", "restart", END},
    "share": {"reduce", "restart", END},
    "reduce": {"restart", END},
    "restart": {END},
}

MENU_ROLES = {"mutate", "cross", "recombine", "perturb", "move", "repair"}
# The engine evaluates the trials after these, unless a screen follows.
PROPOSING_ROLES = {"strategy", "repair"}
# These say what kind of search an island is.
LEADING_ROLES = {"mutate", "recombine", "move", "strategy", "screen", "search"}
# These start from one point, not from a population.
POINT_ROLES = {"strategy", "search"}


def next_roles(previous: str | None, islands: int) -> set[str]:
    """The roles that may follow `previous` (None begins an island) in a pipeline of so many islands."""
    return _FOLLOWERS[previous] - ({"share"} if islands < 2 else set())
