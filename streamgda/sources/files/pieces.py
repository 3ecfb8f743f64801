"""Some row groups of one file, as a part of a split."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamgda.data import arrow, labels
from streamgda.data.batch import Batch
from streamgda.data.columns import ColumnKey, StoredColumn
from streamgda.data.metadata import Blanks
from streamgda.data.roles import Roles
from streamgda.errors import InputError
from streamgda.sources.files.format import File, GroupReader, Partition
from streamgda.sources.records import FileRecord


def _constant(value: object, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    if isinstance(value, str | int):  # as folders have them, and made without importing pandas
        dictionary = labels.to_arrow([value], kind)
    else:
        dictionary = pa.array([value], kind)
    indices = arrow.wrap(np.zeros(rows, np.int32))
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)


@dataclass
class _BatchOfTwins(Batch):
    """With some columns read twice, since a feature's 7.0 can't give back the 007 that is kept."""

    twins: Mapping[tuple[str, pa.DataType], pa.Array] = field(default_factory=dict)

    def arrow_column(self, name: str, kind: pa.DataType) -> pa.Array:
        twin = self.twins.get((name, kind))
        return super().arrow_column(name, kind) if twin is None else self.rows_of(twin)


@dataclass(frozen=True)
class Reading:
    """How the files of one layout give the columns that a pass wants."""

    read_groups: GroupReader
    constants: Mapping[str, pa.DataType]  # columns that a file lacks: its partition's, or null
    casts: Mapping[str, pa.DataType]
    roles: Roles
    blanks: Blanks


@dataclass(frozen=True)
class Piece:
    file: File
    partition: Partition
    groups: range
    rows: int
    is_counted: bool  # or else `rows` is a guess
    offset: int  # the file's rows before these
    before: int  # the source's rows before the file
    reached: FileRecord
    reading: Reading

    def _batch(self, stored: pa.RecordBatch, offset: int) -> Batch:
        columns: dict[ColumnKey, StoredColumn] = {}
        twins = {}
        for name, values in zip(stored.schema.names, stored.columns, strict=True):
            if columns.setdefault(name, values) is not values:
                twins[name, values.type] = values
        for name, kind in self.reading.constants.items():
            columns[name] = _constant(self.partition.get(name), kind, len(stored))
        origin = str(self.file.location)
        batch = _BatchOfTwins(
            columns, len(stored), origin=origin, offset=offset, before=self.before, twins=twins
        )
        for name, kind in self.reading.casts.items():
            columns[name] = batch.arrow_column(name, kind)
        return self.reading.roles.assign(batch, self.reading.blanks)

    def read(self, *, threaded: bool) -> Iterator[Batch]:
        offset = self.offset
        for stored in self.reading.read_groups(self.file, self.reached.file, self.groups, threaded):
            if len(stored):
                yield self._batch(stored, offset)
            offset += len(stored)
        if self.is_counted and offset != self.offset + self.rows:
            raise InputError(
                f"{self.file.location} is damaged: its pages and its footer differ in their rows."
            )
