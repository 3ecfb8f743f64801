"""Rows in memory as named columns, with their label, weights and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.columns import Column, ColumnKey, StoredColumn, title_of, type_of
from streamgda.errors import InputError
from streamgda.kernels.arrays import Indices


class Role(NamedTuple):
    """The values that serve as a batch's label, weights or groups."""

    values: StoredColumn
    title: str  # for messages: the column that they came from, or else the role
    blanks: tuple[object, ...] = ()  # values that stand for none, beside null and NaN


@dataclass(slots=True)
class Batch:
    """`rows` rows of some columns, and where they came from. Its parts share its memory."""

    columns: Mapping[ColumnKey, StoredColumn]
    rows: int
    label: Role | None = None
    weights: Role | None = None
    groups: Role | None = None
    start: int = 0  # the first row, within the columns
    chosen: Indices | None = field(default=None, repr=False)  # if not all rows from the start
    origin: str = "The input"
    offset: int = 0  # the number, within the origin, of the columns' first row
    before: int = 0  # the rows of the source that precede the origin

    def rows_of(self, values: StoredColumn) -> Column:
        """This batch's rows of one of its columns, or of a role's values."""
        if self.chosen is not None:
            values = values[self.start : self.start + int(self.chosen[-1]) + 1]
        elif len(values) != self.rows:
            values = values[self.start : self.start + self.rows]
        if isinstance(values, pa.ChunkedArray):
            values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        if self.chosen is None:
            return values
        if isinstance(values, np.ndarray):
            return values[self.chosen]
        return arrow.decoded(values).take(arrow.wrap(self.chosen))

    def column(self, key: ColumnKey) -> Column:
        return self.rows_of(self.columns[key])

    def labelled(self) -> Role:
        """The label, where a job has asked its source for one."""
        assert self.label is not None
        return self.label

    def arrow_column(self, name: str, kind: pa.DataType) -> pa.Array:
        values = self.column(name)
        try:
            if isinstance(values, np.ndarray):
                values = pa.array(values, from_pandas=values.dtype == object)
            return arrow.cast(values, kind)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise InputError(
                f"{self.origin}: {title_of(name)} can't be held as {kind}, its type elsewhere "
                f"({error}). Give it one type."
            ) from error

    def types(self) -> dict[ColumnKey, pa.DataType]:
        return {key: type_of(values) for key, values in self.columns.items()}

    def row_numbers(self) -> Indices:
        """Each row's number within the origin, from 0."""
        within = np.arange(self.rows) if self.chosen is None else self.chosen
        return within + (self.offset + self.start)

    def source_row_numbers(self) -> Indices:
        """Likewise within the whole source, if that is `numbered`."""
        return self.row_numbers() + self.before

    def fault(self, title: str, row: int, problem: str) -> InputError:
        """The error for one cell, in the column of that title."""
        return InputError(f"{self.origin}: {title}, row {self.row_numbers()[row]}, {problem}")

    def take(self, rows: Indices) -> "Batch":
        """Some rows, at least one, in rising order."""
        if len(rows) == self.rows:
            return self
        chosen = rows if self.chosen is None else self.chosen[rows]
        return replace(self, rows=len(rows), chosen=chosen)

    def head(self, most: int) -> "Batch":
        chosen = None if self.chosen is None else self.chosen[:most]
        return replace(self, rows=min(most, self.rows), chosen=chosen)

    def _stored(self) -> Iterable[StoredColumn]:
        yield from self.columns.values()
        yield from (role.values for role in (self.label, self.weights, self.groups) if role)

    def _seams(self, most: int) -> list[int]:
        """Where large Arrow chunks meet: a part that spans two would have to be copied."""
        stop = self.start + self.rows
        chunked = next((c for c in self._stored() if isinstance(c, pa.ChunkedArray)), None)
        if chunked is None or 16 * len(chunked) <= most * chunked.num_chunks:
            return [self.start, stop]
        ends = accumulate(map(len, chunked.chunks))
        return [self.start, *(end for end in ends if self.start < end < stop), stop]

    def cut(self, most: int) -> list["Batch"]:
        """Even parts of at most `most` rows."""
        parts = []
        for start, stop in pairwise(self._seams(most)):
            count = (stop - start + most - 1) // most
            if 2 < count < 16:  # A power of two divides evenly among threads.
                count = min(1 << (count - 1).bit_length(), stop - start)
            edges = [start + (stop - start) * i // max(count, 1) for i in range(count + 1)]
            parts += [replace(self, start=a, rows=b - a) for a, b in pairwise(edges)]
        return parts
