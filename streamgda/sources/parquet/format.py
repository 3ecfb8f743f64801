"""Parquet as a file format."""

from collections.abc import Sequence

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.filters import Filter
from streamgda.sources.files.format import File, FileFormat, FileInfo, GroupReader, Partition, Uses
from streamgda.sources.files.hive import KeyTypes
from streamgda.sources.parquet import footers, pruning
from streamgda.sources.parquet.int96 import Int96Columns
from streamgda.sources.parquet.reader import ParquetReader
from streamgda.storage.paths import PARQUET, PARQUET_SUFFIXES, Location, format_of

_READER_BYTES = 2_600_000  # what pyarrow holds for each column of a large row group


class Parquet(FileFormat):
    name = PARQUET
    suffixes = PARQUET_SUFFIXES

    def __init__(self) -> None:
        self._footers = footers.FooterReader()
        self._int96 = Int96Columns()

    @classmethod
    def recognises(cls, location: Location) -> bool:
        return location.suffix in ("", *PARQUET_SUFFIXES) or format_of(location) == PARQUET

    def inspect(self, file: File, partition: Partition, label: str | None) -> FileInfo:
        return self._footers.read(file, partition, label)

    def reader(self, uses: Uses, like: FileInfo, files: Sequence[FileInfo]) -> GroupReader:
        columns = uses.columns
        types = like.columns.types
        is_text = [
            n for n in columns if n in uses.few_valued and arrow.value_type(types[n]) == pa.string()
        ]
        old_times = [name for name in columns if name in like.columns.provisional]
        return ParquetReader(
            columns=list(columns),
            as_dictionaries=is_text,
            int96_unit=self._int96.unit_for(old_times, files),
            batch_rows=uses.batch_rows,
        )

    def groups_that_may_pass(self, info: FileInfo, test: Filter, keys: KeyTypes) -> Sequence[int]:
        return pruning.groups_that_may_pass(info, test, keys)

    def exact_type(self, column: str, kind: pa.DataType, files: Sequence[FileInfo]) -> pa.DataType:
        if pa.types.is_timestamp(kind) and self._int96.unit_for([column], files) == "ns":
            return pa.timestamp("ns", kind.tz)
        return kind

    def writes_null_as_text(self, file: File) -> bool:
        return footers.writer_of(file).startswith("DuckDB")

    def reader_bytes(self, group_rows: int) -> int:
        return min(_READER_BYTES, 24 * group_rows)
