"""Streaming a file's columns, with every cell either converted, missing or reported."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from streamgda.errors import InputError
from streamgda.sources.csv import database, kinds
from streamgda.sources.csv.bad_cells import BadCell
from streamgda.sources.csv.kinds import Kind
from streamgda.sources.csv.layout import Layout
from streamgda.sources.csv.options import Options
from streamgda.sources.files.format import File
from streamgda.storage.identity import FileIdentity

_LEAST_THREADED_BYTES = 1 << 22
_THREAD_BYTES = 1 << 25  # for a few of DuckDB's buffers
_COLUMN_BYTES = 1 << 18  # for a few of its vectors, in each thread


class Field(NamedTuple):
    """A column, as one use of it needs it."""

    name: str
    kind: Kind
    is_feature: bool = False
    usual_gap: str | None = None  # such as NA, which is quicker to spot than to fail to convert


def _evened(batches: Iterable[pa.RecordBatch], rows: int, skip: int) -> Iterator[pa.RecordBatch]:
    """Cut by row number, since DuckDB's own cuts follow its threads and buffers."""
    held: list[pa.RecordBatch] = []
    room = rows
    for batch in batches:
        start = min(skip, len(batch))
        skip -= start
        while start < len(batch):
            held.append(batch.slice(start, room))
            start += len(held[-1])
            room -= len(held[-1])
            if not room:
                yield pa.concat_batches(held)
                held = []
                room = rows
    if held:
        yield pa.concat_batches(held)


def _first_fault(fields: Sequence[int]) -> str:
    """SQL for a row's first text tN that gave no value vN and isn't missing, as "N:text"."""
    if not fields:
        return "NULL::VARCHAR"
    has_gap = " OR ".join(f"v{n} IS NULL" for n in fields)  # Most rows need only this test.
    cases = " ".join(
        f"WHEN v{n} IS NULL AND NOT {kinds.matches(f't{n}', kinds.MISSING)} THEN '{n}:' || t{n}"
        for n in fields
    )
    return f"CASE WHEN {has_gap} THEN CASE {cases} END END"


@dataclass(frozen=True)
class CsvReader:
    layout: Layout
    fields: Sequence[Field]
    options: Options
    batch_rows: int
    threads: int

    def _plain_floats(self) -> set[str]:
        """The columns that DuckDB can convert as it scans, which saves a quarter of the time."""
        if not self.options.has_plain_numbers:
            return set()
        others = {f.name for f in self.fields if f.kind != kinds.NUMBER or f.usual_gap}
        return {field.name for field in self.fields} - others

    def _query(self, file: File, floats: Collection[str]) -> str:
        """A column for each field, and then the fault."""
        numbers = {name: number for number, name in enumerate(self.layout.names)}
        columns = []
        checked = []
        for n, field in enumerate(self.fields):
            nulls = [*self.options.nulls, *filter(None, [field.usual_gap])]
            cell = kinds.without(f"c{numbers[field.name]}", nulls)
            if field.name in floats or field.kind.is_text:
                columns.append(f"{cell} AS v{n}")
            else:
                value = kinds.value_of(cell, field.kind, self.options)
                columns.append(f"{cell} AS t{n}, {value} AS v{n}")
                checked.append(n)
        values = [f"v{n}" for n in range(len(self.fields))]
        cells = self.layout.cells(file.location, floats)
        rows = f"SELECT {', '.join(columns) or 'NULL'} FROM {cells}"
        return f"SELECT {', '.join([*values, _first_fault(checked)])} FROM ({rows})"

    def _refuse_faults(self, file: File, faults: pa.Array, offset: int) -> None:
        if faults.null_count == len(faults):
            return
        row, fault = next((row, text) for row, text in enumerate(faults.to_pylist()) if text)
        number, _, text = fault.partition(":")
        field = self.fields[int(number)]
        cell = BadCell(field.name, offset + row, text)
        raise cell.error(file.location, field.kind, self.options, is_feature=field.is_feature)

    def _memory_limit(self, file: File, threads: int) -> int | None:
        """Without one, threads that run ahead keep more of a long file's buffers as it goes on."""
        has_own_buffers = {"buffer_size", "max_line_size", "encoding"} & self.options.dialect.keys()
        can_let_go = file.location.is_local and file.location.suffix not in database.COMPRESSIONS
        if threads == 1 or has_own_buffers or not can_let_go:
            return None
        return threads * (_THREAD_BYTES + _COLUMN_BYTES * len(self.layout.names))

    def _batches(
        self, file: File, threads: int, floats: Collection[str], start: int = 0
    ) -> Iterator[pa.RecordBatch]:
        query = self._query(file, floats)
        with database.querying(file.location, threads) as connection:
            if limit := self._memory_limit(file, threads):
                connection.execute(f"SET memory_limit = '{limit}B'")
            with closing(connection.sql(query).to_arrow_reader(self.batch_rows)) as stream:
                yield from _evened(stream, self.batch_rows, skip=self.layout.rows_to_drop + start)

    def _quickest_batches(self, file: File, threads: int) -> Iterator[pa.RecordBatch]:
        """If DuckDB fails at a cell, the rest is read as text: it may be a gap, or need naming."""
        done = 0
        if floats := self._plain_floats():
            with suppress(InputError):
                for batch in self._batches(file, threads, floats):
                    yield batch
                    done += len(batch)
                return
        yield from self._batches(file, threads, floats=(), start=done)

    def __call__(
        self, file: File, identity: FileIdentity, groups: range, threaded: bool
    ) -> Iterator[pa.RecordBatch]:
        file.require_unchanged()
        names = [field.name for field in self.fields]
        threads = self.threads if threaded and file.size >= _LEAST_THREADED_BYTES else 1
        offset = 0
        for batch in self._quickest_batches(file, threads):
            self._refuse_faults(file, batch.column(len(names)), offset)
            yield batch.remove_column(len(names)).rename_columns(names)
            offset += len(batch)
        file.require_unchanged()
