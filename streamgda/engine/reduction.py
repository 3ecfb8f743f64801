"""What a pass over a source is: a zero, a way to add a batch, and a way to merge."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Generic, Self, TypeVar

from streamgda.data.batch import Batch

State = TypeVar("State")
Second = TypeVar("Second")


class Reduction(ABC, Generic[State]):
    """The engine reduces each split from zero, and merges the results in the source's order.

    `add` and `merge` may change `state`, but must leave the value of all else as it is. A reduction
    is shared by threads, and pickled for a cluster's workers.
    """

    @property
    @abstractmethod
    def task(self) -> str:
        """For the progress bar."""

    @abstractmethod
    def zero(self) -> State:
        """The state of no rows."""

    @abstractmethod
    def add(self, state: State, batch: Batch) -> State: ...

    @abstractmethod
    def merge(self, state: State, other: State) -> State: ...

    @property
    def state_bytes(self) -> int:
        """Roughly, if it is large enough to limit how many splits run at once."""
        return 0

    def with_threads(self, threads: int) -> Self:
        """The same reduction, free to use so many threads within one `add`."""
        return self

    def of_batches(self, batches: Iterable[Batch]) -> State:
        return reduce(self.add, batches, self.zero())

    def of_states(self, states: Iterable[State]) -> State:
        """It leaves them as they are."""
        return reduce(self.merge, states, self.zero())


@dataclass(frozen=True)
class Both(Reduction[tuple[State, Second]]):
    """Two reductions in one pass."""

    first: Reduction[State]
    second: Reduction[Second]

    @property
    def task(self) -> str:
        return self.first.task

    @property
    def state_bytes(self) -> int:
        return self.first.state_bytes + self.second.state_bytes

    def zero(self) -> tuple[State, Second]:
        return self.first.zero(), self.second.zero()

    def add(self, state: tuple[State, Second], batch: Batch) -> tuple[State, Second]:
        return self.first.add(state[0], batch), self.second.add(state[1], batch)

    def merge(
        self, state: tuple[State, Second], other: tuple[State, Second]
    ) -> tuple[State, Second]:
        return self.first.merge(state[0], other[0]), self.second.merge(state[1], other[1])
