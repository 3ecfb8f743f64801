"""A column of times, read as a vector: where each lies in its day, its week and its year."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgda.data import arrow
from streamgda.data.columns import Column
from streamgda.kernels.arrays import Array, Floats

HANDS = ("hour of day", "day of week", "day of year")  # each with its fraction, counted from 0

_DAY = np.timedelta64(1, "D")
_A_MONDAY = np.datetime64("1970-01-05")


def is_clock(kind: pa.DataType) -> bool:
    kind = arrow.value_type(kind)
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind))


def zone_of(kind: pa.DataType) -> str | None:
    return getattr(arrow.value_type(kind), "tz", None)


def _wall_times(column: Column, zone: str | None) -> Array:
    """As a clock in that zone shows them. Without a zone on either side, as they are written."""
    array = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
    array = arrow.decoded(array)
    if pa.types.is_time(array.type):
        array = array.cast(pa.time64("ns")).view(pa.timestamp("ns"))
    elif not pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("ms"))
    if array.type.tz:
        array = pc.local_timestamp(array.cast(pa.timestamp(array.type.unit, zone or array.type.tz)))
    times = arrow.view(array.view(pa.int64())).view(f"M8[{array.type.unit}]")
    valid = arrow.validity(array)
    return times if valid is None else np.where(valid, times, np.datetime64("NaT"))


def hands_of(column: Column, zone: str | None) -> Floats:
    """(rows, 3), with NaN for a missing time."""
    times = _wall_times(column, zone)
    days = times.astype("M8[D]")
    within_day = (times - days) / _DAY
    weekday = (days - _A_MONDAY) / _DAY % 7
    day_of_year = (days - days.astype("M8[Y]")) / _DAY
    return np.column_stack([24 * within_day, weekday + within_day, day_of_year + within_day])


def zone_offsets(zone: str) -> tuple[Floats, Floats]:
    """The seconds since 1970 at which a zone's clocks change, and their offsets: one more."""

    def offsets_at(seconds: Array) -> Array:
        instants = arrow.wrap(seconds).view(pa.timestamp("s", zone))
        return _wall_times(instants, zone).astype(np.int64) - seconds

    days = np.arange("1800", "2200", dtype="M8[D]").astype("M8[s]").astype(np.int64)
    daily = offsets_at(days)
    changes = np.flatnonzero(np.diff(daily))
    before = days[changes]
    after = days[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        has_changed = offsets_at(middle) != daily[changes]
        before = np.where(has_changed, before, middle)
        after = np.where(has_changed, middle, after)
    return after.astype(np.float64), np.append(daily[0], daily[changes + 1]).astype(np.float64)
