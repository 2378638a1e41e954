"""Named pipelines."""

PRESETS = {
    "bfgs": "lhs | start > bfgs > hop",
    "cma": "lhs | start > cma",
    "bipop-cma": "lhs | start > cma > bipop",
    "sep-cma": "lhs | start > sep_cma > ipop",
    "lq-cma": "lhs | start > cma > surrogate > ipop",
    "portfolio": "lhs | start > bfgs > hop | start(wait=30) > cma > surrogate > ipop | start(wait=10) > coordinates",
}
