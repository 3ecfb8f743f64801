"""EM over a source whose gaps are too scattered to summarise: a pass for each iteration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import TypeAlias

import numpy as np
from msgspec import structs

from streamgda.data.batch import Batch
from streamgda.engine.engine import Engine
from streamgda.engine.reduction import Reduction
from streamgda.errors import InputError
from streamgda.features.reader import FeatureReader
from streamgda.jobs.plan import Plan, fitting_sizes
from streamgda.jobs.reading import request_for
from streamgda.kernels.arrays import Mask
from streamgda.kernels.fill_gaps import Guess
from streamgda.stats.categories import within_limit
from streamgda.stats.em.completion import Structure, by_iteration, coverage_of
from streamgda.stats.em.expectation import Expected
from streamgda.stats.gaps.by_pattern import TooScatteredError
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.moments import Shape
from streamgda.stats.rows import Rows
from streamgda.stats.totals import Totals

Choose: TypeAlias = Callable[[Batch], Mask]  # which of its rows to use

_TOLERANCE = 2e-10  # in standard deviations: each further digit costs a pass
_WIDE = 64  # features: beyond, a row's gaps can cost more than sorting the rows by pattern


def _changed() -> InputError:
    return InputError(
        "The gaps are too scattered for one pass, and the source gave other rows the next time. "
        "Write it to Parquet, or read it into a table."
    )


def refuse_unless_repeatable(plan: Plan) -> None:
    """Once the gaps have proved too scattered for one pass."""
    if not plan.source.can.repeat:
        raise TooScatteredError(
            "This source can be read only once: write it to Parquet, and fit that"
        ) from None


@dataclass(frozen=True)
class Expectation(Reduction[Expected]):
    reader: FeatureReader
    known: Totals  # for the classes and the levels
    guess: Guess
    number: int
    choose: Choose | None

    @property
    def task(self) -> str:
        return f"Filling gaps, pass {self.number}"

    @property
    def state_bytes(self) -> int:
        return 3 * self.guess.precisions.nbytes

    def zero(self) -> Expected:
        return Expected.zero(self.guess)

    def add(self, state: Expected, batch: Batch) -> Expected:
        if self.choose:
            chosen = np.flatnonzero(self.choose(batch))
            if not len(chosen):
                return state
            batch = batch.take(chosen)
        rows = Rows(batch, self.reader, "use")
        labels = rows.labels
        classes = self.known.classes
        slots = classes.find(classes.matched(labels.keys, labels.type, "The label"))
        if (slots < 0).any():
            raise _changed()
        if not labels.keys:
            return state
        counted = rows.in_place(rows.features(self.known.one_hot), slots)
        if counted.block.width > _WIDE:
            counted = counted.copied().in_runs().in_place()
        return state.add(counted, self.guess)

    def merge(self, state: Expected, other: Expected) -> Expected:
        return state.merge(other)


def sufficient(
    totals: Totals, structure: Structure, plan: Plan, engine: Engine, choose: Choose | None = None
) -> Totals:
    """Totals that suffice for a structure: these, or what passes make of diagonal ones."""
    if totals.scatter in structure.scatters or not totals.classes:
        return totals
    is_shared = structure.is_shared
    by_column = totals.in_order()
    coverage = coverage_of(by_column)
    tables = within_limit([replace(table, is_one_hot=True) for table in by_column.categories])
    known = replace(by_column, categories=tables, gaps=None)
    scatter = "pooled" if is_shared else "class"
    Shape(scatter, len(known.features), len(known.classes)).check_fits_in_memory()
    gather = plan.gather(known.feature_map, scatter)
    request = request_for(gather.reader, fitting_sizes(engine, gather))
    numbers = count(2)

    def expect(guess: Guess) -> Expected:
        expectation = Expectation(gather.reader, known, guess, next(numbers), choose)
        expected = engine.reduce(expectation, request)
        if not np.allclose(expected.weights, coverage.weights, rtol=1e-9, atol=0):
            raise _changed()
        return expected

    filled, filling = by_iteration(
        known, coverage, lambda _: expect, is_shared=is_shared, tolerance=_TOLERANCE
    )
    assert filling is not None
    return replace(filled, gaps=Spent(structs.replace(filling, passes=1 + filling.iterations)))
