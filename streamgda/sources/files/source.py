"""Parquet files as a source."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Types
from streamgda.data.filters import Filter
from streamgda.errors import InputError
from streamgda.sources.files import discover
from streamgda.sources.files.discover import EMPTY, File, Root
from streamgda.sources.files.fingerprints import find_copies
from streamgda.sources.files.hive import Partitioning
from streamgda.sources.files.schemas import JointSchema
from streamgda.sources.files.tables import refuse_table_formats
from streamgda.sources.parquet.footers import Footer, FooterReader, is_by_duckdb
from streamgda.sources.parquet.pieces import Piece, Selection
from streamgda.sources.parquet.pruning import Pruner
from streamgda.sources.records import FileRecord
from streamgda.sources.source import Sizes, Source, Split, grouped
from streamgda.storage.identity import keys_in
from streamgda.storage.paths import Place
from streamgda.threads import ordered_map

_READER_BYTES = 2_600_000  # what pyarrow holds for each column of a large row group
_REMOTE_THREADS = 16


class ParquetSource(Source):
    """Every footer is read on opening, except in partitions that the filters rule out.

    With `label`, the footers are searched for nulls in labelled rows. `declared` is the schema of a
    dataset, which then decides the columns and their types.
    """

    def __init__(
        self,
        files: Sequence[File],
        folders: Partitioning,
        filters: Any,
        label: str | None,
        declared: pa.Schema | None = None,
    ) -> None:
        def read(files: Sequence[File]) -> tuple[list[Footer], JointSchema]:
            threads = 1 if all(file.place.is_local for file in files) else _REMOTE_THREADS
            found = ((file, folders.values[file.place.path]) for file in files)
            footers = list(ordered_map(FooterReader(label), found, threads))
            return footers, JointSchema(footers, folders, declared)

        by_folder = Filter.on_part(filters, folders.types, folders.spelt)
        if by_folder is None:
            self.footers, self._schema = read(files)
        else:
            passing = folders.passing(by_folder)
            chosen = [file for file in files if file.place.path in passing]
            self.footers, self._schema = read(chosen or files[:1])
            if self._is_stored_otherwise(by_folder):
                self.footers, self._schema = read(files)
        self.types = self._schema.types
        self.reserved = self._schema.reserved
        self.passed_over = {}

        spelt = {k: t for k, t in folders.spelt.items() if self._is_only_in_folders(k)}
        self.filter = Filter.of(filters, self.types, spelt)
        if self.filter:
            exact = {name: self.type_of(name) for name in self.filter.schema.names}
            if any(kind != arrow.value_type(self.types[name]) for name, kind in exact.items()):
                self.filter = Filter.of(filters, {**self.types, **exact}, spelt)
        self.largest_part = max(max(footer.group_rows, default=0) for footer in self.footers)
        self.groups = list(map(Pruner(self.filter).groups, self.footers))

    @classmethod
    def of_paths(cls, places: Sequence[Place], filters: Any, label: str | None) -> "ParquetSource":
        """Of files, folders and globs, with the keys in their folders' names."""
        roots = [Root.of(place) for place in places]
        files, passed_over = discover.list_files(roots)
        refuse_table_formats(file.place for file in files)
        by_path = {file.place.path: file for file in files}
        folders = Partitioning.of_paths(list(by_path), lambda path: is_by_duckdb(by_path[path]))
        source = cls(files, folders, filters, label)
        rowless = (f.file.place.name for f in source.footers if not any(f.group_rows))
        source.passed_over = {**passed_over, **dict.fromkeys(rowless, "no rows")}
        source.empty_files = [name for name, why in passed_over.items() if why == EMPTY]
        # A folder above the whole source is no reason to leave out a file's own column.
        above = source._schema.stored & {k for root in roots for k in keys_in(root.place.path)}
        incidental = {key for key in above if len(folders.distinct(key)) == 1}
        source.reserved = {n: why for n, why in source.reserved.items() if n not in incidental}
        return source

    def _is_only_in_folders(self, key: str) -> bool:
        return key in self.types and key not in self._schema.stored

    def _is_stored_otherwise(self, by_folder: Filter) -> bool:
        """Whether the files hold a tested key too, as another type than its folders spell."""
        return any(
            arrow.value_type(self._schema.types[field.name]) != field.type
            for field in by_folder.schema
            if field.name in self._schema.stored
        )

    @property
    def rows(self) -> int:  # type: ignore[override]
        pairs = zip(self.footers, self.groups, strict=True)
        return sum(footer.group_rows[group] for footer, groups in pairs for group in groups)

    def check(self, rule: Callable[[Types, str], object]) -> None:
        self._schema.check(rule)

    def type_of(self, column: str) -> pa.DataType:
        return self._schema.type_of(column)

    def check_complete(self, columns: Sequence[str], remedy: str) -> None:
        """Refuse nulls that the footers tell of."""
        wanted = set(columns)
        for footer, groups in zip(self.footers, self.groups, strict=True):
            for group, column in footer.nulls:
                if column in wanted and group in groups:
                    place = footer.file.place
                    raise InputError(f"{place}: column {column!r} has missing values. {remedy}")

    def records(self) -> list[FileRecord] | None:
        return [
            FileRecord(footer.identity, self.region, len(footer.group_rows), len(footer.group_rows))
            for footer, groups in zip(self.footers, self.groups, strict=True)
            if groups
        ]

    def settle_copies(self, copies: str, counted: Collection[str] = ()) -> None:
        files = [(footer.file.place, footer.identity) for footer in self.footers]
        skipped = find_copies(files, copies, counted)
        reasons = {files[number][0].name: reason for number, reason in skipped.items()}
        self.passed_over = {**self.passed_over, **reasons}
        self.footers = [footer for i, footer in enumerate(self.footers) if i not in skipped]
        self.groups = [groups for i, groups in enumerate(self.groups) if i not in skipped]

    def reader_bytes(self, columns: Sequence[str]) -> int:
        return len(columns) * min(_READER_BYTES, 24 * self.largest_part)

    def _pieces(self, columns: Sequence[str], sizes: Sizes) -> Iterator[Piece]:
        selections: dict[Hashable, Selection] = {}
        before = 0
        for number, (footer, groups) in enumerate(zip(self.footers, self.groups, strict=True)):
            offsets = [0, *accumulate(footer.group_rows)]
            layout = footer.columns, tuple(footer.partition)
            if groups and layout not in selections:
                selections[layout] = self._schema.selection(
                    footer, columns, self.few_valued, sizes.batch
                )
            for run in _runs(groups, offsets, sizes.split):
                yield Piece(
                    file=footer.file,
                    number=number,
                    footer_digest=footer.identity.footer,
                    partition=footer.partition,
                    groups=run,
                    rows=offsets[run.stop] - offsets[run.start],
                    offset=offsets[run.start],
                    before=before,
                    selection=selections[layout],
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
