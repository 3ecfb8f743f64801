"""The algebra of sufficient statistics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from streamgda import limits
from streamgda.data.types import Label
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing
from streamgda.features.feature_map import FeatureMap
from streamgda.kernels.accumulate import accumulate
from streamgda.kernels.arrays import Indices
from streamgda.kernels.state import ROWS
from streamgda.stats import subtraction
from streamgda.stats.categories import Categories
from streamgda.stats.ledger import BLANK, Ledger
from streamgda.stats.moments import Moments, Shape
from streamgda.stats.rows import Rows


@dataclass(eq=False)
class Totals:
    """All that a Gaussian classifier needs of its rows, and the record of where they came from.

    `add_rows` and `merge` change it in place, so one thread owns it. The rest return new totals.
    """

    feature_map: FeatureMap
    classes: Vocabulary  # in order of arrival, which gives each its slot in the moments
    moments: Moments
    categories: tuple[Categories, ...]
    ledger: Ledger = BLANK
    shares_moments: bool = False  # with a copy, so that they must be copied before any change

    @classmethod
    def empty(cls, scatter: str, feature_map: FeatureMap, ledger: Ledger = BLANK) -> Self:
        width = len(feature_map.features)
        Shape(scatter, width, classes=1).check_fits_in_memory()
        moments = Moments.zeros(Shape(scatter, width, classes=0))
        counted = feature_map.categorical if feature_map.names else ()
        return cls(feature_map, Vocabulary(), moments, tuple(map(Categories, counted)), ledger)

    def copy(self) -> Self:
        """It costs nothing until either one changes."""
        self.shares_moments = True
        return replace(self)

    @property
    def scatter(self) -> str:
        return self.moments.scatter

    @property
    def order(self) -> Indices:
        """The slots of the classes in sorted order."""
        return self.classes.sorted()[1]

    @property
    def rows(self) -> int:
        return int(self.moments.rows(np.arange(len(self.classes))).sum())

    def require(self, what: str, *scatters: str) -> None:
        """Refuse to give `what` without rows, or from too little scatter."""
        if not self.classes:
            raise InputError(f"There are no labelled rows to compute {what} from. Add some first.")
        if scatters and self.scatter not in scatters:
            raise InputError(
                f'Statistics with scatter="{self.scatter}" are too little for {what}. Gather them '
                f'with scatter="{scatters[0]}" (--scatter {scatters[0]}).'
            )

    # Adding.

    def _take_in(
        self,
        labels: Sequence[Label],
        label_type: pa.DataType,
        categories: Iterable[Categories],
        add_moments: Callable[[Moments, Indices], None],
    ) -> None:
        """Make room for some classes and add to them, or raise and change nothing."""
        classes, slots = self.classes.extended(labels, label_type, "The label")
        moments = self.moments
        room = moments.room
        if len(classes) > room:
            limits.check_distinct(classes.slots, "The label")
            Shape(self.scatter, moments.width, len(classes)).check_fits_in_memory()
            room = max(len(classes), room + room // 2)
        if self.shares_moments or room > moments.room:
            moments = moments.with_room(room, in_use=len(self.classes))
        counted = self.categories
        if counted:
            pairs = zip(counted, categories, strict=True)
            counted = tuple(held.plus(new, slots, len(classes)) for held, new in pairs)
        rows_before = moments.state.counts[slots[0], ROWS]
        try:
            add_moments(moments, slots)
        finally:  # An interrupt may come while the kernel compiles, or just as it returns.
            if moments.state.counts[slots[0], ROWS] != rows_before:
                self.classes = classes
                self.moments = moments
                self.categories = counted
                self.shares_moments = False

    def add_rows(self, rows: Rows, threads: int = 1) -> None:
        """An unsound value raises, and leaves the totals spoilt."""
        if rows.block.width != self.moments.width:  # The kernel checks no bounds.
            raise ValueError("The rows and the moments differ in width.")
        labels = rows.labels

        def add_moments(moments: Moments, slots: Indices) -> None:
            is_sound = accumulate(
                moments.state,
                rows.block,
                codes=labels.codes,
                slots=slots,
                weights=rows.weights,
                threads=threads,
            )
            if not is_sound:
                raise rows.first_fault() or InputError("The weights overflow. Rescale them.")

        if labels.keys:
            self._take_in(labels.keys, labels.type, rows.categories(), add_moments)
        if labels.unlabelled or rows.incomplete or rows.weightless:
            self.ledger += Ledger(
                unlabelled=labels.unlabelled, weightless=rows.weightless, incomplete=rows.incomplete
            )

    def _aligned(self, other: "Totals") -> "Totals":
        """`other` with its columns in this order."""
        if other.scatter != self.scatter:
            raise InputError(
                f'Statistics with scatter="{self.scatter}" and scatter="{other.scatter}" can\'t be '
                "combined. Gather both the same way."
            )
        mine = self.feature_map
        theirs = other.feature_map
        if not (mine.names and theirs.names) or mine == theirs:
            return other
        if unshared := mine.difference(theirs):
            raise InputError(
                f"The statistics differ in the features {listing(unshared)}. Use select() to cut "
                "both to the same ones."
            )
        return other.select(mine.names)

    def merge(self, other: "Totals") -> Self:
        """`other` keeps its value, though it may be marked as sharing its moments."""
        added = self._aligned(other.copy() if other is self else other)
        ledger = self.ledger + added.ledger
        if not self.classes and added.feature_map.names:
            self.feature_map = added.feature_map
            self.classes = added.classes
            self.moments = added.moments
            self.categories = added.categories
            self.shares_moments = True
            added.shares_moments = True
        elif added.classes:
            self._take_in(
                list(added.classes.slots),
                added.classes.type,
                added.categories,
                lambda moments, slots: moments.merge(added.moments, slots),
            )
        self.ledger = ledger
        return self

    # New totals.

    def _of_classes(self, slots: Indices) -> Self:
        labels = list(self.classes.slots)
        return replace(
            self,
            classes=Vocabulary.of([labels[slot] for slot in slots], self.classes.type),
            moments=self.moments.take(slots),
            categories=tuple(table.take(slots) for table in self.categories),
            shares_moments=False,
        )

    def minus(self, other: "Totals") -> Self:
        taken = self._aligned(other)
        left = self._of_classes(np.arange(len(self.classes)))
        left.ledger -= taken.ledger
        if not taken.classes:
            return left
        labels = left.classes.matched(list(taken.classes.slots), taken.classes.type, "The label")
        slots = left.classes.find(labels)
        if (slots < 0).any():
            stranger = taken.classes.to_text()[np.argmin(slots)]
            raise subtraction.not_contained(f"a negative count for class {stranger!r}")
        names = left.classes.to_text()
        remain = subtraction.subtract(
            left.moments, taken.moments, slots, classes=names, features=self.feature_map.features
        )
        pairs = zip(left.categories, taken.categories, strict=True)
        left.categories = tuple(held.minus(gone, slots, len(names)) for held, gone in pairs)
        return left._of_classes(np.flatnonzero(remain))

    def decayed(self, factor: float) -> Self:
        weights = self.moments.weights(np.arange(len(self.classes))) * factor
        faded = self._of_classes(np.flatnonzero(weights > limits.SMALLEST_WEIGHT))
        faded.moments.scale(factor)
        faded.categories = tuple(table.decayed(factor) for table in faded.categories)
        faded.ledger = faded.ledger.decayed(float(factor))
        return faded

    def select(self, names: Sequence[str]) -> Self:
        feature_map = self.feature_map.select(names)
        columns = {name: j for j, name in enumerate(self.feature_map.features)}
        features = [columns[name] for name in feature_map.features]
        tables = {table.name: table for table in self.categories}
        chosen = set(feature_map.names)
        dropped = {name: "not chosen" for name in self.feature_map.names if name not in chosen}
        return replace(
            self,
            feature_map=feature_map,
            moments=self.moments.select(features, classes=len(self.classes)),
            categories=tuple(tables[name] for name in feature_map.categorical),
            ledger=self.ledger + Ledger(left_out=dropped) if dropped else self.ledger,
            shares_moments=False,
        )
