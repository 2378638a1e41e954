"""`Results`: a run as arrays, each read from the run's database when first used."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...problems.arrays import Flags, Floats, Ints
from ...problems.errors import InputError
from ...problems.measures import Trace
from .database import StoredRun, read_header
from .schema import DATABASE, FINISHED, INFEASIBLE, MISSING, OK, ProblemRecord, read_trace, reading, sql
from .solutions import SOLUTIONS_FOLDER, unpack_solution
from .summary import summary_text

if TYPE_CHECKING:
    from ...agents.policy import Designer
    from .explanation import Explanation

MARKS = 64


def _column(name: str, absent: Any = np.nan, dtype: Any = float) -> "cached_property[NDArray[Any]]":
    return cached_property(lambda results: results._read_column(name, absent, dtype))


class Results(StoredRun):
    """A run as arrays, indexed (problem, repeat, ...). Each is read from the run folder when it is first used.

    Where an episode is not `finished`, its measures are NaN and its counts are 0.

    Attributes:
        reward: The share of the starting gap that was closed: (start - best) / (start - optimum). If the optimum is
            unknown it is (start - best) / (median - best), with the first sample's median cost. If that sample has no
            feasible point, it is 1 when the search finds one and 0 otherwise. For routes and trees without a best
            known cost, it is the share of the first construction's cost that was saved.
        score: How soon the 51 targets were reached, from 0 to 1. NaN if the optimum is unknown, or the episode is
            `noisy`. For routes and trees D counts as 1, and the targets are gaps from 100% to 0.001%.
        best_cost: Infinite if nothing feasible was found. `best_x` is then the least infeasible point.
        start_cost: The best cost of the first sample, or that of the first construction.
        violation: How far `best_x` breaks the constraints; 0 if it is feasible.
        seconds: The time of the sample, the features and the search, without compilation.
        evaluations, generations: Counts. For routes and trees, the evaluations are constructions.
        pipelines: Texts that `Pipeline.parse` reads.
        causes: Why an episode failed.
        ok: Whether its `status` is 'ok'.
        noisy: Whether its costs are lucky draws, since the problem gives no noise-free cost.
        feature_names: The designer's features, yours, and then the ELA features. Those are computed up to D = 100,
            from the sample in the unit cube.
        problems, settings, versions, label: What was run.
    """

    causes = _column("cause", "", object)
    pipelines = _column("pipeline", "", object)  # texts that `Pipeline.parse` reads
    noisy = _column("noisy", False, bool)  # the costs are lucky draws: the problem gives no noise-free cost
    reward = _column("reward")
    score = _column("score")  # NaN where the optimum is unknown, or the episode is `noisy`
    best_cost = _column("best_cost")  # infinite where nothing feasible was found
    start_cost = _column("start_cost")  # the best of the first sample, or that of the first construction
    violation = _column("violation")  # how far `best_x` breaks the constraints; 0 if it is feasible
    seconds = _column("seconds")
    evaluations = _column("evaluations", 0, np.int64)
    generations = _column("generations", 0, np.int64)

    def __repr__(self) -> str:
        return f"Results({self.label!r}, problems={self.shape[0]}, repeats={self.shape[1]})"

    def summary(self) -> str:
        """The table that closes a rollout."""
        return summary_text(self)

    @cached_property
    def problems(self) -> list[ProblemRecord]:
        query = f"SELECT {', '.join(ProblemRecord._fields)} FROM problems ORDER BY problem"
        return [ProblemRecord(*row) for row in self.rows(query)]

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """'ok', 'infeasible', 'error', 'timeout', 'memory', 'crashed', or 'missing' if it has not run yet."""
        return self._read_column("status", MISSING, object).astype(str)

    @property
    def ok(self) -> Flags:
        return np.asarray(self.status == OK)

    @property
    def finished(self) -> Flags:
        """Whether the episode ran to its end, with or without a feasible result."""
        return np.isin(self.status, (OK, INFEASIBLE))

    @cached_property
    def gap(self) -> Floats:
        """Percent above the best known cost, negative if below it. NaN if none is known, or the kind has no gaps."""
        return self._read_column(sql("gap") if "gap" in self.kind.measures else "NULL")

    @cached_property
    def best_x(self) -> Floats:
        """(problem, repeat, largest dim), padded with NaN."""
        return self._vectors("best_x", max(problem.dim for problem in self.problems))

    @cached_property
    def features(self) -> Floats:
        """(problem, repeat, feature) of the first samples, under `feature_names`; NaN where not computed."""
        return self._vectors("features", len(self.feature_names))

    @cached_property
    def marks(self) -> Ints:
        """(problem, mark): the counts at which `curves` is read, log-spaced from 1 to the budget."""
        budgets = [problem.budget for problem in self.problems]
        return np.asarray(np.rint(np.geomspace(1, budgets, MARKS, axis=1)), dtype=np.int64)

    @cached_property
    def curves(self) -> Floats:
        """(problem, repeat, mark): the best cost so far; infinite before the first feasible, finite one."""
        curves = np.full((*self.shape, MARKS), np.nan)
        for problem, repeat, trace in self.traces():
            curves[problem, repeat] = trace.best_at(self.marks[problem])
        return curves

    @cached_property
    def hits(self) -> Floats:
        """(problem, repeat, 51): the first evaluation within each target; inf for a miss, NaN with no score."""
        hits = np.full((*self.shape, len(self.kind.targets)), np.nan)
        for problem, repeat, trace in self.traces():
            if (optimum := self.problems[problem].optimum) is not None and not self.noisy[problem, repeat]:
                hits[problem, repeat] = self.kind.hits(trace, optimum)
        return hits

    @cached_property
    def operator_counts(self) -> dict[str, int]:
        """How often each operator stands in the episodes' pipelines, most used first."""
        counts: Counter[str] = Counter()
        for (names,) in self.rows("SELECT operators FROM episodes"):
            counts.update(names.split())
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def solution(self, problem: int, repeat: int = 0) -> dict[str, Any] | None:
        """What an episode built, such as `routes` and their `cost`, or `trees`. None if it found nothing.

        Trees come with the best first, and `Tree.from_data` reads each. In the run folder, `solutions/NAME.r0.sol` has
        the routes of repeat 0, `NAME.r0.json` its best tree, and `NAME.r0.2.json` the next.
        """
        packed = self._of_solution("solution", problem, repeat)
        with reading(self.folder):
            return unpack_solution(packed) if packed else None

    def trade_offs(self, problem: int, repeat: int = 0) -> Floats:
        """(alternative, 2): two measures of each that an episode kept, such as a tree's bytes and accesses."""
        with reading(self.folder):
            return np.frombuffer(self._of_solution("trade_offs", problem, repeat), "<f8").reshape(-1, 2)

    def maps(self, most: int) -> dict[int, Floats]:
        """The coordinates (places, 2) of the first problems that have any."""
        rows = self.rows("SELECT problem, coordinates FROM maps ORDER BY problem LIMIT ?", most)
        with reading(self.folder):
            return {problem: np.frombuffer(packed, "<f8").reshape(-1, 2) for problem, packed in rows}

    def trace(self, problem: int, repeat: int = 0) -> Trace:
        """Every improvement of one episode; empty if it failed."""
        query = "SELECT trace_evaluations, trace_costs FROM episodes WHERE problem = ? AND repeat = ?"
        found = list(self.rows(query, *self._key(problem, repeat)))
        with reading(self.folder):
            return read_trace(*(found[0] if found else (b"", b"")))

    def explain(self, problem: int, repeat: int = 0) -> "Explanation | None":
        """An episode's designs, and what each island spent and gained.

        None if it failed, if it had no islands, or if its run began before they were recorded.
        """
        from .explanation import Explanation  # It brings Numba, which the arrays do not need.
        from .records import read_designs, read_islands

        query = """SELECT designs, islands, CASE WHEN NOT noisy THEN optimum END FROM episodes JOIN problems
                   USING (problem) WHERE problem = ? AND repeat = ?"""
        with reading(self.folder):
            for designs, islands, optimum in list(self.rows(query, *self._key(problem, repeat))):
                if record := read_islands(islands):
                    made = read_designs(designs, self._designer.tokens if self._designer else ())
                    return Explanation(made, record, self.trace(problem, repeat), optimum, self._designer)
        return None

    @cached_property
    def _designer(self) -> "Designer | None":
        from .records import read_designer

        stored = read_header(self._database).get("designer")
        return read_designer(stored) if stored else None

    def traces(self) -> Iterator[tuple[int, int, Trace]]:
        """(problem, repeat, trace) of each finished episode."""
        query = f"SELECT problem, repeat, trace_evaluations, trace_costs FROM episodes WHERE {FINISHED} ORDER BY 1, 2"
        with reading(self.folder):
            for problem, repeat, evaluations, costs in self.rows(query):
                yield problem, repeat, read_trace(evaluations, costs)

    def _of_solution(self, name: str, problem: int, repeat: int) -> bytes:
        if SOLUTIONS_FOLDER not in self.kind.outputs:
            raise InputError(f"{self.kind.plural} have no solutions; the best {self.kind.result} is in `best_x`")
        query = f"SELECT {name} FROM solutions WHERE problem = ? AND repeat = ?"
        return b"".join(packed for (packed,) in self.rows(query, *self._key(problem, repeat)))

    def _key(self, problem: int, repeat: int) -> tuple[int, int]:
        return range(self.shape[0])[problem], range(self.shape[1])[repeat]

    def _read_column(self, name: str, absent: Any = np.nan, dtype: Any = float) -> NDArray[Any]:
        values = np.full(self.shape, absent, dtype)
        query = f"SELECT problem, repeat, {name} FROM episodes JOIN problems USING (problem)"
        with reading(self.folder):
            for problem, repeat, value in self.rows(query):
                values[problem, repeat] = absent if value is None else value
        return values

    def _vectors(self, name: str, width: int) -> Floats:
        values = np.full((*self.shape, width), np.nan)
        with reading(self.folder):
            for problem, repeat, packed in self.rows(f"SELECT problem, repeat, {name} FROM episodes"):
                vector = np.frombuffer(packed, "<f8")
                values[problem, repeat, : len(vector)] = vector
        return values


RunLike = Results | str | os.PathLike[str]


def load(folder: RunLike) -> Results:
    """The results in a run folder, finished or not.

    A folder that is cut short, damaged, edited by hand or of a newer format is refused. Formats 1 and 2 have no
    checksums, so only a cut or a broken structure shows in them. Loading never runs code, and needs SQLite 3.26.
    """
    if isinstance(folder, Results):
        return folder
    path = Path(folder).expanduser()
    if not (path / DATABASE).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {DATABASE}")
    return Results(path)
