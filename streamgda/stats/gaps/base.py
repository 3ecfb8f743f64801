"""The algebra that any summary of incomplete rows has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

from streamgda.kernels.arrays import Floats, Indices
from streamgda.stats.gaps.loose import RowsInPlace
from streamgda.stats.moments import Moments
from streamgda.stats.subtraction import Names


class Parted(NamedTuple):
    """A summary, and the moments of any complete rows that it doesn't hold."""

    gaps: "Gaps"
    complete: Moments | None


class Gaps(ABC):
    """It never changes.

    Its classes have the same slots as in the moments of the complete rows. `room` is their number.
    """

    @abstractmethod
    def counts(self, room: int) -> Floats:
        """(room, 4), as the moments keep theirs."""

    @abstractmethod
    def plus_rows(self, rows: RowsInPlace, room: int) -> Parted: ...

    @abstractmethod
    def plus(self, other: Self, slots: Indices, room: int) -> Self:
        """Other's class c is class slots[c] here."""

    @abstractmethod
    def minus(self, other: Self, slots: Indices, names: Names) -> Self: ...

    @abstractmethod
    def decayed(self, factor: float) -> Self: ...

    @abstractmethod
    def take(self, slots: Indices, room: int) -> Self:
        """Some classes, in a new order."""

    @abstractmethod
    def select(self, features: Sequence[int], room: int) -> Parted:
        """As `Moments.select`."""
