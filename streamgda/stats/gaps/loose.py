"""Rows that are taken one by one, with NaN for their gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from streamgda import limits
from streamgda.kernels.arrays import Codes, Floats, Indices, Mask
from streamgda.kernels.block import Block
from streamgda.kernels.copy_rows import copy_rows
from streamgda.kernels.factorize import factorize
from streamgda.kernels.find_patterns import features_in, find_patterns
from streamgda.kernels.grade_rows import OUT_OF_RANGE, grade_rows
from streamgda.stats.subtraction import not_contained, remaining

Pattern: TypeAlias = tuple[int, ...]  # the features that some rows lack, rising


def _sums(numbers: Codes, terms: Floats | None, size: int) -> Floats:
    return np.bincount(numbers, terms, size).astype(np.float64)


def _distinct_rows(matrix: Floats) -> tuple[Floats, Codes]:
    """By their bytes, as `factorize` gives them."""
    distinct, numbers = factorize(matrix.view(f"V{8 * matrix.shape[1]}")[:, 0])
    return distinct[:, None].view(np.float64), numbers


class Grouping(NamedTuple):
    """Rows by their patterns, which are numbered in order of appearance."""

    numbers: Codes  # of each row's
    sizes: Indices  # the rows that count, of each pattern
    words: Floats  # for each pattern, as `find_patterns` gives them

    @classmethod
    def of(cls, words: Floats, counts: Mask | slice = slice(None)) -> "Grouping":
        distinct, numbers = _distinct_rows(words)
        return cls(numbers, np.bincount(numbers[counts], minlength=len(distinct)), distinct)

    @classmethod
    def of_parts(cls, parts: Sequence["LooseRows"]) -> "Grouping":
        """End to end, without joining them."""
        return cls.of(np.concatenate([find_patterns(part.in_place().block)[0] for part in parts]))

    @property
    def is_complete(self) -> Mask:
        return self.words.sum(axis=1) == 0

    def pattern(self, number: int) -> Pattern:
        return features_in(*self.words[number].tolist())


class RowsInPlace(NamedTuple):
    """Rows where they lie, in a batch. Those of the class -1 don't count."""

    block: Block
    classes: Codes  # slots
    weights: Floats

    @property
    def uneven_weights(self) -> Floats | None:
        """None if all are 1, which is quicker to add."""
        return None if (self.weights == 1).all() else self.weights

    def counts(self, room: int) -> Floats:
        """(room, 4), as moments keep theirs."""
        numbers = self.classes + 1
        rows = _sums(numbers, None, room + 1)
        weights = squares = rows
        if self.uneven_weights is not None:
            weights = _sums(numbers, self.weights, room + 1)
            squares = _sums(numbers, self.weights**2, room + 1)
        return np.column_stack([weights, np.zeros(room + 1), rows, squares])[1:]

    def grouping(self) -> Grouping:
        """It raises OverflowError if one that counts is out of range."""
        words, is_in_range = find_patterns(self.block)
        counts = self.classes >= 0
        if not is_in_range and (grade_rows(self.block)[0][counts] == OUT_OF_RANGE).any():
            raise OverflowError("A value is too large to square.")
        return Grouping.of(words, counts)

    def copied(self, wanted: Mask | bool = True) -> "LooseRows":
        """Of those that count."""
        chosen = wanted & (self.classes >= 0)
        return LooseRows(copy_rows(self.block, chosen), self.classes[chosen], self.weights[chosen])


@dataclass(frozen=True)
class LooseRows:
    """Rows that are kept."""

    values: Floats  # (n, d)
    classes: Codes  # slots
    weights: Floats

    @classmethod
    def none(cls, width: int) -> "LooseRows":
        return cls(np.empty((0, width)), np.empty(0, np.int32), np.empty(0))

    @classmethod
    def joined(cls, parts: Sequence["LooseRows"]) -> "LooseRows":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def in_place(self, rows: slice = slice(None)) -> RowsInPlace:
        block = Block.of_matrix(self.values[rows])
        return RowsInPlace(block, self.classes[rows], self.weights[rows])

    def take(self, rows: Indices) -> "LooseRows":
        return LooseRows(self.values.take(rows, axis=0), self.classes[rows], self.weights[rows])

    def where(self, wanted: Mask) -> "LooseRows":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def by_pattern(self) -> Iterator[tuple[Pattern, "LooseRows"]]:
        if len(self):
            grouping = self.in_place().grouping()
            runs = np.split(np.argsort(grouping.numbers), np.cumsum(grouping.sizes)[:-1])
            yield from (
                (grouping.pattern(number), self.take(run)) for number, run in enumerate(runs)
            )

    def in_runs(self) -> "LooseRows":
        """A copy, sorted by pattern and then by class."""
        grouping = self.in_place().grouping()
        return self.take(np.lexsort([self.classes, grouping.numbers]))

    def renumbered(self, slots: Indices) -> "LooseRows":
        """With class c as slots[c], and without the classes for which that is -1."""
        classes = slots.astype(np.int32)[self.classes]
        return LooseRows(self.values, classes, self.weights).where(classes >= 0)

    def decayed(self, factor: float) -> "LooseRows":
        weights = self.weights * factor
        return LooseRows(self.values, self.classes, weights).where(weights > limits.SMALLEST_WEIGHT)

    def select(self, features: Sequence[int]) -> "LooseRows":
        values = np.pad(self.values, ((0, 0), (0, 1))).take(features, axis=1)
        return LooseRows(values, self.classes, self.weights)

    def minus(self, other: "LooseRows") -> "LooseRows":
        """Equal rows cancel, by weight."""
        if not len(other):
            return self
        both = LooseRows.joined([self, other])
        # Equal values must have equal bytes, which -0 and other NaNs don't.
        values = np.where(np.isnan(both.values), np.nan, both.values + 0.0)
        cells, numbers = _distinct_rows(np.column_stack([values, both.classes]))
        distinct = len(cells)
        mine, theirs = np.split(numbers, [len(self)])
        held = _sums(mine, self.weights, distinct)
        left = remaining(held, _sums(theirs, other.weights, distinct))
        if (left < 0).any():
            raise not_contained("a negative count of an incomplete row")

        taken_copies = np.bincount(theirs, minlength=distinct)
        copies = np.maximum(np.bincount(mine, minlength=distinct) - taken_copies, 1)
        changed = np.flatnonzero((taken_copies > 0) & (left > 0))
        _, examples = np.unique(mine, return_index=True)
        kept = np.repeat(changed, copies[changed])
        rest = self.take(examples[kept])
        reweighed = LooseRows(rest.values, rest.classes, left[kept] / copies[kept])
        return LooseRows.joined([self.where(taken_copies[mine] == 0), reweighed])
