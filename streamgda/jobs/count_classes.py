"""A pass over the label alone. The first rows of a sorted source would show too few classes."""

from streamgda import limits
from streamgda.data.batch import Batch
from streamgda.data.labels import encode_label
from streamgda.data.types import Label
from streamgda.engine.engine import Engine
from streamgda.engine.reduction import Reduction
from streamgda.sources.source import Request


class _Classes(Reduction[set[Label]]):
    task = "Counting classes"

    def zero(self) -> set[Label]:
        return set()

    def add(self, state: set[Label], batch: Batch) -> set[Label]:
        return self.merge(state, set(encode_label(batch).keys))

    def merge(self, state: set[Label], other: set[Label]) -> set[Label]:
        state |= other
        limits.check_distinct(state, "The label")
        return state


def count_classes(engine: Engine) -> int:
    sizes = engine.sizes(values_per_row=1, columns=1)
    return len(engine.reduce(_Classes(), Request((), sizes)))
