"""The summary of incomplete rows as a file's arrays, and the checks on reading them."""

import numpy as np

from streamgda import limits
from streamgda.kernels.arrays import Array
from streamgda.kernels.tiles import LARGEST
from streamgda.stats import stored_moments
from streamgda.stats.gaps.base import Gaps
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.by_pattern import ByPattern
from streamgda.stats.gaps.loose import LooseRows
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.moments import Shape
from streamgda.stats.stored_moments import HEAVIEST, LARGEST_SUM, Unread
from streamgda.storage.gda.container import Arrays, require
from streamgda.storage.gda.header import Header, StoredGaps


def to_stored(gaps: Gaps | None) -> tuple[StoredGaps, Arrays]:
    """Its classes must be sorted."""
    if isinstance(gaps, ByColumn):
        names = "counts", "seen", "pivots", "offsets", "squares"
        return "by column", {f"columns.{n}": own for n, own in zip(names, gaps.arrays, strict=True)}
    if not isinstance(gaps, ByPattern):
        return "spent" if gaps else None, {}
    loose = gaps.loose
    arrays: dict[str, Array] = {
        "rows.values": loose.values,
        "rows.classes": loose.classes.astype(np.float64),
        "rows.weights": loose.weights,
    }
    for number, moments in enumerate(gaps.summaries.values()):
        arrays |= stored_moments.to_arrays(moments, np.arange(moments.room), f"pattern.{number}.")
    return list(gaps.summaries), arrays


def _by_column(arrays: Unread, shape: Shape) -> ByColumn:
    require(shape.scatter == "diagonal", "its gaps are kept by column, but its scatter isn't")
    sizes = shape.classes, shape.width
    counts = stored_moments.counts_in(arrays, "columns.counts", shape.classes)
    seen = arrays.floats("columns.seen", sizes, least=0, most=HEAVIEST)
    require(bool((seen <= counts[:, :1] * (1 + 1e-6)).all()), "a column has too many rows")
    return ByColumn(
        class_counts=counts,
        seen=seen,
        pivots=arrays.floats("columns.pivots", sizes, most=2 * LARGEST),
        offsets=arrays.floats("columns.offsets", sizes, most=4 * LARGEST),
        squares=arrays.floats("columns.squares", sizes, least=0, most=LARGEST_SUM),
    )


def _loose(arrays: Unread, shape: Shape, numeric: int) -> LooseRows:
    values = arrays.take("rows.values")
    require(values.dtype == np.float64 and values.shape[1:] == (shape.width,), "rows don't fit")
    require(not (np.abs(values) > LARGEST).any(), "a row has a value out of range")
    is_missing = np.isnan(values)
    lacks_numbers = is_missing.any(axis=1).all() and not is_missing[:, numeric:].any()
    require(bool(lacks_numbers), "a row's gaps aren't in its numbers")
    count = (len(values),)
    classes = arrays.floats("rows.classes", count, least=0, most=shape.classes - 1)
    lightest = limits.SMALLEST_WEIGHT / 2**53
    weights = arrays.floats("rows.weights", count, least=lightest, most=HEAVIEST)
    return LooseRows(values.copy(), classes.astype(np.int32), weights.copy())


def from_stored(header: Header, arrays: Unread, shape: Shape, numeric: int) -> Gaps | None:
    if header.gaps is None:
        return None
    if header.gaps == "by column":
        return _by_column(arrays, shape)
    if header.gaps == "spent":
        return Spent(header.filling) if header.filling else None  # The header's check refuses that.
    require(shape.scatter != "diagonal", "a diagonal scatter has patterns")
    summaries = {}
    for number, pattern in enumerate(header.gaps):
        is_sound = (
            pattern == tuple(sorted(set(pattern))) and 0 <= max(pattern, default=-1) < numeric
        )
        require(is_sound and pattern not in summaries, "a pattern names no features, or is twice")
        summaries[pattern] = stored_moments.from_arrays(arrays, shape, f"pattern.{number}.")
    return ByPattern(shape.scatter, shape.width, summaries, (_loose(arrays, shape, numeric),))
