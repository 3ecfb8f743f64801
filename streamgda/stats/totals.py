"""Sufficient statistics, and the views of them. `addition` and `difference` combine two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamgda.data.vocabulary import Vocabulary
from streamgda.errors import InputError, listing
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import Levels, feature_names
from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.state import ROWS, WEIGHT
from streamgda.stats.categories import Categories, indicator_places, one_hot_of
from streamgda.stats.gaps.base import Gaps
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.by_pattern import ByPattern
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.ledger import BLANK, Ledger
from streamgda.stats.moments import Moments, Shape

_OTHER_BASIS = (
    'Statistics with different bases can\'t be combined: each fit with kind="fda" learns its own. '
    "Add rows to one of them, with state= (--state) or Stats.update, or fit all the rows at once."
)


@dataclass(eq=False)
class Totals:
    """All that a Gaussian classifier needs of its rows, and the record of where they came from.

    Adding to it changes it in place, so one thread owns it.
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
        is_one_hot = not (moments.is_diagonal or feature_map.basis)  # A basis has its own.
        tables = tuple(Categories(name, is_one_hot=is_one_hot) for name in columns)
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

    def refuse_if_spent(self) -> None:
        if isinstance(self.gaps, Spent):
            self.gaps.refuse()

    @property
    def gaps_or_empty(self) -> Gaps:
        if self.gaps:
            return self.gaps
        width = self.moments.width
        return ByColumn.none(width) if self.moments.is_diagonal else ByPattern(self.scatter, width)

    def become(self, other: "Totals") -> None:
        """In one step, which no interrupt can part."""
        vars(self).update(vars(other))

    # New totals.

    def aligned(self, other: "Totals") -> "Totals":
        """`other` with its columns in this order."""
        mine = self.feature_map
        theirs = other.feature_map
        if mine.names and theirs.names and mine.basis != theirs.basis:
            raise InputError(_OTHER_BASIS)
        if (
            (mine.names or mine.normalizes)
            and theirs.names
            and mine.normalizes != theirs.normalizes
        ):
            raise InputError(
                "Statistics of normalised rows can't be combined with those of plain ones. Gather "
                "both with the same normalize."
            )
        if other.scatter != self.scatter:
            self.refuse_if_spent()
            other.refuse_if_spent()
            raise InputError(
                f'Statistics with scatter="{self.scatter}" and scatter="{other.scatter}" can\'t be '
                "combined. Gather both the same way."
            )
        if not (mine.names and theirs.names) or mine == theirs:
            return other
        if mine.stands_for(theirs):
            return replace(other.copy(), feature_map=mine)
        if unshared := mine.difference(theirs):
            raise InputError(
                f"The statistics differ in the features {listing(unshared)}. Use select() to cut "
                "both to the same ones."
            )
        return other.select(mine.names)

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

    def laid_out(self, categories: Sequence[Categories]) -> Self:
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
        return chosen.laid_out([table.take(slots) for table in self.categories])

    def in_order(self) -> Self:
        """With sorted levels, and patterns of sorted classes. It may be these totals themselves."""
        return self.of_classes(self.order) if self.categories or self.gaps else self

    def without_indicators(self) -> Self:
        """With every categorical column only counted."""
        return self.copy().laid_out([table.counted() for table in self.categories])

    def by_column(self) -> Self:
        """Diagonal totals of the numeric features, with every row in `gaps`."""
        gaps = self.gaps_or_empty
        assert isinstance(gaps, ByColumn | ByPattern)
        room = len(self.classes)
        columns = gaps.by_column(room)
        return replace(
            self,
            moments=Moments.zeros(Shape("diagonal", self.numeric, room)),
            categories=tuple(table.counted() for table in self.categories),
            gaps=columns.plus_moments(self.moments, room).of_features(range(self.numeric)),
            shares_moments=False,
        )

    def without_emptied(self) -> Self:
        """Without the classes, levels and patterns that have no rows left."""
        return self._with_gaps(self.gaps).of_classes(np.flatnonzero(self.counts[:, WEIGHT]))

    def decayed(self, factor: float) -> Self:
        faded = replace(
            self,
            moments=self.moments.decayed(factor),
            gaps=self.gaps.decayed(factor) if self.gaps else None,
            ledger=self.ledger.decayed(float(factor)),
        )
        tables = [table.decayed(factor) for table in self.categories]
        return faded.laid_out(tables).without_emptied()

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
