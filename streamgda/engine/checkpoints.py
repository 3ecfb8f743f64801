"""Saving a reduction's state as the pass goes, often enough and no more."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic

from streamgda.engine.reduction import State
from streamgda.sources.source import Split

_SHORTEST_INTERVAL = 0.25  # seconds between saves
_WORK_PER_SAVE = 20  # so that saving takes at most a twentieth of the time


class Checkpoint(ABC, Generic[State]):
    _due = 0.0

    @abstractmethod
    def advance(self, splits: Sequence[Split]) -> None:
        """Note that the state has taken in these splits."""

    @abstractmethod
    def save(self, state: State) -> None: ...

    def save_if_due(self, state: State) -> None:
        start = time.monotonic()
        if start >= self._due:
            self.save(state)
            end = time.monotonic()
            self._due = end + max(_SHORTEST_INTERVAL, _WORK_PER_SAVE * (end - start))
