"""Named pipelines."""

PRESETS = {
    "bfgs": "lhs | start > bfgs > hop",
    "cma": "lhs | start > cma",
    "bipop-cma": "lhs | start > cma > bipop",
    "sep-cma": "lhs | start > sep_cma > ipop",
    "lq-cma": "lhs | start(radius=0.3) > cma(learning=2) > surrogate(effort=20) > ipop",
    "portfolio": (
        "lhs | start > bfgs > hop | start(share=0.3, wait=30) > coordinates"
        " | start(radius=0.3, share=3) > cma(learning=2) > surrogate > ipop"
    ),
    "de": "lhs | start > difference(base=rand) > binomial > resample > greedy > collapse",
    "lshade": (
        "lhs | start(per_dim=14) > success_history > difference > binomial > midpoint > greedy(archive=2.6) > shrink"
        " > collapse"
    ),
    "jso": (
        "lhs | start(per_dim=14) > success_history(rules=jso, slots=5) > difference(elite=0.25, schedule=jso)"
        " > binomial > midpoint > greedy(archive=1) > shrink > collapse"
    ),
    "lsrtde": (
        "lhs | start(per_dim=18) > success_rate > difference(elite=0.7, pressure=3, schedule=success)"
        " > binomial > midpoint > greedy > shrink > collapse"
    ),
    "pso": "lhs | start(size=40) > pso > clip > greedy > collapse",
    "ga": "lhs | start(size=50) > sbx > polynomial > clip > truncation > stagnation",
    "nelder-mead": "lhs | start > nelder_mead > hop",
    "trust-region": "lhs | start(radius=0.1) > trust_region(until=1000000000) > hop",
    "gp": "lhs | start > gp(until=1000000000)",
    "exchange": "lhs | start > exchange > hop",
    "random": "uniform | start(size=50) > scatter > clip > generational",
}

# Training starts from the mixes below and the other presets. `portfolio` is one of its results, and the two others
# would take minutes on a large budget.
UNTRAINED_PRESETS = ("portfolio", "gp", "trust-region")
_MODELS = "start > bfgs > hop | start(radius=0.3, share=3) > cma(learning=2) > surrogate > ipop"
_AXES = "start(share=0.3, wait=10) > coordinates"
_POPULATION = PRESETS["lsrtde"].replace("lhs | start(per_dim=18)", "start(per_dim=6, share=0.3)")
_QUADRATICS, _EXCHANGES = "start(radius=0.1) > trust_region > hop", "start > exchange > hop"
_SURROGATE = _MODELS.partition(" | ")[2]
MIXES = (
    f"{_MODELS} | {_AXES}",
    f"{_MODELS} | {_AXES} | {_POPULATION}",
    f"start(share=10) > gp(until=50) | {_MODELS} | {_AXES}",
    f"start(share=10) > gp(until=120) | {_MODELS}",
    f"start(share=3) > gp | {_SURROGATE}",
    "start > gp",
    "start > gp(explore=0.4)",
    _QUADRATICS,
    f"{_QUADRATICS} | {_MODELS}",
    f"{_QUADRATICS} | {_MODELS} | {_EXCHANGES}",
    f"{_EXCHANGES} | {_SURROGATE} | {_AXES}",
)
