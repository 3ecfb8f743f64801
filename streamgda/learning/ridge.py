"""Penalised regression of the classes on a basis, with the penalty chosen by leave-one-out.

It is the same fit as penalised LDA, but in this form leaving a row out has a closed form.
"""

from dataclasses import dataclass

import numpy as np

from streamgda.features.basis import Functions
from streamgda.kernels.arrays import Codes, Floats, ratio
from streamgda.kernels.block import Block
from streamgda.model.factors import invert_lower
from streamgda.model.readout import Readout
from streamgda.stats.moments import Moments, Shape

_PENALTIES = 10 ** np.arange(4, -4.1, -0.5)  # stiffest first, for rows of mean weight 1
_LEAST_FREEDOM = 1e-12  # 1 − leverage, which only rounding could make less


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows as a basis reads them, with their classes by number."""

    inputs: Block
    truth: Codes
    weights: Floats
    classes: int

    @property
    def rows(self) -> int:
        return self.inputs.rows

    def _part(self, rows: slice) -> "Examples":
        return Examples(self.inputs.part(rows), self.truth[rows], self.weights[rows], self.classes)

    def first(self, most: int) -> "Examples":
        return self._part(slice(0, min(most, self.rows)))

    def last(self, most: int) -> "Examples":
        return self._part(slice(max(self.rows - most, 0), self.rows))


@dataclass(frozen=True, eq=False)
class Ridge:
    penalty: float
    shares: Floats  # (K,)
    scatter: Floats  # (width, width) of all the rows, about their mean
    slopes: Floats  # (width, K) of the fitted values, which estimate each class's probability
    explained: Floats  # (K, K) the class means' products, in the metric of the total covariance
    left_out: Floats  # (checked rows, K) each one's fitted values, were it not among the rows
    errors: Floats  # (checked rows,) their squared errors
    error: float  # the weighted sum

    def evidence(self) -> Floats:
        """What a calibration reads, for the rows as they were left out."""
        remaining = np.eye(len(self.shares)) - self.explained * self.shares
        products = np.linalg.solve(remaining, self.explained).astype(np.float64)
        readout = Readout(self.shares, products)
        return readout.evidence(readout.scores_giving(self.left_out))


def _moments(functions: Functions, examples: Examples, threads: int) -> Moments:
    moments = Moments.zeros(Shape("pooled", functions.width, examples.classes))
    slots = np.arange(examples.classes)
    for rows, tile in functions.tiles(examples.inputs):
        truth = examples.truth[rows]
        moments.add(Block.of_matrix(tile), truth, slots, examples.weights[rows], threads)
    return moments


def _axes(scatter: Floats, roughness: Floats) -> tuple[Floats, Floats]:
    """Directions, as columns, in which the roughness is I and the scatter diagonal; and that."""
    whitening = invert_lower(np.linalg.cholesky(roughness).astype(np.float64))
    spreads, rotation = np.linalg.eigh(whitening @ scatter @ whitening.T)
    return whitening.T @ rotation, np.maximum(spreads, 0)


def fit_ridge(functions: Functions, examples: Examples, checked: Examples, threads: int) -> Ridge:
    """The `checked` rows, which choose the penalty, are among the `examples`."""
    slots = np.arange(examples.classes)
    moments = _moments(functions, examples, threads)
    counts = moments.weights(slots)
    total = counts.sum()
    shares = counts / total
    centre = shares @ moments.means(slots)
    offsets = moments.means(slots) - centre
    scatter = total * moments.pooled_covariance(slots) + (offsets.T * counts) @ offsets
    axes, spreads = _axes(scatter, functions.roughness())
    class_points = offsets @ axes

    points = np.empty((checked.rows, functions.width))
    for rows, tile in functions.tiles(checked.inputs):
        np.matmul(np.subtract(tile, centre, out=tile), axes, out=points[rows])
    inverses = 1 / (spreads + _PENALTIES[:, None])
    lengths = [np.square(part) @ inverses.T for part in np.array_split(points, 16)]
    leverages = (np.concatenate(lengths) + 1 / total) * checked.weights[:, None]
    targets = (checked.truth[:, None] == slots).astype(np.float64)
    # Without a row its own class's share dips, which a calibration would learn to read.
    dips = (targets - shares) * ratio(checked.weights, total - checked.weights)[:, None]

    def under(penalty: float, inverse: Floats, leverage: Floats) -> Ridge:
        slopes = class_points.T * inverse[:, None] * counts
        residuals = targets - shares - points @ slopes
        left_out = targets - residuals / np.maximum(1 - leverage, _LEAST_FREEDOM)[:, None]
        errors = np.square(left_out.clip(0, 1) - targets).sum(axis=1)
        explained = total * (class_points * inverse) @ class_points.T
        error = float(checked.weights @ errors)
        return Ridge(
            penalty, shares, scatter, axes @ slopes, explained, left_out + dips, errors, error
        )

    candidates = map(under, _PENALTIES.tolist(), inverses, leverages.T)
    return min(candidates, key=lambda ridge: ridge.error)
