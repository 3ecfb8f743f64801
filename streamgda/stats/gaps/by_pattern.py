"""Incomplete rows by class and pattern of gaps, which is all that EM needs of them.

A pattern has moments of its own, with zeros in its gaps. Until those would be smaller than its
rows, the rows are kept as they are.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np

from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats, Indices, Mask
from streamgda.kernels.block import Block
from streamgda.stats import subtraction
from streamgda.stats.gaps.base import Gaps, Selected
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.loose import Grouping, LooseRows, Pattern
from streamgda.stats.moments import Moments, Shape
from streamgda.stats.subtraction import Names

BUDGET = 64_000_000  # bytes, or twice the complete rows' moments if that is more
_WORTH_A_CALL = 256  # rows: fewer wait for more of their pattern, while there is room
_MOST_PARTS = 64


class TooScatteredError(InputError):
    """The rows have more patterns of gaps than one pass can keep."""

    cause = f"The gaps are too scattered to summarise in {BUDGET // 10**6} MB"
    alternatives = (
        "exclude the columns with scattered gaps, use naive Bayes, or skip incomplete rows with "
        'missing="drop" (--missing drop)'
    )

    def __init__(self, remedy: str = "Use fit() without a state, which reads the rows again"):
        super().__init__(f"{self.cause}. {remedy}; or {self.alternatives}.")
        self.remedy = remedy

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.remedy,)


@dataclass(frozen=True, eq=False)
class ByPattern(Gaps):
    scatter: str
    width: int
    summaries: Mapping[Pattern, Moments] = field(default_factory=dict)
    parts: tuple[LooseRows, ...] = ()  # not joined at once, so that adding a row copies no others

    @property
    def loose(self) -> LooseRows:
        return LooseRows.joined(self.parts or [LooseRows.none(self.width)])

    @cached_property
    def _loose_bytes(self) -> int:
        return sum(part.bytes for part in self.parts)

    def counts(self, room: int) -> Floats:
        counts = sum((part.counts(room) for part in self.parts), np.zeros((room, 4)))
        for moments in self.summaries.values():
            counts[: moments.room] += moments.state.counts[:room]
        return counts

    def by_column(self, room: int) -> ByColumn:
        columns = ByColumn.of_rows(self.loose, room)
        for pattern in sorted(self.summaries):
            columns = columns.plus_moments(self.summaries[pattern], room, missing=pattern)
        return columns

    # From rows to moments.

    def _own_copy(self, pattern: Pattern, room: int) -> Moments:
        held = self.summaries.get(pattern)
        if held is None:
            return Moments.zeros(Shape(self.scatter, self.width, room))
        return held.with_room(room, in_use=held.room)

    def _taking_in(self, rows: LooseRows, room: int, choose: Callable[[Grouping], Mask]) -> Self:
        """With more rows: those of the chosen patterns in moments, and the others loose."""
        if not len(rows):
            return self
        grouping = rows.grouping()
        is_chosen = choose(grouping)
        summaries = dict(self.summaries)
        for pattern, members in grouping.members(is_chosen):
            own = rows.take(members)
            own.values[:, pattern] = 0
            summaries[pattern] = self._own_copy(pattern, room)
            block = Block.of_matrix(own.values)
            summaries[pattern].add(block, own.classes, np.arange(room), own.weights)
        rest = rows.where(~is_chosen[grouping.numbers])
        parts = (*self.parts, rest) if len(rest) else self.parts
        if len(parts) > _MOST_PARTS:
            parts = (LooseRows.joined(parts),)
        return replace(self, summaries=summaries, parts=parts)

    def _taking_in_common(self, rows: LooseRows, room: int, least: int = _WORTH_A_CALL) -> Self:
        enough = max(least, Shape(self.scatter, self.width, room).bytes // (8 * self.width + 12))
        return self._taking_in(rows, room, lambda grouping: grouping.sizes >= enough)

    def summarising(self, room: int, patterns: Collection[Pattern] | None = None) -> Self:
        """With no loose row of some patterns, or of any."""

        def choose(grouping: Grouping) -> Mask:
            found = map(grouping.pattern, range(len(grouping.sizes)))
            return np.array([patterns is None or pattern in patterns for pattern in found])

        return replace(self, parts=())._taking_in(self.loose, room, choose)

    def most_summaries(self, room: int) -> float:
        return max(BUDGET / Shape(self.scatter, self.width, room).bytes, 2)

    def _is_within_budget(self, room: int) -> bool:
        loose_as_summaries = self._loose_bytes / Shape(self.scatter, self.width, room).bytes
        return loose_as_summaries + len(self.summaries) <= self.most_summaries(room)

    def _tidied(self, room: int, before: Self) -> Self:
        """The loose rows are searched for common patterns whenever they have doubled."""
        tidy = self
        if self._loose_bytes.bit_length() > before._loose_bytes.bit_length():
            tidy = replace(self, parts=())._taking_in_common(self.loose, room)
        if not tidy._is_within_budget(room):
            tidy = replace(tidy, parts=())._taking_in_common(tidy.loose, room, least=1)
            if not tidy._is_within_budget(room):
                raise TooScatteredError
        return tidy

    def _with_summaries(
        self, added: Iterable[tuple[Pattern, Moments]], slots: Indices, room: int
    ) -> Self:
        summaries = dict(self.summaries)
        grown = replace(self, summaries=summaries)
        for pattern, moments in added:
            summaries[pattern] = grown._own_copy(pattern, room)
            summaries[pattern].merge(moments, slots[: moments.room])
        return grown

    # Algebra.

    def plus_rows(self, rows: LooseRows, room: int) -> Self:
        return self._taking_in_common(rows, room)._tidied(room, before=self)

    def plus(self, other: Self, slots: Indices, room: int) -> Self:
        grown = self._with_summaries(other.summaries.items(), slots, room)
        added = other.loose.renumbered(slots)
        return grown._taking_in_common(added, room)._tidied(room, before=self)

    def minus(self, other: Self, slots: Indices, names: Names) -> Self:
        patterns = {*self.summaries, *other.summaries}
        room = len(names.classes)
        whole = self.summarising(room, patterns)
        part = other.summarising(len(slots), patterns)
        summaries = dict(whole.summaries)
        for pattern, taken in part.summaries.items():
            summaries[pattern] = whole._own_copy(pattern, room)
            subtraction.subtract(summaries[pattern], taken, slots[: taken.room], names)
        return self._holding(summaries, whole.loose.minus(part.loose.renumbered(slots)))

    def _holding(self, summaries: Mapping[Pattern, Moments], loose: LooseRows) -> Self:
        kept = {pattern: own for pattern, own in summaries.items() if own.state.counts.any()}
        parts = (loose,) if len(loose) else ()
        return replace(self, width=loose.values.shape[1], summaries=kept, parts=parts)

    def decayed(self, factor: float) -> Self:
        summaries = {pattern: own.decayed(factor) for pattern, own in self.summaries.items()}
        return self._holding(summaries, self.loose.decayed(factor))

    def take(self, slots: Indices, room: int) -> Self:
        numbers = np.full(room, -1)
        numbers[slots] = np.arange(len(slots))
        summaries = {own: self._own_copy(own, room).take(slots) for own in self.summaries}
        return self._holding(summaries, self.loose.renumbered(numbers))

    def select(self, features: Sequence[int], room: int) -> Selected:
        def selected(pattern: Pattern, moments: Moments) -> tuple[Pattern, Moments]:
            lacking = tuple(np.flatnonzero(np.isin(features, pattern)).tolist())
            return lacking, moments.select(features, classes=moments.room)

        chosen = self._holding({}, self.loose.select(features))
        added = starmap(selected, self.summaries.items())
        chosen = chosen._with_summaries(added, np.arange(room), room).summarising(room, [()])
        summaries = dict(chosen.summaries)
        complete = summaries.pop((), None)
        return Selected(replace(chosen, summaries=summaries), complete)
