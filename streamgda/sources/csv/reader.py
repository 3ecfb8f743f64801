"""Streaming a file's columns, with every cell either converted, missing or reported."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from streamgda.sources.csv import database, kinds
from streamgda.sources.csv.faults import BadCell
from streamgda.sources.csv.kinds import Kind
from streamgda.sources.csv.layout import Layout
from streamgda.sources.csv.options import Options
from streamgda.sources.files.format import File
from streamgda.storage.identity import FileIdentity

_LEAST_THREADED_BYTES = 1 << 22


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


@dataclass(frozen=True)
class CsvReader:
    layout: Layout
    fields: Sequence[Field]
    options: Options
    batch_rows: int
    threads: int

    def _fault(self) -> str:
        """SQL for a row's first cell that has no value and isn't missing, as "field:text"."""
        typed = [n for n, field in enumerate(self.fields) if not field.kind.is_text]
        if not typed:
            return "NULL::VARCHAR"
        has_gap = " OR ".join(f"v{n} IS NULL" for n in typed)  # Most rows need only this test.
        cases = " ".join(
            f"WHEN v{n} IS NULL AND NOT {kinds.matches(f't{n}', kinds.MISSING)} THEN '{n}:' || t{n}"
            for n in typed
        )
        return f"CASE WHEN {has_gap} THEN CASE {cases} END END"

    def _query(self, file: File) -> str:
        """A column for each field, and then the fault."""
        numbers = {name: number for number, name in enumerate(self.layout.names)}
        converted = []
        for n, field in enumerate(self.fields):
            nulls = [*self.options.nulls, *filter(None, [field.usual_gap])]
            text = kinds.without(f"c{numbers[field.name]}", nulls)
            value = kinds.value_of(text, field.kind, self.options)
            converted.append(f"{text} AS t{n}, {value} AS v{n}")
        values = [f"v{n}" for n in range(len(self.fields))]
        rows = f"SELECT {', '.join(converted) or 'NULL'} FROM {self.layout.cells(file.location)}"
        return f"SELECT {', '.join([*values, self._fault()])} FROM ({rows})"

    def _refuse_faults(self, file: File, faults: pa.Array, offset: int) -> None:
        if faults.null_count == len(faults):
            return
        row, fault = next((row, text) for row, text in enumerate(faults.to_pylist()) if text)
        number, _, text = fault.partition(":")
        field = self.fields[int(number)]
        cell = BadCell(field.name, offset + row, text)
        raise cell.error(file.location, field.kind.noun, self.options, is_feature=field.is_feature)

    def __call__(
        self, file: File, identity: FileIdentity, groups: range, threaded: bool
    ) -> Iterator[pa.RecordBatch]:
        file.require_unchanged()
        names = [field.name for field in self.fields]
        threads = self.threads if threaded and file.size >= _LEAST_THREADED_BYTES else 1
        offset = 0
        with (
            database.querying(file.location, threads) as connection,
            closing(connection.sql(self._query(file)).to_arrow_reader(self.batch_rows)) as stream,
        ):
            for batch in _evened(stream, self.batch_rows, skip=self.layout.rows_above):
                self._refuse_faults(file, batch.columns[-1], offset)
                yield batch.remove_column(len(names)).rename_columns(names)
                offset += len(batch)
        file.require_unchanged()
