"""The old INT96 timestamps of Spark, Hive and Impala.

They can hold nanoseconds and any year, but Arrow has no one type for both: read as nanoseconds,
9999-12-31 wraps round to 1816. So they are read as microseconds, unless that would drop digits.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamgda.data import arrow
from streamgda.storage.paths import PARQUET, Place, opened

_LARGEST_MICROSECONDS = np.iinfo(np.int64).max // 1000


class Needs(NamedTuple):
    """What a column's values need of a type."""

    nanoseconds: bool
    far_years: bool


def _ticks(stream: pa.NativeFile, column: str, unit: str) -> Iterator[NDArray[np.int64]]:
    parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit=unit, buffer_size=1 << 16)
    for batch in parquet.iter_batches(columns=[column]):
        yield arrow.view(batch[column].drop_null().view(pa.int64()))


def needs_of(column: str, places: Iterable[Place]) -> Needs:
    """No footer tells, so this reads the column."""
    nanoseconds = far_years = False
    for place in places:
        with opened(place, PARQUET) as stream:
            pairs = zip(_ticks(stream, column, "us"), _ticks(stream, column, "ns"), strict=True)
            for coarse, fine in pairs:
                nanoseconds |= bool((coarse * 1000 != fine).any())  # Both wrap round alike.
                far_years |= bool((np.abs(coarse) > _LARGEST_MICROSECONDS).any())
    return Needs(nanoseconds, far_years)
