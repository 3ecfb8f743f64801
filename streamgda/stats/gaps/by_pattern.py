"""Incomplete rows by class and pattern of gaps, which is all that EM needs of them.

A pattern has moments of its own, with zeros in its gaps. Until those would be smaller than its
rows, the rows are kept as they are.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np

from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats, Indices, Mask
from streamgda.stats import subtraction
from streamgda.stats.gaps.base import Gaps, Parted
from streamgda.stats.gaps.by_column import ByColumn
from streamgda.stats.gaps.loose import Grouping, LooseRows, Pattern, RowsInPlace
from streamgda.stats.moments import Moments, Shape
from streamgda.stats.subtraction import Names

BUDGET = 32_000_000  # bytes, unless the moments are so large that a few patterns need more
_FEW_PATTERNS = 32
_LARGEST_BUDGET = 32  # times BUDGET
_WORTH_A_SUMMARY = 256  # rows: fewer wait for more of their pattern, while there is room
_MOST_PARTS = 64


class TooScatteredError(InputError):
    """The rows have more patterns of gaps than one pass can keep."""

    def __init__(self, remedy: str = "Use fit() without a state, which reads the rows again"):
        super().__init__(
            f"The gaps are too scattered to summarise in one pass. {remedy}; or exclude the "
            "columns with scattered gaps, use naive Bayes, or skip incomplete rows with "
            'missing="drop" (--missing drop).'
        )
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

    @property
    def _row_bytes(self) -> int:
        return 8 * self.width + 12  # with its weight and its class

    @cached_property
    def _loose_bytes(self) -> int:
        return sum(map(len, self.parts)) * self._row_bytes

    def counts(self, room: int) -> Floats:
        counts = sum((part.in_place().counts(room) for part in self.parts), np.zeros((room, 4)))
        for moments in self.summaries.values():
            counts[: moments.room] += moments.state.counts[:room]
        return counts

    def by_column(self, room: int) -> ByColumn:
        columns = ByColumn.of_rows(self.loose.in_place(), room)
        for pattern in sorted(self.summaries):
            columns = columns.plus_moments(self.summaries[pattern], room, missing=pattern)
        return columns

    # From rows to moments.

    def _own_copy(self, pattern: Pattern, room: int) -> Moments:
        held = self.summaries.get(pattern)
        if held is None:
            return Moments.zeros(Shape(self.scatter, self.width, room))
        return held.with_room(room, in_use=held.room)

    def _summarised(
        self, rows: RowsInPlace, room: int, grouping: Grouping, chosen: Indices
    ) -> dict[Pattern, Moments]:
        """The summaries, with the rows of some patterns added in one pass over all the rows."""
        patterns = dict.fromkeys(map(grouping.pattern, chosen.tolist()))
        shape = Shape(self.scatter, self.width, room)
        stack, layers = Moments.stacked([self.summaries.get(own) for own in patterns], shape)
        first_slots = np.full(len(grouping.sizes), -1, np.int32)
        first_slots[chosen] = room * np.arange(len(chosen))
        firsts = first_slots[grouping.numbers]
        codes = np.where((firsts | rows.classes) < 0, np.int32(-1), firsts + rows.classes)
        stack.add(rows.block, codes, np.arange(stack.room), rows.uneven_weights, zeroes_gaps=True)
        # A layer keeps its whole stack alive, so those that are left behind let go of theirs.
        left = {
            own: held.unstacked() for own, held in self.summaries.items() if own not in patterns
        }
        return left | dict(zip(patterns, layers, strict=True))

    def _taking_in(self, rows: RowsInPlace, room: int, grouping: Grouping, chosen: Mask) -> Self:
        """With more rows: complete ones and the chosen patterns in moments, and the rest loose."""
        is_there = grouping.sizes > 0
        is_chosen = is_there & (chosen | grouping.is_complete)
        summaries = self.summaries
        parts = self.parts
        if is_chosen.any():
            summaries = self._summarised(rows, room, grouping, np.flatnonzero(is_chosen))
        if (is_there & ~is_chosen).any():
            parts = (*parts, rows.copied(~is_chosen[grouping.numbers]))
        return replace(self, summaries=summaries, parts=parts)

    def _are_common(self, grouping: Grouping, room: int, least: int) -> Mask:
        """Which patterns have at least so many rows, and more than their moments would take."""
        moments_as_rows = Shape(self.scatter, self.width, room).bytes / self._row_bytes
        return grouping.sizes >= max(least, moments_as_rows)

    def _with_loose_summarised(self, room: int, grouping: Grouping, chosen: Mask) -> Self:
        """Part by part, since joining them first would take as much memory again."""
        ends = np.cumsum([len(part) for part in self.parts])
        pairs = list(zip(self.parts, np.split(chosen[grouping.numbers], ends[:-1]), strict=True))
        rows = LooseRows.joined([part.where(own) for part, own in pairs]).in_place()
        rest = tuple(part.where(~own) for part, own in pairs if not own.all())
        found = rows.grouping()
        return replace(self, parts=rest)._taking_in(rows, room, found, chosen=found.sizes > 0)

    def summarising(self, room: int, patterns: Collection[Pattern] | None = None) -> Self:
        """With no loose row of some patterns, or of any."""
        if not self.parts:
            return self
        grouping = Grouping.of_parts(self.parts)
        found = map(grouping.pattern, range(len(grouping.sizes)))
        chosen = np.array([patterns is None or pattern in patterns for pattern in found], bool)
        return self._with_loose_summarised(room, grouping, chosen)

    def _parted(self) -> tuple[Self, Moments | None]:
        summaries = dict(self.summaries)
        complete = summaries.pop((), None)
        return replace(self, summaries=summaries), complete

    def most_summaries(self, room: int) -> float:
        """The budget, in units of one pattern's moments."""
        usual = BUDGET / Shape(self.scatter, self.width, room).bytes
        return min(max(usual, _FEW_PATTERNS), _LARGEST_BUDGET * usual)

    def _fits(self, room: int, loose_bytes: int, summaries: int) -> bool:
        loose_as_summaries = loose_bytes / Shape(self.scatter, self.width, room).bytes
        return loose_as_summaries + summaries <= self.most_summaries(room)

    def _tidied(self, room: int, before: Self) -> Self:
        """The loose rows are searched for common patterns each time that they grow fourfold."""
        has_grown = self._loose_bytes.bit_length() // 2 > before._loose_bytes.bit_length() // 2
        is_within_budget = self._fits(room, self._loose_bytes, len(self.summaries))
        if is_within_budget and not has_grown:
            return self if len(self.parts) <= _MOST_PARTS else replace(self, parts=(self.loose,))
        grouping = Grouping.of_parts(self.parts or [self.loose])
        is_common = self._are_common(grouping, room, _WORTH_A_SUMMARY if is_within_budget else 1)
        # Judged before any copy is made, since that would take as much memory again.
        staying = int(grouping.sizes[~is_common].sum()) * self._row_bytes
        patterns = {*self.summaries, *map(grouping.pattern, np.flatnonzero(is_common).tolist())}
        if not self._fits(room, staying, len(patterns)):
            raise TooScatteredError
        return self._with_loose_summarised(room, grouping, is_common)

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

    def plus_rows(self, rows: RowsInPlace, room: int) -> Parted:
        grouping = rows.grouping()
        is_common = self._are_common(grouping, room, _WORTH_A_SUMMARY)
        gaps, complete = self._taking_in(rows, room, grouping, is_common)._parted()
        return Parted(gaps._tidied(room, before=self), complete)

    def plus(self, other: Self, slots: Indices, room: int) -> Self:
        grown = self._with_summaries(other.summaries.items(), slots, room)
        parts = (*self.parts, *(part.renumbered(slots) for part in other.parts))
        return replace(grown, parts=parts)._tidied(room, before=self)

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

    def select(self, features: Sequence[int], room: int) -> Parted:
        def selected(pattern: Pattern, moments: Moments) -> tuple[Pattern, Moments]:
            lacking = tuple(np.flatnonzero(np.isin(features, pattern)).tolist())
            return lacking, moments.select(features, classes=moments.room)

        chosen = self._holding({}, self.loose.select(features))
        added = starmap(selected, self.summaries.items())
        chosen = chosen._with_summaries(added, np.arange(room), room)
        return Parted(*chosen.summarising(room, patterns=[()])._parted())
