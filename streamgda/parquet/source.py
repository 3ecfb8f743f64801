"""Parquet files as a source."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamgda.errors import InputError, no_such_column
from streamgda.formats import arrow
from streamgda.formats.features import Types
from streamgda.formats.filters import Filter
from streamgda.formats.numbers import is_feature
from streamgda.formats.source import Sizes, Source, Split, grouped
from streamgda.parquet import discover
from streamgda.parquet.discover import File, Root
from streamgda.parquet.footers import Columns, Footer, FooterReader
from streamgda.parquet.hive import Partitioning, keys_in
from streamgda.parquet.pieces import Piece, Selection
from streamgda.parquet.tables import refuse_table_formats
from streamgda.storage.paths import PARQUET, Place, reading
from streamgda.threads import ordered_map

_READER_BYTES = 2_600_000  # what pyarrow holds for each column of a large row group
_REMOTE_THREADS = 16


def _merged(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """If the files disagree, a type that makes the column a feature, so that it is checked."""
    if first == second:
        return first
    common = arrow.common_type(arrow.value_type(first), arrow.value_type(second))
    return common or (first if is_feature(first) else second)


class ParquetSource(Source):
    """Every footer is read on opening, except in partitions that the filters rule out.

    With `label`, the footers are searched for nulls in labelled rows.
    """

    def __init__(
        self,
        places: Sequence[Place],
        filters: Any,
        label: str | None = None,
        partitioning: Partitioning | None = None,
    ) -> None:
        self.roots = [Root.of(place) for place in places]
        self._files = files = discover.list_files(self.roots).files
        if partitioning is None:
            refuse_table_formats(file.place for file in files)
        self._folders = partitioning or Partitioning.of_paths([file.place.path for file in files])
        key_types = self._folders.filter_types()
        if by_folder := None if filters is None else Filter.on_part(filters, key_types):
            passing = self._folders.passing(by_folder)
            files = [file for file in files if file.place.path in passing] or files[:1]
        self._read_footers(files, label)

        stored = {name for columns in {f.columns for f in self.footers} for name in columns.types}
        types = {n: k if n in stored else key_types[n] for n, k in self.types.items()}
        tested = [field for field in by_folder.schema if field.name in types] if by_folder else []
        if any(arrow.value_type(types[field.name]) != field.type for field in tested):
            self._read_footers(self._files, label)  # The files hold a key too, as another type.
        # A folder above the whole source is no reason to leave out a file's own column.
        above = stored.intersection(key for root in self.roots for key in keys_in(root.place.path))
        incidental = {key for key in above if len(self._folders.distinct(key)) == 1}
        self.reserved = {n: why for n, why in self.reserved.items() if n not in incidental}

        self.filter = Filter.of(filters, types)
        for name in self._with_filter_columns([]):
            self.type_of(name)
        self.largest_part = max(max(footer.group_rows, default=0) for footer in self.footers)
        self.groups = [self._matching_groups(footer) for footer in self.footers]

    def _read_footers(self, files: Sequence[File], label: str | None) -> None:
        threads = 1 if all(file.place.is_local for file in files) else _REMOTE_THREADS
        found = ((file, self._folders.values[file.place.path]) for file in files)
        self.footers = list(ordered_map(FooterReader(label), found, threads))
        self._schemas: list[tuple[Types, str]] = []
        self.reserved = reserved = dict.fromkeys(self._folders.types, "partition key")
        self.types = types = dict[str, pa.DataType]()
        seen = set()
        for footer in [footer for footer in self.footers if any(footer.group_rows)] or self.footers:
            if (shape := (footer.columns, tuple(footer.partition))) not in seen:
                seen.add(shape)
                own = {**footer.columns.types, **self._folder_keys(*shape)}
                self._schemas.append((own, str(footer.file.place)))
                reserved.update(footer.columns.index)
                types.update({name: _merged(types.get(name, k), k) for name, k in own.items()})

    def _folder_keys(self, columns: Columns, keys: Sequence[str]) -> dict[str, pa.DataType]:
        return {key: self._folders.types[key] for key in keys if key not in columns.types}

    def _matching_groups(self, footer: Footer) -> Sequence[int]:
        """The row groups that may hold rows that pass the filter."""
        if self.filter is None or not any(footer.group_rows):
            return [i for i, rows in enumerate(footer.group_rows) if rows]
        import pyarrow.dataset as ds  # noqa: PLC0415 (it imports pandas)

        known = [
            pc.field(field.name) == pa.scalar(footer.partition[field.name]).cast(field.type)
            for field in self.filter.schema
            if footer.partition.get(field.name) is not None
            and field.name not in footer.columns.types
        ]
        place = footer.file.place
        with reading(place, PARQUET):
            fragment = ds.ParquetFileFormat().make_fragment(
                place.path, place.filesystem, reduce(operator.and_, known, pc.scalar(True))
            )
            kept = fragment.subset(self.filter.expression, self.filter.schema).row_groups
        return [group.id for group in kept if group.num_rows]

    @property
    def rows(self) -> int:  # type: ignore[override]
        pairs = zip(self.footers, self.groups, strict=True)
        return sum(footer.group_rows[group] for footer, groups in pairs for group in groups)

    def check(self, rule: Callable[[Types, str], object]) -> None:
        for types, place in self._schemas:
            rule(types, place)

    def type_of(self, column: str) -> pa.DataType:
        joint = super().type_of(column)
        for types, place in self._schemas:
            if column not in types:
                raise no_such_column(column, types, place)
            if arrow.common_type(kind := arrow.value_type(types[column]), joint) is None:
                raise InputError(
                    f"{place}: column {column!r} holds {kind} values, but other files have "
                    f"{joint}. Give it one type."
                )
        return joint

    def check_complete(self, columns: Sequence[str], remedy: str) -> None:
        """Refuse nulls that the footers tell of."""
        wanted = set(columns)
        for footer, groups in zip(self.footers, self.groups, strict=True):
            for group, column in footer.nulls:
                if column in wanted and group in groups:
                    place = footer.file.place
                    raise InputError(f"{place}: column {column!r} has missing values. {remedy}")

    def reader_bytes(self, columns: Sequence[str]) -> int:
        return len(columns) * min(_READER_BYTES, 24 * self.largest_part)

    def _pieces(self, columns: Sequence[str], sizes: Sizes) -> Iterator[Piece]:
        @cache
        def selection(own: Columns, keys: tuple[str, ...]) -> Selection:
            stored = [name for name in columns if name in own.types]
            text = [
                name
                for name in self.few_valued.intersection(stored)
                if arrow.value_type(own.types[name]) == pa.string()
            ]
            folder_keys = self._folder_keys(own, [key for key in keys if key in columns])
            return Selection(stored, text, folder_keys, sizes.batch)

        before = 0
        for footer, groups in zip(self.footers, self.groups, strict=True):
            offsets = [0, *accumulate(footer.group_rows)]
            for run in _runs(groups, offsets, sizes.split):
                first, rows = offsets[run.start], offsets[run.stop] - offsets[run.start]
                wanted = selection(footer.columns, tuple(footer.partition))
                yield Piece(
                    footer.file, footer.digest, footer.partition, run, rows, first, before, wanted
                )
            before += offsets[-1]

    def splits(self, columns: Sequence[str], sizes: Sizes) -> Iterator[Split]:
        pieces = self._pieces(self._with_filter_columns(columns), sizes)
        return (Split(group, self.filter) for group in grouped(pieces, sizes.split))


def _runs(groups: Sequence[int], offsets: Sequence[int], rows: int) -> Iterator[range]:
    """Consecutive row groups, each run ending once it has `rows`."""
    start = None
    for group, following in zip(groups, [*groups[1:], None], strict=False):
        start = group if start is None else start
        if following != group + 1 or offsets[group + 1] - offsets[start] >= rows:
            yield range(start, group + 1)
            start = None
