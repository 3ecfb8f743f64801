"""The E-step: the moments that rows are expected to have, given what they show and a guess."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamgda.errors import InputError
from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.fill_gaps import Doubt, Guess, fill_gaps
from streamgda.stats.em.whitening import varying
from streamgda.stats.gaps.loose import RowsInPlace
from streamgda.stats.moments import Moments, Shape


class Parameters(NamedTuple):
    """Gaussians as EM moves them. There are G groups: one, or one for each class."""

    means: Floats  # (K, d) from the classes' origins
    covariances: Floats  # (G, d, d)

    def less(self, other: "Parameters") -> "Parameters":
        return Parameters(self.means - other.means, self.covariances - other.covariances)

    def transformed(self, matrices: Floats) -> "Parameters":
        """Of the rows times a matrix for each group."""
        means = (matrices @ self.means[:, :, None])[:, :, 0]
        return Parameters(means, matrices @ self.covariances @ matrices.swapaxes(1, 2))


def _symmetric(lower: Floats) -> Floats:
    return lower + np.tril(lower, -1).swapaxes(1, 2)


@dataclass(eq=False)
class Expected:
    filled: Moments  # of the rows with their expectations in their gaps, from the origins
    doubt: Doubt

    @classmethod
    def zero(cls, guess: Guess) -> Self:
        classes, width = guess.means.shape
        scatter = "pooled" if len(guess.precisions) == 1 else "class"
        doubt = Doubt(*np.zeros((2, *guess.precisions.shape)))
        return cls(Moments.zeros(Shape(scatter, width, classes)), doubt)

    def add(self, rows: RowsInPlace, guess: Guess) -> Self:
        block = Block.of_matrix(fill_gaps(*rows, guess, self.doubt))
        slots = np.arange(self.filled.room)
        with suppress(OverflowError):
            if self.filled.add(block, rows.classes, slots, rows.uneven_weights) is None:
                return self
        raise InputError(
            "Some values are so large or so small that filling the gaps overflows. Rescale the "
            'columns, or pass missing="drop" (--missing drop).'
        )

    def merge(self, other: Self) -> Self:
        self.filled.merge(other.filled, np.arange(self.filled.room))
        for mine, theirs in zip(self.doubt, other.doubt, strict=True):
            mine += theirs
        return self

    @property
    def weights(self) -> Floats:
        """(K,)."""
        return self.filled.weights(np.arange(self.filled.room))

    @property
    def absences(self) -> Floats:
        """(G, d, d) the share of each group's weight that lacks both of two features."""
        return _symmetric(self.doubt.absences) / self._group_weights

    @property
    def _group_weights(self) -> Floats:
        return self.weights.reshape(len(self.doubt.absences), -1).sum(axis=1)[:, None, None]

    def unseen_part(self, guessed: Parameters) -> Floats:
        """(G, d, d) what the gaps add to the covariances, beyond their expectations."""
        doubt = _symmetric(self.doubt.covariances) * varying(guessed.covariances)
        return doubt / self._group_weights

    def parameters(self, guessed: Parameters) -> Parameters:
        """Those of greatest likelihood: the M-step, before any rule."""
        slots = np.arange(self.filled.room)
        of_filled = self.filled.matrices(self.filled.groups(slots)) / self._group_weights
        return Parameters(self.filled.means(slots), of_filled + self.unseen_part(guessed))
