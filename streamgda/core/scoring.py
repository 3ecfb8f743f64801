"""Running a form over batches, and over data in memory on threads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamgda.core.categories import Categories
from streamgda.core.forms import Form
from streamgda.core.rows import SMALLEST_SPLIT_VALUES, reading_sizes
from streamgda.data.batch import Batch, Column, as_batch
from streamgda.data.labels import encode
from streamgda.errors import InputError
from streamgda.features.feature_map import Inputs, Reader
from streamgda.kernels.block import Block, address
from streamgda.kernels.moments import Floats
from streamgda.kernels.score import BEST, DISTANCES, LOG_DENSITY
from streamgda.kernels.tiles import OUT_OF_RANGE, TYPES, padded
from streamgda.threads import ordered_map, thread_count

_NO_LEVELS = np.empty((0, 0), np.int32)


def level_table(tables: Sequence[Categories], classes: int) -> Floats:
    """Every level's log-probabilities, after a line of zeros for values that don't count."""
    lines = np.vstack([np.zeros(classes), *(table.log_probabilities().T for table in tables)])
    return np.pad(lines, ((0, 0), (0, padded(classes) - classes)))


class Features:
    """A batch as the scoring kernels take it. Several forms can run on it."""

    __slots__ = ("batch", "block", "levels", "reader")

    def __init__(self, batch: Batch, reader: Reader, tables: Sequence[Categories]) -> None:
        self.batch = batch
        self.reader = reader
        self.block = reader.block(batch)
        self.levels = np.empty((len(tables), batch.rows), np.int32) if tables else _NO_LEVELS
        first = 1
        for lines, table, values in zip(self.levels, tables, reader.categories(batch), strict=True):
            slots = table.levels.slots_of(encode(values), f"Column {table.name!r}")
            lines[:] = np.where(slots < 0, 0, slots + first)
            first += len(table.levels)

    def score(
        self,
        form: Form,
        output: int,
        out: Floats | None = None,
        best: NDArray[np.int64] | None = None,
    ) -> Floats:
        """An output of the form, column by column unless `out` is given."""
        if out is None:
            out = np.empty((self.batch.rows, columns_of(form, output)), order="F")
        if not form.classes:
            return out
        row = form.run(self.block, self.levels, output, out, 0 if best is None else address(best))
        if row == self.batch.rows:
            return out
        grade = self.block.part(row, row + 1).grades()[1]
        if grade == OUT_OF_RANGE or (grade and not form.for_incomplete):
            raise self.reader.fault(self.batch, self.block, row, 'Fill it, or use missing="drop".')
        raise InputError(
            f"{self.batch.origin}: row {self.batch.row_numbers()[row]} lies so far from the "
            "training rows that its distance overflows. Check its units."
        )


def columns_of(form: Form, output: int) -> int:
    return 0 if output == BEST else 1 if output == LOG_DENSITY else form.classes


def _checked(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    if out is None:
        return np.empty(shape, dtype)
    if not isinstance(out, np.ndarray) or out.shape != shape or not out.flags.writeable:
        raise InputError(f"out must be a writable array of shape {shape}.")
    if not np.can_cast(dtype, out.dtype, "same_kind" if dtype.kind == "f" else "safe"):
        raise InputError(f"out holds {out.dtype}, which can't take {dtype} values.")
    return out


def _overlaps(out: NDArray[Any], column: Column | pa.ChunkedArray) -> bool:
    if isinstance(column, np.ndarray):
        # pandas keeps the rows of a vector column as arrays of their own.
        holds_arrays = column.dtype == object and isinstance(next(column.flat, None), np.ndarray)
        arrays = list(column.flat) if holds_arrays else [column]
    else:
        chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        buffers = (buffer for chunk in chunks for buffer in chunk.buffers() if buffer)
        arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
    return any(np.shares_memory(out, array) for array in arrays if array is not None)


def map_rows(
    data: Any,
    inputs: Inputs,
    tables: Sequence[Categories],
    cost: int,
    fill: Callable[[Features, NDArray[Any]], object],
    like: NDArray[Any],
    out: Any,
) -> NDArray[Any]:
    """Fill an array whose rows are `like` those given, a part on each thread."""
    batch = as_batch(data)
    reader = inputs.find_in(batch)
    result = _checked(out, (batch.rows, *like.shape[1:]), like.dtype)
    if out is not None and any(_overlaps(out, batch.columns[name]) for name in reader.columns):
        raise InputError("out overlaps X, which would be overwritten while it is read.")

    def fill_part(part: Batch) -> None:
        target = result[part.start : part.start + part.rows]
        direct = target.dtype == like.dtype and target.flags.c_contiguous
        filled = target if direct else np.empty(target.shape, like.dtype)
        fill(Features(part, reader, tables), filled)
        if not direct:
            target[:] = filled

    parts = batch.cut(reading_sizes(cost, len(reader.columns), batch.rows).split + 256)
    for _ in ordered_map(fill_part, parts, thread_count()):
        pass
    return result


def score_small(data: Any, form: Form, output: int) -> Floats | None:
    """The shortest way for a few rows of a plain array, or None if they need the long one."""
    if type(data) is not np.ndarray or data.ndim != 2 or data.dtype not in TYPES:
        return None
    rows, width = data.shape
    if width != form.width or not 0 < rows * form.cost < SMALLEST_SPLIT_VALUES:
        return None
    out = np.empty((rows, form.classes))
    return out if form.run(Block.of_matrix(data), _NO_LEVELS, output, out) == rows else None


def cheapest(cost_form: Form, proba: Floats, best: NDArray[np.int64]) -> None:
    cost_form.run(Block.of_matrix(proba), _NO_LEVELS, BEST, proba[:, :0], address(best))


def distances_between_means(form: Form, means: Floats) -> Floats:
    """(len(means), K) for some class means, measured from the form's centre."""
    centred = replace(form, arrays=form.arrays | {"centre": np.zeros(form.width)})
    distances = np.empty((len(means), form.classes))
    centred.run(Block.of_matrix(means), _NO_LEVELS, DISTANCES, distances)
    return distances
