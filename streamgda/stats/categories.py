"""Counts of a categorical column's values in each class."""

from dataclasses import dataclass, field

import numpy as np

from streamgda import limits
from streamgda.data.labels import Encoded
from streamgda.data.vocabulary import Vocabulary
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
    counts: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def values(self) -> Array:
        return self.levels.to_numpy()

    @classmethod
    def count(
        cls, name: str, values: Encoded, labels: Encoded, weights: Floats | None
    ) -> "Categories":
        """Of one batch, by its own class codes."""
        counted = (labels.codes >= 0) & (values.codes >= 0)
        rows = slice(None) if counted.all() else counted
        values = values if counted.all() else values.only(counted)
        levels = Vocabulary.of(values.keys, values.type)
        classes = len(labels.keys)
        _check_size(name, classes, levels)
        cells = labels.codes[rows].astype(np.intp) * len(levels) + values.codes[rows]
        counts = np.bincount(
            cells, None if weights is None else weights[rows], classes * len(levels)
        )
        return cls(name, levels, counts.reshape(classes, len(levels)).astype(np.float64))

    def _aligned(
        self, other: "Categories", slots: Indices, classes: int
    ) -> tuple[Vocabulary, Floats, Floats]:
        """All levels, and both tables over them. Other's class c is class slots[c] here."""
        levels, places = self.levels.extended(
            list(other.levels.slots), other.levels.type, f"Column {self.name!r}"
        )
        _check_size(self.name, classes, levels)
        mine = np.zeros((classes, len(levels)))
        mine[: len(self.counts), : len(self.levels)] = self.counts
        theirs = np.zeros_like(mine)
        theirs[np.ix_(slots[: len(other.counts)], places)] = other.counts
        return levels, mine, theirs

    def plus(self, other: "Categories", slots: Indices, classes: int) -> "Categories":
        levels, mine, theirs = self._aligned(other, slots, classes)
        return Categories(self.name, levels, mine + theirs)

    def minus(self, other: "Categories", slots: Indices, classes: int) -> "Categories":
        levels, mine, theirs = self._aligned(other, slots, classes)
        left = remaining(mine, theirs)
        if (left < 0).any():
            raise not_contained(f"a negative count in column {self.name!r}")
        return Categories(self.name, levels, left)

    def decayed(self, factor: float) -> "Categories":
        return Categories(self.name, self.levels, self.counts * factor)

    def take(self, slots: Indices) -> "Categories":
        """Some classes, with the levels that they have, sorted."""
        counts = self.counts[slots] if len(self.counts) else np.zeros((len(slots), 0))
        keys = [key for key, slot in self.levels.slots.items() if counts[:, slot].any()]
        levels, _ = Vocabulary.of(keys, self.levels.type).sorted()
        return Categories(self.name, levels, counts[:, self.levels.find(list(levels.slots))])

    def log_probabilities(self) -> Floats:
        """(classes, levels), smoothed."""
        smoothed = self.counts + _PSEUDOCOUNT
        return np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
