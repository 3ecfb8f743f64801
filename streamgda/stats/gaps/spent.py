"""The mark of totals that serve one model, having let go of what others would need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np

from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats, Indices
from streamgda.stats.gaps.base import Gaps
from streamgda.stats.gaps.loose import RowsInPlace
from streamgda.stats.subtraction import Names
from streamgda.storage.gda.header import Filling

_RARE = (
    "a model's file leaves out what would show single rows, such as rare gaps and levels",
    "Keep the statistics in a file of their own, with state= (--state) or Stats.save, and use that",
)
_SCATTERED = (
    "their gaps were too scattered to keep",
    "Fit the model that you want on all its rows",
)


@dataclass(frozen=True, eq=False)
class Spent(Gaps):
    """The moments hold the filled rows. They would be filled otherwise beside any other rows."""

    filling: Filling

    def refuse(self, action: str = "be merged, changed or cut") -> NoReturn:
        cause, remedy = _SCATTERED if self.filling.passes > 1 else _RARE
        raise InputError(f"These statistics can't {action} exactly: {cause}. {remedy}.")

    def counts(self, room: int) -> Floats:
        return np.zeros((room, 4))

    def take(self, slots: Indices, room: int) -> Self:
        return self

    def plus_rows(self, rows: RowsInPlace, room: int) -> NoReturn:
        self.refuse()

    def plus(self, other: Self, slots: Indices, room: int) -> NoReturn:
        self.refuse()

    def minus(self, other: Self, slots: Indices, names: Names) -> NoReturn:
        self.refuse()

    def decayed(self, factor: float) -> NoReturn:
        self.refuse()

    def select(self, features: Sequence[int], room: int) -> NoReturn:
        self.refuse()
