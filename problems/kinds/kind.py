"""`Kind`: all that runs, run folders and reports ask about a kind of problem."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..arrays import Floats
from ..lines import Line
from ..measures import Trace, area, reward
from ..probes import StoredPoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Solution = dict[str, Any]  # as JSON holds it


class AnyProblem(Protocol):
    """What a problem of any kind has. `identity` is unique in a run; `optimum` is the lowest cost that is known."""

    @property
    def name(self) -> str: ...
    @property
    def identity(self) -> str: ...
    @property
    def family(self) -> str: ...
    @property
    def dim(self) -> int: ...
    @property
    def budget(self) -> int | None: ...
    @property
    def optimum(self) -> float | None: ...


class MapFigure(NamedTuple):
    """A panel for each problem and run. `draw` gets the map and the best solution, if there is one."""

    title: str
    caption: str  # may name {problems} and {runs}, the most that are drawn
    draw: Callable[["Axes", Floats, Solution | None], None]


class TradeOffFigure(NamedTuple):
    """A panel for each problem. `draw` gets the trade-offs of each run in turn, and that run's line style."""

    title: str
    caption: str
    axis_labels: tuple[str, str]
    draw: Callable[["Axes", Floats, dict[str, Any]], None]


class Kind(ABC):
    """The defaults suit problems whose solutions are built whole. Their error is the gap to a best known cost."""

    name: str  # as run folders store it
    plural: str

    # Reading
    file_formats: tuple[str, ...] = ()
    options: tuple[str, ...] = ("pipeline", "policy")  # those of `run`'s that apply only to some kinds
    policy_alone: tuple[str, int] | None = None  # the pipeline and the budget of `optloom evaluate`
    rechecks = False  # whether `change` notices an edited problem, so that its file may be mended during a run

    # Measures
    targets: Floats = np.logspace(2, -3, 51)
    tabled_targets: tuple[int, ...] = (10, 20, 30, 50)  # places among them, for tables of running times
    beatable = True  # whether a cost may fall below the problem's `optimum`
    ranked_by = "gap"  # in tables of sizes and families
    charted_by_size = False  # Instances seldom share a size.

    # What is stored and shown. The names are those of columns, or of the arrays of `Results`.
    facts: tuple[str, ...] = ()  # numbers that tables give of a solution; each is a column in SQL
    measures: tuple[str, ...] = ("gap",)  # beside reward, score and best cost
    flags: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ("solutions",)  # in the run folder
    summary: tuple[str, ...] = ("steps", "seconds", "facts", "mean cost", "best known", "gap")
    shows_empty_means = False
    standings: tuple[str, ...] = ("gap", "seconds")  # before the score
    figure: MapFigure | TradeOffFigure | None = None

    # Labels
    size = "size"  # what `dim` counts
    size_group = "size"
    steps = "constructions"  # what the budget counts
    step_scale = ""  # names `step_unit` on axes
    error = "gap"
    error_axis = "gap in %"
    target_text = "a gap of {:g}%"
    optimum = "best known"
    result = "solution"
    content = "the data or rules"  # what `digest` covers
    parts = "Pipelines"
    full_score = "by the first construction"
    drawn_from = "solution; gaps below 0.001% are drawn as that"
    about_errors = (
        "The <b>gap</b> is the percent by which the best cost exceeds the best known one; below 0 it beats it. "
        "Gap and\n<b>seconds</b> are means over the episodes. There are 51 target gaps, from 100% to 0.001%."
    )
    about_unknown_optima = "No best known cost is given for {:,} of the problems. Their gaps are"

    @property
    def size_head(self) -> str:
        return self.size

    def sizes_text(self, sizes: str) -> str:
        return f"{sizes} {self.size}"

    @abstractmethod
    def owns(self, item: object) -> bool:
        """Whether it is a problem of this kind."""

    def is_companion(self, path: Path) -> bool:
        """Whether the file lies beside a problem's, and holds none itself."""
        return False

    def read(self, path: Path, head: Sequence[Line], rounding: str | None) -> AnyProblem | None:
        """The problem in a data file; None unless its first lines show one of `file_formats`."""
        return None

    def digest(self, problem: Any) -> str:
        """Of the content, by which resumed and compared runs know the problem."""
        return str(problem.digest())

    def seed_key(self, problem: Any) -> str:
        """The content seeds the episodes, so that a file gives the same result under any name."""
        return str(problem.digest())

    def change(self, problem: Any, stored: StoredPoint) -> str:
        """How the problem has changed since an episode stored a point of it; empty if it has not."""
        return ""

    def error_unit(self, optimum: float, spread: float = 1.0) -> float:
        """The difference of costs that is an error of 1. `spread` is 1% of the costs' range, if no optimum is known."""
        return (abs(optimum) or 1.0) / 100

    def step_unit(self, dim: int) -> int:
        """The steps that count as one in scores and on axes. A construction already grows with its problem."""
        return 1

    def hits(self, trace: Trace, optimum: float) -> Floats:
        return trace.hits(optimum, self.targets * self.error_unit(optimum))

    def score(self, trace: Trace, optimum: float | None, dim: int, budget: int) -> float | None:
        return None if optimum is None else area(self.hits(trace, optimum), self.step_unit(dim), budget)

    def reward(self, start: float, best: float, optimum: float | None, sample_median: float) -> float:
        """With no best known cost, the share of the first cost that was saved."""
        bound = start - abs(start) if optimum is None else optimum
        return reward(start, best, bound, sample_median) if np.isfinite(best) else 0.0

    def ranked(self, errors: Floats) -> Floats:
        """Errors as runs are ranked by them. Rounding lets equal costs tie, in whatever order they were summed."""
        return errors.round(9)

    def charted(self, errors: Floats) -> tuple[str, Floats]:
        """Errors as TensorBoard names and shows them."""
        return "gap_percent", errors

    def caveats(self, settings: Sequence[dict[str, Any]]) -> list[str]:
        """What a reader must know of a comparison of runs that have these settings."""
        return []

    def facts_of(self, solution: Solution) -> Sequence[float]:
        return [solution[name] for name in self.facts]

    def trade_offs(self, solution: Solution) -> Sequence[tuple[float, float]]:
        """Of a solution that holds several alternatives, two measures of each."""
        return ()

    def map_of(self, problem: Any) -> Floats | None:
        """The points (places, 2) on which the problem's solutions are drawn."""
        return None

    def solution_file(self, stem: str, number: int = 1) -> str:
        """The name of the file for each of `solution_texts`, from 1."""
        return f"{stem}.json"

    def solution_texts(self, solution: Solution) -> list[str]:
        return [as_json(solution)]


def as_json(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))
