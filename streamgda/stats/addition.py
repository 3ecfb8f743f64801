"""Adding rows, or other totals, to some totals in place. One thread must own them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from streamgda import limits
from streamgda.data.types import Label
from streamgda.features.basis import Functions
from streamgda.kernels.arrays import Indices
from streamgda.kernels.block import Block
from streamgda.stats.categories import Categories, one_hot_of, within_limit
from streamgda.stats.gaps.loose import RowsInPlace
from streamgda.stats.ledger import Ledger
from streamgda.stats.moments import Moments, Shape
from streamgda.stats.rows import Rows
from streamgda.stats.totals import Totals

Result = TypeVar("Result")


def _grown(
    totals: Totals, labels: Sequence[Label], kind: pa.DataType, categories: Iterable[Categories]
) -> tuple[Totals, Indices]:
    """Totals whose moments are ready for more rows, and the slots of those rows' classes.

    They count the categories already. They are the same object if nothing is new.
    """
    totals.refuse_if_spent()
    classes, slots = totals.classes.extended(labels, kind, "The label")
    if classes is totals.classes and not (totals.categories or totals.shares_moments):
        return totals, slots
    pairs = zip(totals.categories, categories, strict=True)
    tables = within_limit([held.plus(new, slots, len(classes)) for held, new in pairs])
    width = totals.numeric + sum(map(len, one_hot_of(tables)))
    room = totals.moments.room
    if len(classes) > room or width > totals.moments.width:
        limits.check_distinct(classes.slots, "The label")
        Shape(totals.scatter, width, len(classes)).check_fits_in_memory()

    grown = totals.laid_out(tables)
    room = grown.moments.room
    if len(classes) > room:
        room = max(len(classes), room + room // 2)
    if grown.shares_moments or room > grown.moments.room:
        grown.moments = grown.moments.with_room(room, in_use=len(totals.classes))
    grown.classes = classes
    grown.shares_moments = False
    return grown, slots


def _all_or_nothing(
    totals: Totals, grown: Totals, slots: Indices, change: Callable[[], Result]
) -> Result:
    """Change the grown totals' moments, and let `totals` become them."""
    if grown is totals:
        return change()
    counts = grown.moments.state.counts
    before = counts[slots]
    try:
        result = change()
        totals.become(grown)
    except BaseException:  # An interrupt may come while the kernel compiles, or as it returns.
        if not np.array_equal(counts[slots], before):
            totals.become(grown)
        raise
    return result


def _add_with_gaps(totals: Totals, rows: RowsInPlace) -> None:
    room = len(totals.classes)
    totals.gaps, complete = totals.gaps_or_empty.plus_rows(rows, room)
    if complete:
        totals.moments.merge(complete, np.arange(room))


def _add_expanded(
    moments: Moments, functions: Functions, rows: Rows, slots: Indices, threads: int
) -> None:
    for part, tile in functions.tiles(rows.features(functions.levels)):
        weights = None if rows.weights is None else rows.weights[part]
        moments.add(Block.of_matrix(tile), rows.labels.codes[part], slots, weights, threads)


def _add_counted(totals: Totals, rows: Rows, threads: int, *, expects_gaps: bool) -> None:
    labels = rows.labels
    grown, slots = _grown(totals, labels.keys, labels.type, rows.categories())
    if basis := totals.feature_map.basis:
        rows.refuse_unwanted_gaps()
        _add_expanded(grown.moments, basis.functions, rows, slots, threads)
        totals.become(grown)
        return
    features = rows.features(grown.one_hot) if totals.categories else rows.block
    if expects_gaps:
        totals.become(grown)
        _add_with_gaps(totals, rows.in_place(features, slots))
        return
    add_complete = partial(grown.moments.add, features, labels.codes, slots, rows.weights, threads)
    skipped = _all_or_nothing(totals, grown, slots, add_complete)
    if skipped is None:
        return
    if not rows.allows_gaps:
        raise rows.fault()
    _add_with_gaps(totals, rows.in_place(features, slots).copied(skipped).in_place())


def add_rows(totals: Totals, rows: Rows, threads: int = 1, *, expects_gaps: bool = False) -> None:
    """An unsound value raises, as do too scattered gaps, and leaves the totals spoilt.

    `expects_gaps` spares rows that have many of them the try at adding only complete ones.
    """
    labels = rows.labels
    try:
        if labels.keys:
            _add_counted(totals, rows, threads, expects_gaps=expects_gaps)
    except OverflowError:
        raise rows.fault() from None
    if labels.unlabelled or rows.incomplete or rows.weightless:
        totals.ledger += Ledger(
            unlabelled=labels.unlabelled, weightless=rows.weightless, incomplete=rows.incomplete
        )


def _merge_rows(totals: Totals, other: Totals) -> None:
    other.refuse_if_spent()
    grown, slots = _grown(totals, list(other.classes.slots), other.classes.type, other.categories)
    added = other.laid_out(grown.categories) if grown.categories else other
    if added.gaps:
        gaps = grown.gaps_or_empty.plus(added.gaps, slots, len(grown.classes))
        grown = replace(grown, gaps=gaps)
    _all_or_nothing(totals, grown, slots, partial(grown.moments.merge, added.moments, slots))


def merge(totals: Totals, other: Totals) -> Totals:
    """All of `other` or nothing. It keeps its value, but may be marked as sharing its moments."""
    added = totals.aligned(other.copy() if other is totals else other)
    ledger = totals.ledger + added.ledger
    if not totals.classes and added.feature_map.names:
        totals.become(added.copy())
    elif added.classes:
        _merge_rows(totals, added)
    totals.ledger = ledger
    return totals
