"""A batch made ready for fitting: its features, and which of its rows count."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from streamgda import limits
from streamgda.data.batch import Batch
from streamgda.data.labels import Encoded, encode_label, to_text
from streamgda.data.numbers import as_numbers
from streamgda.errors import InputError
from streamgda.features.one_hot import Levels, level_numbers, with_indicators
from streamgda.features.reader import FeatureReader
from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.grade_rows import MISSING, OUT_OF_RANGE, SOUND, grade_rows
from streamgda.stats.categories import Categories
from streamgda.stats.gaps.loose import RowsInPlace

MISSING_RULES = ("use", "error", "drop")
GAP_REMEDY = 'Fill it, exclude the column, or pass missing="use" or "drop" (--missing).'


def read_weights(batch: Batch) -> Floats | None:
    if batch.weights is None:
        return None
    title = batch.weights.title
    weights = np.array(as_numbers(batch.rows_of(batch.weights.values), title), np.float64)
    is_sound = (weights >= 0) & (weights <= limits.LARGEST_WEIGHT)
    if not is_sound.all():
        row = int(np.argmin(is_sound))
        raise batch.fault(
            title,
            row,
            f"is {weights[row]}. Weights must be finite and not negative, and at most "
            f"{limits.LARGEST_WEIGHT:g}: fix or rescale them.",
        )
    weights[weights < limits.SMALLEST_WEIGHT] = 0
    return weights


class Rows:
    """Features, labels and weights. Rows that don't count have the code -1."""

    def __init__(self, batch: Batch, reader: FeatureReader, missing: str) -> None:
        self.batch = batch
        self.reader = reader
        self.block = reader.block(batch)
        self.allows_gaps = missing == "use"
        self.labels: Encoded = encode_label(batch)
        self.weights = read_weights(batch)
        self.incomplete: dict[str, int] = {}  # class: rows dropped
        self.weightless = 0
        if self.weights is not None and not self.weights.all():
            self.weightless = int(np.count_nonzero((self.weights == 0) & (self.labels.codes >= 0)))
            self.labels = self.labels.only(self.weights > 0)
        if missing == "drop":
            self._drop_incomplete()

    def _drop_incomplete(self) -> None:
        grades, worst = grade_rows(self.block)
        if worst == SOUND:
            return
        if worst == OUT_OF_RANGE and (fault := self._first_graded(OUT_OF_RANGE)):
            raise fault
        codes = self.labels.codes
        dropped = np.bincount(codes[(grades != SOUND) & (codes >= 0)]).tolist()
        pairs = zip(self.labels.keys, dropped, strict=False)
        self.incomplete = {to_text(label): count for label, count in pairs if count}
        self.labels = self.labels.only(grades == SOUND)

    @cached_property
    def levels(self) -> dict[str, Encoded]:
        """The categorical columns."""
        return self.reader.levels(self.batch)

    def categories(self) -> Iterator[Categories]:
        """With a basis, of only the levels that it has: any other may be somebody's name."""
        basis = self.reader.feature_map.basis
        for number, (name, values) in enumerate(self.levels.items()):
            labels = self.labels
            if basis:
                has_indicator = basis.functions.levels[number].numbers_of_rows(values) >= 0
                labels = labels._replace(codes=np.where(has_indicator, labels.codes, np.int32(-1)))
            yield Categories.count(name, values, labels, self.weights)

    def features(self, one_hot: Sequence[Levels]) -> Block:
        """The numbers, and then some columns' indicators."""
        return with_indicators(self.block, one_hot, level_numbers(one_hot, self.levels))

    def in_place(self, features: Block, slots: Indices) -> RowsInPlace:
        """With their classes as these slots."""
        classes = np.append(slots, -1).astype(np.int32)[self.labels.codes]
        weights = np.ones(features.rows) if self.weights is None else self.weights
        return RowsInPlace(features, classes, weights)

    @property
    def surely_have_gaps(self) -> bool:
        """As far as Arrow's marks tell, which takes no look at the values."""
        return self.block.has_nulls and bool(self.labels.codes.min() >= 0)

    def refuse_unwanted_gaps(self) -> None:
        """For a basis, which gives every row finite features."""
        if not self.allows_gaps and (fault := self._first_graded(MISSING)):
            raise fault

    def fault(self) -> InputError:
        """The error, once adding these rows has failed."""
        found = self._first_graded(OUT_OF_RANGE if self.allows_gaps else MISSING)
        return found or InputError("The weights overflow. Rescale them.")

    def _first_graded(self, grade: int) -> InputError | None:
        """The error for the first row that counts and has this grade or worse."""
        grades, worst = grade_rows(self.block)
        if worst < grade:
            return None
        faulty = np.flatnonzero((grades >= grade) & (self.labels.codes >= 0))
        if not faulty.size:
            return None
        return self.reader.fault(self.batch, self.block, int(faulty[0]), GAP_REMEDY)
