"""The algebra of sufficient statistics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa

from streamgda import limits
from streamgda.data.types import Label
from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import Levels, feature_names
from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.state import ROWS, WEIGHT
from streamgda.stats import subtraction
from streamgda.stats.categories import Categories, indicator_places, one_hot_of, within_limit
from streamgda.stats.gaps.base import Gaps
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.by_pattern import ByPattern
from streamgda.stats.gaps.loose import RowsInPlace
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.ledger import BLANK, Ledger
from streamgda.stats.moments import Moments, Shape
from streamgda.stats.rows import Rows

Result = TypeVar("Result")


@dataclass(eq=False)
class Totals:
    """All that a Gaussian classifier needs of its rows, and the record of where they came from.

    `add_rows` and `merge` change it in place, so one thread owns it. The rest return new totals.
    """

    feature_map: FeatureMap
    classes: Vocabulary  # in order of arrival, which gives each its slot in the moments
    moments: Moments  # of the complete rows: their numbers, then their indicators
    categories: tuple[Categories, ...]
    ledger: Ledger = BLANK
    gaps: Gaps | None = None  # the incomplete rows, if there are any
    shares_moments: bool = False  # with a copy, so that they must be copied before any change

    @classmethod
    def empty(cls, scatter: str, feature_map: FeatureMap, ledger: Ledger = BLANK) -> Self:
        width = len(feature_map.features)
        Shape(scatter, width, classes=1).check_fits_in_memory()
        moments = Moments.zeros(Shape(scatter, width, classes=0))
        columns = feature_map.categorical if feature_map.names else ()
        tables = tuple(Categories(name, is_one_hot=not moments.is_diagonal) for name in columns)
        return cls(feature_map, Vocabulary(), moments, tables, ledger)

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
    def numeric(self) -> int:
        """How many features come before the indicators."""
        return len(self.feature_map.features)

    @property
    def one_hot(self) -> tuple[Levels, ...]:
        return one_hot_of(self.categories)

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the moments' features."""
        return feature_names(self.feature_map.features, self.one_hot)

    @property
    def counts(self) -> Floats:
        """(K, 4) of all the rows, by slot, as the moments keep theirs."""
        room = len(self.classes)
        complete = self.moments.state.counts[:room]
        return complete + self.gaps.counts(room) if self.gaps else complete

    @property
    def weights(self) -> Floats:
        """(K,) of the sorted classes."""
        return self.counts[self.order, WEIGHT]

    @property
    def rows(self) -> int:
        return int(self.counts[:, ROWS].sum())

    def require(self, what: str, *scatters: str) -> None:
        """Refuse to give `what` without rows, or from too little scatter."""
        if not self.classes:
            raise InputError(f"There are no labelled rows to compute {what} from. Add some first.")
        if scatters and self.scatter not in scatters:
            raise InputError(
                f'Statistics with scatter="{self.scatter}" are too little for {what}. Gather them '
                f'with scatter="{scatters[0]}" (--scatter {scatters[0]}).'
            )

    def _no_gaps(self) -> Gaps:
        width = self.moments.width
        return ByColumn.none(width) if self.moments.is_diagonal else ByPattern(self.scatter, width)

    def _refuse_if_spent(self) -> None:
        if isinstance(self.gaps, Spent):
            self.gaps.refuse()

    # Adding.

    def _grown(
        self, labels: Sequence[Label], label_type: pa.DataType, categories: Iterable[Categories]
    ) -> tuple[Self, Indices]:
        """Totals whose moments are ready for more rows, and the slots of those rows' classes.

        They count the categories already. They are these totals themselves if nothing is new.
        """
        self._refuse_if_spent()
        classes, slots = self.classes.extended(labels, label_type, "The label")
        if classes is self.classes and not (self.categories or self.shares_moments):
            return self, slots
        grown = replace(self)
        if self.categories:
            pairs = zip(self.categories, categories, strict=True)
            tables = within_limit([held.plus(new, slots, len(classes)) for held, new in pairs])
            width = self.numeric + sum(map(len, one_hot_of(tables)))
            if width > self.moments.width:
                Shape(self.scatter, width, len(classes)).check_fits_in_memory()
            grown = self._laid_out(tables)
        room = grown.moments.room
        if len(classes) > room:
            limits.check_distinct(classes.slots, "The label")
            Shape(self.scatter, grown.moments.width, len(classes)).check_fits_in_memory()
            room = max(len(classes), room + room // 2)
        if grown.shares_moments or room > grown.moments.room:
            grown.moments = grown.moments.with_room(room, in_use=len(self.classes))
        grown.classes = classes
        grown.shares_moments = False
        return grown, slots

    def _become(self, grown: Self, slots: Indices, change: Callable[[], Result]) -> Result:
        """Change the grown totals' moments, and take their place; or raise and change nothing."""
        if grown is self:
            return change()
        counts = grown.moments.state.counts
        before = counts[slots]
        try:
            result = change()
            vars(self).update(vars(grown))
        except BaseException:  # An interrupt may come while the kernel compiles, or as it returns.
            if not np.array_equal(counts[slots], before):
                vars(self).update(vars(grown))
            raise
        return result

    def _add_counted(self, rows: Rows, threads: int, *, expects_gaps: bool) -> None:
        labels = rows.labels
        grown, slots = self._grown(labels.keys, labels.type, rows.categories())
        features = rows.features(grown.one_hot) if self.categories else rows.block
        if expects_gaps:
            vars(self).update(vars(grown))
            self._add_with_gaps(rows.in_place(features, slots))
            return
        add = partial(grown.moments.add, features, labels.codes, slots, rows.weights, threads)
        skipped = self._become(grown, slots, add)
        if skipped is None:
            return
        if not rows.allows_gaps:
            raise rows.fault()
        self._add_with_gaps(rows.in_place(features, slots).copied(skipped).in_place())

    def _add_with_gaps(self, rows: RowsInPlace) -> None:
        room = len(self.classes)
        self.gaps, complete = (self.gaps or self._no_gaps()).plus_rows(rows, room)
        if complete:
            self.moments.merge(complete, np.arange(room))

    def add_rows(self, rows: Rows, threads: int = 1, *, expects_gaps: bool = False) -> None:
        """An unsound value raises, as do too scattered gaps, and leaves the totals spoilt.

        `expects_gaps` spares rows that have many of them the try at adding only complete ones.
        """
        labels = rows.labels
        try:
            if labels.keys:
                self._add_counted(rows, threads, expects_gaps=expects_gaps)
        except OverflowError:
            raise rows.fault() from None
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

    def _merge_rows(self, other: "Totals") -> None:
        other._refuse_if_spent()
        grown, slots = self._grown(list(other.classes.slots), other.classes.type, other.categories)
        added = other._laid_out(grown.categories)
        if added.gaps:
            held = grown.gaps or grown._no_gaps()
            grown = replace(grown, gaps=held.plus(added.gaps, slots, len(grown.classes)))
        self._become(grown, slots, partial(grown.moments.merge, added.moments, slots))

    def merge(self, other: "Totals") -> Self:
        """`other` keeps its value, though it may be marked as sharing its moments."""
        added = self._aligned(other.copy() if other is self else other)
        ledger = self.ledger + added.ledger
        if not self.classes and added.feature_map.names:
            vars(self).update(vars(added.copy()))
        elif added.classes:
            self._merge_rows(added)
        self.ledger = ledger
        return self

    # New totals.

    def _with_gaps(self, gaps: Gaps | None) -> Self:
        is_empty = gaps is None or not gaps.counts(len(self.classes)).any()
        return replace(self, gaps=None if is_empty else gaps)

    def _of_features(self, features: Sequence[int], categories: Sequence[Categories]) -> Self:
        """Some of the moments' features, of which the last are these tables' indicators."""
        room = len(self.classes)
        moments = self.moments.select(features, classes=room)
        gaps, complete = self.gaps.select(features, room) if self.gaps else (None, None)
        if complete:
            moments.merge(complete, np.arange(room))
        chosen = replace(self, moments=moments, categories=tuple(categories), shares_moments=False)
        return chosen._with_gaps(gaps)

    def _laid_out(self, categories: Sequence[Categories]) -> Self:
        """With other tables and their indicators. If those are the same, so are the moments."""
        places = indicator_places(categories, self.categories, self.numeric)
        if places == list(range(self.numeric, self.moments.width)):
            return replace(self, categories=tuple(categories))
        return self._of_features([*range(self.numeric), *places], categories)

    def of_classes(self, slots: Indices) -> Self:
        """Some classes in a new order, with the levels that they have, sorted."""
        labels = list(self.classes.slots)
        chosen = replace(
            self,
            classes=Vocabulary.of([labels[slot] for slot in slots], self.classes.type),
            moments=self.moments.take(slots),
            gaps=self.gaps.take(slots, len(labels)) if self.gaps else None,
            shares_moments=False,
        )
        return chosen._laid_out([table.take(slots) for table in self.categories])

    def in_order(self) -> Self:
        """With sorted levels, and patterns of sorted classes. It may be these totals themselves."""
        return self.of_classes(self.order) if self.categories or self.gaps else self

    def without_indicators(self) -> Self:
        """With every categorical column only counted."""
        return self.copy()._laid_out([table.counted() for table in self.categories])

    def by_column(self) -> Self:
        """Diagonal totals of the numeric features, with every row in `gaps`."""
        assert isinstance(self.gaps, ByColumn | ByPattern | None)
        room = len(self.classes)
        columns = self.gaps.by_column(room) if self.gaps else ByColumn.none(self.moments.width)
        return replace(
            self,
            moments=Moments.zeros(Shape("diagonal", self.numeric, room)),
            categories=tuple(table.counted() for table in self.categories),
            gaps=columns.plus_moments(self.moments, room).of_features(range(self.numeric)),
            shares_moments=False,
        )

    def _of_classes_with_rows(self, categories: Iterable[Categories]) -> Self:
        """`categories` have the levels of these tables, in the same slots."""
        present = np.flatnonzero(self.counts[:, WEIGHT])
        chosen = self._with_gaps(self.gaps)._laid_out(list(categories))
        return chosen.of_classes(present)

    def _slots_to_subtract(self, taken: "Totals") -> Indices:
        labels = self.classes.matched(list(taken.classes.slots), taken.classes.type, "The label")
        slots = self.classes.find(labels)
        if (slots < 0).any():
            stranger = taken.classes.to_text()[np.argmin(slots)]
            raise subtraction.not_contained(f"a negative count for class {stranger!r}")
        return slots

    def minus(self, other: "Totals") -> Self:
        taken = self._aligned(other)
        room = len(self.classes)
        left = self.of_classes(np.arange(room))
        left.ledger -= taken.ledger
        if not taken.classes:
            return left
        left._refuse_if_spent()
        taken._refuse_if_spent()
        if left.moments.is_diagonal and (left.gaps or taken.gaps):
            # After `select`, one side may hold a row as incomplete that is complete in the other.
            left = left.by_column()
            taken = taken.by_column()
        slots = left._slots_to_subtract(taken)
        pairs = list(zip(left.categories, taken.categories, strict=True))
        tables = [held.minus(gone, slots, room) for held, gone in pairs]
        left = left._laid_out([held if gone.is_one_hot else held.counted() for held, gone in pairs])
        taken = taken._laid_out(left.categories)
        names = subtraction.Names(left.classes.to_text(), left.features)
        subtraction.subtract(left.moments, taken.moments, slots, names)
        if taken.gaps:
            left.gaps = (left.gaps or left._no_gaps()).minus(taken.gaps, slots, names)
        return left._of_classes_with_rows(tables)

    def decayed(self, factor: float) -> Self:
        faded = replace(
            self,
            moments=self.moments.decayed(factor),
            gaps=self.gaps.decayed(factor) if self.gaps else None,
            ledger=self.ledger.decayed(float(factor)),
        )
        return faded._of_classes_with_rows(table.decayed(factor) for table in self.categories)

    def select(self, names: Sequence[str]) -> Self:
        feature_map = self.feature_map.select(names)
        columns = {name: j for j, name in enumerate(self.feature_map.features)}
        by_name = {table.name: table for table in self.categories}
        tables = [by_name[name] for name in feature_map.categorical]
        features = [columns[name] for name in feature_map.features]
        features += indicator_places(tables, self.categories, self.numeric)
        chosen = set(feature_map.names)
        dropped = {name: "not chosen" for name in self.feature_map.names if name not in chosen}
        ledger = self.ledger + Ledger(left_out=dropped) if dropped else self.ledger
        return replace(self._of_features(features, tables), feature_map=feature_map, ledger=ledger)
