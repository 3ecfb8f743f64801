"""Files of one format as a source."""

import sys
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.columns import Types, names_in
from streamgda.sources.files.copies import find_copies
from streamgda.sources.files.format import FileInfo, Uses
from streamgda.sources.files.pieces import Piece, Reading
from streamgda.sources.files.schemas import JointSchema, layout_of
from streamgda.sources.records import FileRecord
from streamgda.sources.source import Request, Source, Split, grouped
from streamgda.storage.identity import FileIdentity
from streamgda.threads import ordered_map


class Entry(NamedTuple):
    info: FileInfo
    groups: Sequence[int]  # the row groups to read, rising


def _runs(groups: Sequence[int], offsets: Sequence[int], rows: int) -> Iterator[range]:
    """Consecutive row groups, each run ending once it has `rows`."""
    start = None
    for group, following in zip(groups, [*groups[1:], None], strict=False):
        start = group if start is None else start
        if following != group + 1 or offsets[group + 1] - offsets[start] >= rows:
            yield range(start, group + 1)
            start = None


@dataclass(frozen=True, kw_only=True, eq=False)
class FileSource(Source):
    entries: tuple[Entry, ...]
    schema: JointSchema

    @cached_property
    def _is_counted(self) -> bool:
        return all(info.is_counted for info, groups in self.entries if groups)

    @property
    def rows(self) -> int | None:
        if not self._is_counted:
            return None
        return sum(info.group_rows[group] for info, groups in self.entries for group in groups)

    @cached_property
    def largest_part(self) -> int:
        if not self._is_counted:
            return sys.maxsize
        return max(max(info.group_rows, default=0) for info, _ in self.entries)

    @property
    def one_reader_fills_all_cores(self) -> bool:
        unread = (info.file for info, groups in self.entries if groups)
        return any(map(self.schema.format.fills_all_cores, unread))

    def numbered(self, threads: int) -> Self:
        def counted(entry: Entry) -> Entry:
            info = entry.info
            return (
                entry if info.is_counted else entry._replace(info=self.schema.format.counted(info))
            )

        # No row follows the last file's.
        return replace(
            self, entries=(*ordered_map(counted, self.entries[:-1], threads), *self.entries[-1:])
        )

    def reader_bytes(self, request: Request) -> int:
        columns = len(self._columns_to_read(request))
        return columns * self.schema.format.reader_bytes(self.largest_part)

    def type_of(self, column: str) -> pa.DataType:
        return self.schema.type_of(column)

    def check_columns(self, rule: Callable[[Types, str], object]) -> None:
        self.schema.check(rule)

    def known_gap(self, columns: Collection[str]) -> tuple[str, str] | None:
        for info, groups in self.entries:
            for group, column in info.gaps:
                if column in columns and group in groups:
                    return str(info.file.location), column
        return None

    def files(self) -> Sequence[FileIdentity]:
        return [info.identity for info, _ in self.entries]

    def _record(self, info: FileInfo, groups_read: int) -> FileRecord:
        return FileRecord(info.identity, self.region, len(info.group_rows), groups_read)

    def records(self) -> list[FileRecord]:
        return [self._record(info, len(info.group_rows)) for info, groups in self.entries if groups]

    def without_copies(self, copies: str, counted: Collection[str] = ()) -> Self:
        files = [(info.file.location, info.identity) for info, _ in self.entries]
        skipped = find_copies(files, copies, counted)
        reasons = {files[number][0].name: reason for number, reason in skipped.items()}
        entries = tuple(entry for number, entry in enumerate(self.entries) if number not in skipped)
        return replace(self, entries=entries, passed_over={**self.passed_over, **reasons})

    def after(self, groups_read: Mapping[str, int]) -> Self:
        def rest_of(entry: Entry) -> Entry:
            first = groups_read.get(entry.info.identity.location, 0)
            return Entry(entry.info, [group for group in entry.groups if group >= first])

        return replace(self, entries=tuple(map(rest_of, self.entries)))

    def _uses(self, stored: Sequence[str], request: Request) -> Uses:
        numbers = {*names_in(request.columns), *filter(None, [self.roles.weights])}
        kept = [(name, self.type_of(name)) for name in request.kept]
        tested = [(field.name, field.type) for field in self.filter.schema] if self.filter else []
        return Uses(
            columns=stored,
            numbers=numbers.difference(request.few_valued),
            few_valued={*request.few_valued, *filter(None, [self.roles.label])},
            converted=[(name, kind) for name, kind in (*kept, *tested) if name in stored],
            batch_rows=request.sizes.batch,
            threads=request.threads,
        )

    def _reading(self, like: FileInfo, request: Request) -> Reading:
        wanted = self._columns_to_read(request)
        stored = like.columns.types
        given = self.schema.types_in(like)
        read = [name for name in wanted if name in stored]
        casts = {name: given[name] for name in read if given[name] != stored[name]}
        casts |= {name: self.type_of(name) for name in read if name in like.columns.provisional}
        return Reading(
            read_groups=self.schema.format.reader(
                self._uses(read, request), like, self.schema.files
            ),
            constants={
                name: arrow.value_type(given[name]) for name in wanted if name not in stored
            },
            casts=casts,
            roles=self.roles,
            blanks=self.schema.blanks,
        )

    def _pieces(self, request: Request) -> Iterator[Piece]:
        readings: dict[Hashable, Reading] = {}
        before = 0
        for info, groups in self.entries:
            layout = layout_of(info)
            if groups and layout not in readings:
                readings[layout] = self._reading(info, request)
            offsets = [0, *accumulate(info.group_rows)]
            for run in _runs(groups, offsets, request.sizes.split):
                is_last = run[-1] == groups[-1]
                yield Piece(
                    file=info.file,
                    partition=info.partition,
                    groups=run,
                    rows=offsets[run.stop] - offsets[run.start],
                    is_counted=info.is_counted,
                    offset=offsets[run.start],
                    before=before,
                    reached=self._record(info, len(info.group_rows) if is_last else run.stop),
                    reading=readings[layout],
                )
            before += offsets[-1]

    def splits(self, request: Request) -> Iterator[Split]:
        groups = grouped(self._pieces(request), request.sizes.split)
        return (Split(group, self.filter) for group in groups)
