"""Rows that are kept one by one, with NaN for their gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from streamgda import limits
from streamgda.kernels.arrays import Codes, Floats, Indices, Mask
from streamgda.kernels.factorize import factorize
from streamgda.stats.subtraction import not_contained, remaining

Pattern: TypeAlias = tuple[int, ...]  # the features that some rows lack, rising


def _sums(numbers: Codes, terms: Floats | None, size: int) -> Floats:
    return np.bincount(numbers, terms, size).astype(np.float64)


class Grouping(NamedTuple):
    """Rows by their patterns, which are numbered in order of appearance."""

    numbers: Codes  # of each row's
    sizes: Indices
    bits: np.ndarray  # (patterns, bytes)

    def pattern(self, number: int) -> Pattern:
        return tuple(np.flatnonzero(np.unpackbits(self.bits[number])).tolist())

    def order(self) -> Indices:
        """The rows, pattern by pattern."""
        narrowest = np.min_scalar_type(len(self.sizes))  # NumPy then sorts in linear time.
        return np.argsort(self.numbers.astype(narrowest), kind="stable")

    def members(self, wanted: Mask) -> Iterator[tuple[Pattern, Indices]]:
        order = self.order()
        ends = np.cumsum(self.sizes)
        for number in np.flatnonzero(wanted).tolist():
            yield self.pattern(number), order[ends[number] - self.sizes[number] : ends[number]]


@dataclass(frozen=True)
class LooseRows:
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

    @property
    def bytes(self) -> int:
        return self.values.nbytes + self.classes.nbytes + self.weights.nbytes

    def counts(self, room: int) -> Floats:
        """(room, 4), as moments keep theirs."""
        terms = self.weights, np.zeros(len(self)), None, self.weights**2
        return np.column_stack([_sums(self.classes, term, room) for term in terms])

    def take(self, rows: Indices) -> "LooseRows":
        return LooseRows(self.values.take(rows, axis=0), self.classes[rows], self.weights[rows])

    def where(self, wanted: Mask) -> "LooseRows":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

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

    def grouping(self) -> Grouping:
        """There must be some rows."""
        is_missing = np.isnan(self.values)
        if spare := -is_missing.shape[1] % 32:  # Whole words are quicker to tell apart.
            is_missing = np.hstack([is_missing, np.zeros((len(self), spare), bool)])
        bits = np.packbits(is_missing).view(f"V{is_missing.shape[1] // 8}")
        distinct, numbers = factorize(bits)
        return Grouping(numbers, np.bincount(numbers), distinct[:, None].view(np.uint8))

    def minus(self, other: "LooseRows") -> "LooseRows":
        """Equal rows cancel, by weight."""
        if not len(other):
            return self
        both = LooseRows.joined([self, other])
        # Equal values must have equal bytes, which -0 and other NaNs don't.
        cells = np.column_stack([np.nan_to_num(both.values + 0.0, nan=np.inf), both.classes])
        _, numbers = factorize(cells.view(f"V{cells.strides[0]}")[:, 0])
        distinct = int(numbers.max()) + 1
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
