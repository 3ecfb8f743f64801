"""The old INT96 timestamps of Spark, Hive and Impala.

They can hold nanoseconds and any year, but Arrow has no one type for both: read as nanoseconds,
9999-12-31 wraps round to 1816. So they are read as microseconds, unless that would drop digits.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamgda.data import arrow
from streamgda.errors import InputError
from streamgda.sources.files.format import FileInfo
from streamgda.storage.paths import MAGIC, PARQUET, Location, opened

_LARGEST_MICROSECONDS = np.iinfo(np.int64).max // 1000


class _Needs(NamedTuple):
    """What a column's values need of a type."""

    nanoseconds: bool
    far_years: bool


def _ticks(stream: pa.NativeFile, column: str, unit: str) -> Iterator[NDArray[np.int64]]:
    parquet = pq.ParquetFile(stream, coerce_int96_timestamp_unit=unit, buffer_size=1 << 16)
    for batch in parquet.iter_batches(columns=[column]):
        yield arrow.view(batch[column].drop_null().view(pa.int64()))


def _needs_of(column: str, locations: Iterable[Location]) -> _Needs:
    """No footer tells, so this reads the column."""
    nanoseconds = far_years = False
    for location in locations:
        with opened(location, PARQUET) as stream:
            pairs = zip(_ticks(stream, column, "us"), _ticks(stream, column, "ns"), strict=True)
            for coarse, fine in pairs:
                nanoseconds |= bool((coarse * 1000 != fine).any())  # Both wrap round alike.
                far_years |= bool((np.abs(coarse) > _LARGEST_MICROSECONDS).any())
    return _Needs(nanoseconds, far_years)


def _is_int96(column: str, location: Location) -> bool:
    with opened(location, PARQUET) as stream:
        if stream.read(4) != MAGIC[PARQUET]:  # It is encrypted.
            return False
        leaves = pq.read_metadata(stream).schema
    return any(leaf.path == column and leaf.physical_type == "INT96" for leaf in leaves)


def has_far_years(column: str, locations: Iterable[Location]) -> bool:
    return _needs_of(column, (own for own in locations if _is_int96(column, own))).far_years


class Int96Columns:
    """Finds out once what each column of a source needs."""

    def __init__(self) -> None:
        self._needs: dict[str, _Needs] = {}

    def unit_for(self, columns: Sequence[str], files: Sequence[FileInfo]) -> str:
        """One unit serves all the columns that are read together."""
        for column in set(columns) - self._needs.keys():
            holders = (info.file.location for info in files if column in info.columns.provisional)
            self._needs[column] = _needs_of(column, holders)
        fine = next((column for column in columns if self._needs[column].nanoseconds), None)
        far = next((column for column in columns if self._needs[column].far_years), None)
        if fine and far:
            raise InputError(
                f"The INT96 timestamps of {fine!r} have nanoseconds, and those of {far!r} lie "
                "outside 1677 to 2262: no one type holds both. Round them to microseconds."
            )
        return "ns" if fine else "us"
