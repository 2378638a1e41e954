"""A user's designer: any function from a dict of features to a pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from ...operators.pipeline.text import DEFAULT_SAMPLE, Pipeline
from ...operators.plugins.faults import blame, name_of, raised
from ...problems.errors import InputError

DesignFunction = Callable[[dict[str, float]], "str | Pipeline"]


def with_default_sample(pipeline: str | Pipeline) -> Pipeline:
    """A design follows the first sample, so it has that one, whichever it names."""
    return replace(Pipeline.parse(pipeline), sample=DEFAULT_SAMPLE)


def ask_designer(function: DesignFunction, features: Mapping[str, float]) -> Pipeline:
    """Any fault is an `InputError` that names the function and the line."""
    label = f"designer {name_of(function)!r}"
    try:
        answer: Any = function(dict(features))
    except Exception as error:
        near = get_close_matches(str(error)[1:-1], features, 1, 0.5) if isinstance(error, KeyError) else []
        advice = "".join(f"; did you mean the feature {name!r}?" for name in near)
        raise InputError(blame(label, function, raised(error) + advice, error)) from error
    if not isinstance(answer, str | Pipeline):
        cause = f"must return a pipeline, its text or a preset's name, not {answer!r:.60}"
        raise InputError(blame(label, function, cause))
    try:
        return with_default_sample(answer)
    except InputError as error:
        raise InputError(blame(label, function, f"returned {answer!r:.80}: {error}")) from None
