"""CSV as a file format. A file is one row group, whose length only reading it can tell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa

from streamgda.data.columns import ColumnKey, Types, by_name, no_such_column
from streamgda.data.filters import Filter
from streamgda.data.metadata import index_columns
from streamgda.data.roles import Roles
from streamgda.data.types import CsvOptions, Filters
from streamgda.errors import InputError
from streamgda.sources.csv import faults, kinds
from streamgda.sources.csv.census import Column, Spelling, Table, type_columns
from streamgda.sources.csv.database import COMPRESSIONS
from streamgda.sources.csv.layout import Layout, read_head
from streamgda.sources.csv.options import Options
from streamgda.sources.csv.reader import CsvReader, Field
from streamgda.sources.files.fingerprints import TAIL_BYTES, identify
from streamgda.sources.files.format import (
    Columns,
    File,
    FileFormat,
    FileInfo,
    GroupReader,
    Partition,
    Uses,
)
from streamgda.storage.paths import Location, opened

_UNTYPED = Columns({}, {}, {}, frozenset())
_LARGE_BYTES = 1 << 26


def _compressed_or_not(*suffixes: str) -> tuple[str, ...]:
    return tuple(suffix + ending for suffix in suffixes for ending in ("", *COMPRESSIONS))


class Csv(FileFormat):
    name = "CSV"
    suffixes = _compressed_or_not(".csv", ".tsv")
    has_signature = False

    def __init__(self, options: CsvOptions | None, roles: Roles) -> None:
        self._options = Options.of(options)
        self._roles = roles
        self._layouts: dict[Location, Layout] = {}
        self._distinct_layouts: dict[Layout, Layout] = {}  # so that files share one
        self._columns: Mapping[str, Column] = {}

    @classmethod
    def recognises(cls, location: Location) -> bool:
        return location.name.lower().endswith(cls.suffixes)

    # Its columns.

    def inspect(self, file: File, partition: Partition, label: str | None) -> FileInfo:
        location = file.location
        if not file.size:
            raise InputError(f"{location} is empty. Copy it again, or leave it out of the source.")
        layout, rows, row_bytes = read_head(location, self._options)
        lacked = [name for name in self._roles if name not in (*layout.names, *partition)]
        if (
            lacked
            and rows != 0
            and (error := faults.doubtful_header(location, layout.names, lacked[0]))
        ):
            raise error
        self._layouts[location] = self._distinct_layouts.setdefault(layout, layout)
        with opened(location, self.name) as stream:
            tail = stream.read_at(TAIL_BYTES, max(file.size - TAIL_BYTES, 0))
            identity = identify(
                file, stream, tail=tail, footer=tail, partition=partition, rows=rows
            )
        return FileInfo(
            file,
            identity,
            partition,
            _UNTYPED,
            group_rows=(file.size // row_bytes + 1 if rows is None else rows,),
            gaps=(),
            has_ranges=False,
            is_counted=rows is not None,
        )

    def _table(self, info: FileInfo) -> Table:
        return Table(info.file.location, self._layouts[info.file.location])

    def settle(self, files: Sequence[FileInfo]) -> Sequence[FileInfo]:
        holders = {layout: location for location, layout in map(self._table, reversed(files))}
        for layout, location in holders.items():
            by_name(layout.names, layout.names, str(location))  # It refuses a repeated name.
        names = dict.fromkeys(name for layout in holders for name in layout.names)
        if unknown := [name for name in self._options.types if name not in names]:
            raise no_such_column(unknown[0], names, "The CSV option types is wrong: the source")
        filled = [self._table(info) for info in files if any(info.group_rows)]
        self._columns = type_columns(names, filled, self._options)

        @cache
        def columns_of(layout: Layout) -> Columns:
            types: Types = {name: self._columns[name].type for name in layout.names}
            return replace(_UNTYPED, types=types, index=index_columns(layout.names, None))

        return [replace(info, columns=columns_of(self._table(info).layout)) for info in files]

    def exact_type(self, column: str, kind: pa.DataType, files: Sequence[FileInfo]) -> pa.DataType:
        if column not in self._columns or column == self._roles.weights:
            return kind
        return self._columns[column].exact.type

    def filter(
        self, filters: Filters | None, types: Types, spelt: Mapping[str, pa.DataType]
    ) -> Filter | None:
        """Numbers are compared as floats, since a later row of integers may hold 1.5."""
        exact = dict[ColumnKey, pa.DataType](types)
        preferred = dict(spelt)
        for name, column in self._columns.items():
            exact[name] = column.exact.type
            is_text_label = name == self._roles.label and not column.is_all_numbers
            if column.as_feature.type != column.exact.type and not is_text_label:
                preferred[name] = column.as_feature.type
        test = Filter.of(filters, exact, preferred)
        for name in self._columns.keys() & (test.schema.names if test else ()):
            if date := self._columns[name].examples.get(Spelling.LOCAL_DATE):
                raise faults.doubtful_dates(name, date, self._options)
        return test

    # Its rows.

    def _fields(self, uses: Uses) -> Iterator[Field]:
        """Each column first as the job computes on it, and then as it is kept or tested."""
        for name in uses.columns:
            column = self._columns[name]
            if name in uses.few_valued or name == self._roles.groups:
                yield Field(name, column.exact)
            if name in uses.numbers:
                gap = column.examples.get(Spelling.MISSING) if column.as_feature.is_number else None
                yield Field(name, column.as_feature, name != self._roles.weights, gap)
        for name, wanted in uses.converted:
            column = self._columns[name]
            yield Field(name, column.exact if wanted == column.exact.type else column.as_feature)

    def reader(self, uses: Uses, like: FileInfo, files: Sequence[FileInfo]) -> GroupReader:
        fields: dict[tuple[str, kinds.Kind], Field] = {}
        for field in self._fields(uses):
            fields.setdefault((field.name, field.kind), field)
        layout = self._table(like).layout
        return CsvReader(
            layout, list(fields.values()), self._options, uses.batch_rows, uses.threads
        )

    def counted(self, info: FileInfo) -> FileInfo:
        location, layout = self._table(info)
        return replace(info, group_rows=(layout.count_rows(location),), is_counted=True)

    def fills_all_cores(self, file: File) -> bool:
        return file.size >= _LARGE_BYTES and file.location.suffix not in COMPRESSIONS


class OtherText(Csv):
    """Names that notes have too, so a folder's are read only if it has no CSV by name."""

    suffixes = (*_compressed_or_not(".txt", ".tab", ".psv", ".dat", ".data"), *COMPRESSIONS)
