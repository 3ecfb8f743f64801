"""A batch made ready for fitting: which rows count, and how work on them is cut."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamgda import limits
from streamgda.core.categories import Categories
from streamgda.data.batch import Batch
from streamgda.data.labels import Encoded, encode, encode_label, to_text
from streamgda.data.numbers import as_numbers
from streamgda.errors import InputError
from streamgda.features.feature_map import Reader
from streamgda.kernels.block import Block
from streamgda.kernels.moments import CLASS, DIAGONAL, POOLED, Floats
from streamgda.kernels.tiles import MISSING, OUT_OF_RANGE
from streamgda.sources.source import Sizes

DROP_REMEDY = 'Fill it, exclude the column, or skip such rows with missing="drop" (--missing drop).'

_BATCH_VALUES = 1 << 19
_COLUMN_VALUES = 1 << 13
SMALLEST_SPLIT_VALUES = 1 << 18
_SPLIT_VALUES = 1 << 22


def reading_sizes(values_per_row: int, columns: int, total: int | None = None) -> Sizes:
    """Sizes by bytes. Rows in memory come in a known `total`, and even a few are shared out."""
    width = max(values_per_row, 8)
    least = _COLUMN_VALUES * columns  # Each column of a batch has a fixed cost.
    if total is not None:
        values = min(max(total * width // 16, SMALLEST_SPLIT_VALUES), _SPLIT_VALUES)
        return Sizes(*[max(values, least) // width + 1] * 2)
    # pyarrow reads a power of two a fifth faster than one row more.
    rows = max(max(_BATCH_VALUES, least) // width, 1)
    batch = 1 << (rows.bit_length() - 1)
    return Sizes(batch, max(batch, _SPLIT_VALUES // width))


def fitting_sizes(sizes: Sizes, mode: int, width: int, classes: int) -> Sizes:
    """Larger sizes, if a pass over the statistics would otherwise cost as much as the rows."""
    batch = {CLASS: 64 * classes, POOLED: max(2048, 8 * classes), DIAGONAL: 8 * classes}[mode]
    split = {CLASS: 1024 * classes, POOLED: max(4096, 64 * classes), DIAGONAL: 256 * classes}[mode]
    batch = min(batch, 16 * _BATCH_VALUES // max(width, 1) + 1)
    return Sizes(max(sizes.batch, batch), max(sizes.split, split))


def read_weights(batch: Batch, column: str | None) -> Floats | None:
    if column is None:
        return None
    weights = np.array(as_numbers(batch.column(column), column), np.float64)
    if not (sound := (weights >= 0) & (weights <= limits.LARGEST_WEIGHT)).all():
        row = int(np.argmin(sound))
        raise batch.fault(
            column,
            row,
            f"is {weights[row]}. Weights must be finite and not negative, and at most "
            f"{limits.LARGEST_WEIGHT:g}: fix or rescale them.",
        )
    weights[weights < limits.SMALLEST_WEIGHT] = 0
    return weights


@dataclass(frozen=True)
class Recipe:
    """How to read labelled rows from a batch."""

    reader: Reader
    label: str
    weights: str | None = None
    drop_incomplete: bool = False

    @property
    def columns(self) -> list[str]:
        extra = [self.label] if self.weights is None else [self.label, self.weights]
        return list(dict.fromkeys([*self.reader.columns, *extra]))


class Rows:
    """Features, labels and weights. Rows that don't count have the code -1."""

    __slots__ = ("batch", "block", "incomplete", "labels", "reader", "weightless", "weights")

    def __init__(self, batch: Batch, recipe: Recipe) -> None:
        self.batch = batch
        self.reader = recipe.reader
        self.block: Block = recipe.reader.block(batch)
        self.labels: Encoded = encode_label(batch, recipe.label)
        self.weights = read_weights(batch, recipe.weights)
        self.incomplete: dict[str, int] = {}
        self.weightless = 0
        if self.weights is not None and not self.weights.all():
            self.weightless = int(np.count_nonzero((self.weights == 0) & (self.labels.codes >= 0)))
            self.labels = self.labels.only(self.weights > 0)
        if recipe.drop_incomplete:
            self._drop_incomplete()

    def _drop_incomplete(self) -> None:
        grades, worst = self.block.grades()
        if worst:
            if worst == OUT_OF_RANGE and (fault := self.first_fault(OUT_OF_RANGE)):
                raise fault
            codes = self.labels.codes
            dropped = np.bincount(codes[(grades > 0) & (codes >= 0)]).tolist()
            pairs = zip(self.labels.keys, dropped, strict=False)
            self.incomplete = {to_text(key): count for key, count in pairs if count}
            self.labels = self.labels.only(grades == 0)

    def categories(self) -> Iterator[Categories]:
        names = self.reader.inputs.categorical
        for name, values in zip(names, self.reader.categories(self.batch), strict=True):
            yield Categories.count(name, encode(values), self.labels, self.weights)

    def first_fault(self, grade: int = MISSING) -> InputError | None:
        """The error for the first row that counts and has this grade or worse."""
        grades, worst = self.block.grades()
        if worst < grade or not (bad := (grades >= grade) & (self.labels.codes >= 0)).any():
            return None
        return self.reader.fault(self.batch, self.block, int(np.argmax(bad)), DROP_REMEDY)
