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
_BFGS, _MULTI_START = "start > bfgs > hop", "start(draws=4) > bfgs(patience=10) > hop(fresh=1)"
_AXES = "start > coordinates"
_CMA = "start(radius=0.3) > cma(learning=2) > surrogate > ipop"
_CMA_PULLED = "start(radius=0.3) > cma(learning=1.5) > surrogate(tolerance=0.8) > ipop(radius=0.1, pull=0.9)"
_CMA_COOLED = "start(radius=0.3) > cma(growth=-0.15) > surrogate(tolerance=0.8) > ipop(radius=0.05)"
_CMA_LOCAL = "start(radius=0.04, frame=learned) > cma(learning=2) > surrogate > ipop"
_CMA_LARGE = "start(size=16, per_dim=2) > cma(growth=-0.04) > surrogate(tolerance=0.8) > ipop(radius=0.1)"
_CMA_HUGE = "start(size=50, per_dim=8) > cma > ipop"
_BIPOP = "start > cma > bipop"
_SRTDE = PRESETS["lsrtde"].replace("lhs | start(", "start(source=random, ")
_SHADE = PRESETS["jso"].replace("lhs | start(per_dim=14)", "start(per_dim=6)")
_QUADRATICS, _EXCHANGES = "start > trust_region > hop", "start > exchange > hop"


def _shared(island: str, share: float) -> str:
    return island.replace("start(", f"start(share={share}, ").replace("start >", f"start(share={share}) >")


MIXES = (
    *(_BFGS, _MULTI_START, _AXES, _CMA, _CMA_PULLED, _CMA_COOLED, _CMA_LOCAL, _CMA_LARGE, _CMA_HUGE, _BIPOP),
    *(_SRTDE, _SHADE, _QUADRATICS, "start(radius=0.1) > trust_region > hop", "start > gp", "start > gp(optimism=3.5)"),
    f"{_BFGS} | {_CMA}",
    f"{_BFGS} | {_shared(_CMA, 10)}",
    f"{_BFGS} | {_shared(_CMA, 3)} | {_shared(_AXES, 0.3)}",
    f"{_shared(_AXES, 3)} | {_BFGS}",
    f"{_AXES} | {_CMA}",
    f"{_MULTI_START} | {_CMA}",
    f"{_shared(_MULTI_START, 0.3)} | {_CMA_LARGE}",
    f"{_shared(_BFGS, 0.1)} | {_shared(_SRTDE, 3)}",
    f"start(share=3) > gp | {_CMA}",
    f"{_QUADRATICS} | {_CMA}",
    f"{_shared(_QUADRATICS, 10)} | {_BFGS}",
    f"{_EXCHANGES} | {_CMA} | {_shared(_AXES, 0.3)}",
)
