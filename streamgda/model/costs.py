"""What each mistake costs, and the prediction that costs least."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.form import Form, affine_form
from streamgda.kernels.score import BEST, score
from streamgda.text import Json

Change = tuple[int, int, float]  # true class, predicted class, cost

_MOST_DENSE_CLASSES = 256
_CHUNK_VALUES = 1 << 20


class Costs(ABC):
    """costs[true][predicted], by the classes' numbers."""

    @staticmethod
    def of_changes(classes: int, changes: Mapping[tuple[int, int], float]) -> "Costs":
        """The 0-1 loss, with some entries changed."""
        sparse = SparseCosts(
            classes, tuple((i, j, cost) for (i, j), cost in sorted(changes.items()))
        )
        return DenseCosts(sparse.to_matrix()) if classes <= _MOST_DENSE_CLASSES else sparse

    @abstractmethod
    def to_matrix(self) -> Floats: ...

    @abstractmethod
    def to_json(self) -> Json: ...

    @abstractmethod
    def changes(self) -> Iterator[Change]:
        """The entries that may differ from the 0-1 loss."""

    @abstractmethod
    def among(self, kept: Indices) -> "Costs":
        """For some of the classes."""

    @abstractmethod
    def risks(self, proba: Floats) -> Floats:
        """(n, K) each prediction's expected cost, up to a term that is the same along a row."""

    def cheapest(self, proba: Floats) -> Indices:
        """(n,) the class of least expected cost."""
        return self.risks(proba).argmin(axis=1)


@dataclass(frozen=True, eq=False)
class DenseCosts(Costs):
    matrix: Floats

    def to_matrix(self) -> Floats:
        return self.matrix

    def to_json(self) -> Json:
        return self.matrix.tolist()

    def changes(self) -> Iterator[Change]:
        for true, predicted in np.argwhere(self.matrix != 1 - np.eye(len(self.matrix))).tolist():
            yield true, predicted, float(self.matrix[true, predicted])

    def among(self, kept: Indices) -> Costs:
        return DenseCosts(self.matrix[np.ix_(kept, kept)])

    def risks(self, proba: Floats) -> Floats:
        return proba @ self.matrix

    @cached_property
    def _form(self) -> Form:
        """On rows of probabilities, its best class is the one of least expected cost."""
        return affine_form(self.matrix.T, np.zeros(len(self.matrix)))

    def cheapest(self, proba: Floats) -> Indices:
        best = np.empty(len(proba), np.int64)
        score(self._form, Block.of_matrix(proba), BEST, proba[:, :0], best=best)
        return best


@dataclass(frozen=True, eq=False)
class SparseCosts(Costs):
    """For many classes, whose whole matrix would be gigabytes."""

    classes: int
    changed: tuple[Change, ...]

    def to_matrix(self) -> Floats:
        matrix = 1 - np.eye(self.classes)
        for true, predicted, cost in self.changed:
            matrix[true, predicted] = cost
        return matrix

    def to_json(self) -> Json:
        return {"changes": [list(change) for change in self.changed]}

    def changes(self) -> Iterator[Change]:
        return iter(self.changed)

    def among(self, kept: Indices) -> Costs:
        new = {old: number for number, old in enumerate(kept.tolist())}
        changed = ((new[i], new[j], cost) for i, j, cost in self.changed if i in new and j in new)
        return SparseCosts(len(kept), tuple(changed))

    @cached_property
    def _by_prediction(self) -> tuple[Indices, Indices, Floats]:
        """The changes' true and predicted classes, and what they add to the 0-1 loss."""
        table = np.array(sorted(self.changed, key=lambda change: change[1])).reshape(-1, 3)
        true, predicted = table[:, :2].T.astype(np.intp)
        return true, predicted, table[:, 2] - (true != predicted)

    def risks(self, proba: Floats) -> Floats:
        true, predicted, extra = self._by_prediction
        risks = -proba
        step = _CHUNK_VALUES // max(len(proba), 1) + 1
        for start in range(0, len(true), step):
            part = slice(start, start + step)
            columns, firsts = np.unique(predicted[part], return_index=True)
            risks[:, columns] += np.add.reduceat(proba[:, true[part]] * extra[part], firsts, axis=1)
        return risks
