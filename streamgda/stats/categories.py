"""Counts of a categorical column's values in each class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from streamgda import limits
from streamgda.data.labels import Encoded
from streamgda.data.vocabulary import Vocabulary
from streamgda.features.one_hot import Levels, most_levels, spans
from streamgda.kernels.arrays import Array, Floats, Indices
from streamgda.stats.subtraction import not_contained, remaining

_PSEUDOCOUNT = 1.0  # Laplace's


def _check_size(name: str, classes: int, levels: Vocabulary) -> None:
    limits.check_distinct(levels.slots, f"The categorical column {name!r}")
    what = f"The counts of {len(levels):,} values of {name!r} in {classes:,} classes"
    limits.check_memory(8 * classes * len(levels), what, "Group its rare values, or leave it out.")


@dataclass(frozen=True)
class Categories:
    """Weights by class slot and level slot."""

    name: str
    levels: Vocabulary = field(default_factory=Vocabulary)
    weights: Floats = field(default_factory=lambda: np.zeros((0, 1)))  # with a last column for null
    counts_nulls: bool = True  # or else they are left out, as they are in format version 1
    is_one_hot: bool = True  # whether its indicators take part in the moments

    @property
    def values(self) -> Array:
        return self.levels.to_numpy()

    @property
    def counts(self) -> Floats:
        return self.weights[:, :-1]

    @property
    def nulls(self) -> Floats:
        return self.weights[:, -1]

    @cached_property
    def seen(self) -> Levels:
        return Levels(self.name, self.levels, has_null=bool(self.nulls.any()))

    @property
    def seen_counts(self) -> Floats:
        """(classes, seen levels)."""
        return self.weights[:, : len(self.seen)]

    @classmethod
    def count(
        cls, name: str, values: Encoded, labels: Encoded, weights: Floats | None
    ) -> "Categories":
        """Of one batch, by its own class codes."""
        counted = labels.codes >= 0
        rows = slice(None) if counted.all() else counted
        values = values if counted.all() else values.only(counted)
        levels = Vocabulary.of(values.keys, values.type)
        classes = len(labels.keys)
        _check_size(name, classes, levels)
        columns = len(levels) + 1
        cells = labels.codes[rows].astype(np.intp) * columns + values.codes[rows] + 1
        sums = np.bincount(cells, None if weights is None else weights[rows], classes * columns)
        null_first = sums.reshape(classes, columns).astype(np.float64)
        return cls(name, levels, np.roll(null_first, -1, axis=1))

    def _aligned(
        self, other: "Categories", slots: Indices, classes: int
    ) -> tuple["Categories", Floats]:
        """This table over all levels, and the other's weights. Its class c is slots[c] here."""
        levels, places = self.levels.extended(
            list(other.levels.slots), other.levels.type, f"Column {self.name!r}"
        )
        _check_size(self.name, classes, levels)
        mine = np.zeros((classes, len(levels) + 1))
        mine[: len(self.weights), : len(self.levels)] = self.counts
        mine[: len(self.weights), -1] = self.nulls
        theirs = np.zeros_like(mine)
        theirs[np.ix_(slots[: len(other.weights)], np.append(places, -1))] = other.weights
        counts_nulls = self.counts_nulls and other.counts_nulls
        if not counts_nulls:
            mine[:, -1] = theirs[:, -1] = 0
        is_one_hot = self.is_one_hot and other.is_one_hot
        return Categories(self.name, levels, mine, counts_nulls, is_one_hot), theirs

    def plus(self, other: "Categories", slots: Indices, classes: int) -> "Categories":
        mine, theirs = self._aligned(other, slots, classes)
        return replace(mine, weights=mine.weights + theirs)

    def minus(self, other: "Categories", slots: Indices, classes: int) -> "Categories":
        mine, theirs = self._aligned(other, slots, classes)
        left = remaining(mine.weights, theirs)
        if (left < 0).any():
            raise not_contained(f"a negative count in column {self.name!r}")
        return replace(mine, weights=left)

    def decayed(self, factor: float) -> "Categories":
        return replace(self, weights=self.weights * factor)

    def take(self, slots: Indices) -> "Categories":
        """Some classes, with the levels that they have, sorted."""
        weights = self.weights[slots] if len(self.weights) else np.zeros((len(slots), 1))
        is_used = weights.sum(axis=0) > 0
        keys = [key for key, slot in self.levels.slots.items() if is_used[slot]]
        levels, _ = Vocabulary.of(keys, self.levels.type).sorted()
        columns = np.append(self.levels.find(list(levels.slots)), -1)
        return replace(self, levels=levels, weights=weights[:, columns])

    def counted(self) -> "Categories":
        """Outside the moments."""
        return replace(self, is_one_hot=False)

    def log_probabilities(self) -> Floats:
        """(classes, seen levels), smoothed."""
        smoothed = self.seen_counts + _PSEUDOCOUNT
        return np.log(smoothed / smoothed.sum(axis=1, keepdims=True))


def within_limit(tables: Sequence[Categories]) -> tuple[Categories, ...]:
    """With the columns that have too many levels for indicators only counted."""
    most = most_levels(len(tables))
    return tuple(table if len(table.seen) <= most else table.counted() for table in tables)


def one_hot_of(tables: Sequence[Categories]) -> tuple[Levels, ...]:
    return tuple(table.seen for table in tables if table.is_one_hot)


def indicator_places(
    wanted: Sequence[Categories], held: Sequence[Categories], numeric: int
) -> list[int]:
    """Where each indicator of `wanted` lies in the moments of `held`, or -1 if it is new."""
    sources = one_hot_of(held)
    pairs = zip(sources, spans(sources, numeric), strict=True)
    by_name = {levels.column: (levels, span) for levels, span in pairs}
    places = []
    for levels in one_hot_of(wanted):
        source, span = by_name[levels.column]
        numbers = levels.numbers_of(source)
        own = np.full(len(levels), -1)
        own[numbers[numbers >= 0]] = span.start + np.flatnonzero(numbers >= 0)
        places += own.tolist()
    return places
