"""A batch made ready for fitting: its features, and which of its rows count."""

from collections.abc import Iterator

import numpy as np

from streamgda import limits
from streamgda.data.batch import Batch
from streamgda.data.labels import Encoded, encode, encode_label, to_text
from streamgda.data.numbers import as_numbers
from streamgda.errors import InputError
from streamgda.features.reader import FeatureReader
from streamgda.kernels.arrays import Floats
from streamgda.kernels.grade_rows import MISSING, OUT_OF_RANGE, SOUND, grade_rows
from streamgda.stats.categories import Categories

MISSING_RULES = ("error", "drop")
DROP_REMEDY = 'Fill it, exclude the column, or skip such rows with missing="drop" (--missing drop).'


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

    __slots__ = ("batch", "block", "incomplete", "labels", "reader", "weightless", "weights")

    def __init__(self, batch: Batch, reader: FeatureReader, missing: str) -> None:
        self.batch = batch
        self.reader = reader
        self.block = reader.block(batch)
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
        if worst == OUT_OF_RANGE and (fault := self.first_fault(OUT_OF_RANGE)):
            raise fault
        codes = self.labels.codes
        dropped = np.bincount(codes[(grades != SOUND) & (codes >= 0)]).tolist()
        pairs = zip(self.labels.keys, dropped, strict=False)
        self.incomplete = {to_text(label): count for label, count in pairs if count}
        self.labels = self.labels.only(grades == SOUND)

    def categories(self) -> Iterator[Categories]:
        names = self.reader.feature_map.categorical
        for name, values in zip(names, self.reader.categories(self.batch), strict=True):
            yield Categories.count(name, encode(values), self.labels, self.weights)

    def first_fault(self, grade: int = MISSING) -> InputError | None:
        """The error for the first row that counts and has this grade or worse."""
        grades, worst = grade_rows(self.block)
        if worst < grade:
            return None
        faulty = np.flatnonzero((grades >= grade) & (self.labels.codes >= 0))
        if not faulty.size:
            return None
        return self.reader.fault(self.batch, self.block, int(faulty[0]), DROP_REMEDY)
