"""Learning the space in which landmarks lie, so that distances count what tells classes apart.

Each round fits a small pilot model, and then stretches the space where that model is steep: along
directions, by the root of its gradients' mean outer product, as recursive feature machines do; and
within each column, by the gradients in each of its pieces. The last pilots have ramps too, so that
their bumps turn to what no single column explains.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamgda.features.basis import Functions, bumps
from streamgda.kernels.arrays import Floats, Indices
from streamgda.learning.curves import Axis
from streamgda.learning.landmarks import place_landmarks
from streamgda.learning.ramps import with_ramps
from streamgda.learning.ridge import Examples, Ridge, fit_ridge
from streamgda.storage.gda.header import Ramp

_ROUNDS_ALONE = 2
_ROUNDS_BESIDE_RAMPS = 2
_NEGLIGIBLE = 0.01  # of the steepest axis's weight
_CLEAR_GAIN = 0.95  # A pilot has few landmarks, so it favours few axes a little too much.
_PILOT_LANDMARKS = 256
_MOST_RANK = 64
_SPREAD = 0.6  # the summed variance of the rows, in a space where a bump halves at distance 1
_GRADIENT_ROWS = 3000  # for each class
_GRADIENTS = 30_000  # in all
_ROWS_TO_TRUST_A_PAIR = 60  # for each axis: with fewer, the columns are weighed more one by one
_ROWS_TO_TRUST_A_PIECE = 10
_STRETCH = 0.25  # the power of its squared gradient by which a piece or a direction grows


@dataclass(frozen=True, eq=False)
class Space:
    """Some examples, as seen through axes and a linear map."""

    blank: Functions  # without curves, for the inputs that it reads
    axes: Sequence[Axis]
    directions: Floats  # (axes, rank), up to a factor
    examples: Examples

    @cached_property
    def lengths(self) -> Floats:
        return np.array([axis.length for axis in self.axes])

    @cached_property
    def _with_curves(self) -> Functions:
        return self.blank.with_curves([axis.curve for axis in self.axes])

    @cached_property
    def heights(self) -> Floats:
        """(rows, axes) on each curve."""
        whole = tuple(Ramp(number, 0, 1, stiffness=1) for number in range(len(self.axes)))
        return replace(self._with_curves, ramps=whole).of(self.examples.inputs)

    @cached_property
    def metric(self) -> Floats:
        """(axes, rank) from the heights."""
        unscaled = self.directions * self.lengths[:, None]
        spread = (self.heights @ unscaled).var(axis=0).sum()
        return unscaled * np.sqrt(_SPREAD / spread) if spread > 1e-12 else 0 * unscaled

    @cached_property
    def points(self) -> Floats:
        return self.heights @ self.metric

    def with_landmarks(self, count: int, errors: Floats, random: Generator) -> Functions:
        """Bumps alone."""
        landmarks = place_landmarks(self.points, errors, min(count, len(errors) // 2), random)
        return replace(self._with_curves, metric=self.metric, landmarks=landmarks)


def _gradients(space: Space, pilot: Functions, slopes: Floats) -> Iterator[tuple[slice, Floats]]:
    """For each class, some rows and the (rows, axes) gradients of its bumps there."""
    total = len(space.points)
    classes = slopes.shape[1]
    count = min(total, _GRADIENT_ROWS, _GRADIENTS // classes)
    to_axes = (space.metric / space.lengths[:, None]).T
    starts = np.linspace(0, total - count, classes).astype(int).tolist()
    for start, own_slopes in zip(starts, slopes.T, strict=True):
        rows = slice(start, start + count)
        points = space.points[rows]
        pulls = np.square(bumps(points, pilot.landmarks)) * own_slopes
        yield rows, (pulls @ pilot.landmarks - pulls.sum(axis=1, keepdims=True) * points) @ to_axes


def _stretched(axis: Axis, heights: Floats, squares: Floats, counts: Floats) -> Axis:
    """By the sums of some rows' squared gradients, and the number of terms in each."""
    pieces = len(axis.curve.heights) - 1
    mean = squares.sum() / counts.sum()
    if pieces < 2 or not mean > 0:
        return axis
    # A row at a knot counts for the piece below it, whichever way it was rounded.
    places = np.searchsorted(axis.curve.heights[1:-1], heights - 1e-9)
    steepness = np.bincount(places, squares / mean, pieces) + _ROWS_TO_TRUST_A_PIECE * counts.max()
    steepness /= np.bincount(places, counts, pieces) + _ROWS_TO_TRUST_A_PIECE * counts.max()
    return axis.stretched(steepness**_STRETCH)


def _improved(space: Space, pilot: Functions, ridge: Ridge) -> Space:
    rows, width = space.heights.shape
    products = np.zeros((width, width))
    squares = np.zeros((rows, width))
    counts = np.zeros(rows)
    for part, gradients in _gradients(space, pilot, ridge.slopes[len(pilot.ramps) :]):
        products += gradients.T @ gradients
        squares[part] += np.square(gradients)
        counts[part] += 1

    trust = rows / (rows + _ROWS_TO_TRUST_A_PAIR * width)
    products = trust * products + (1 - trust) * np.diag(np.diag(products))
    steepness, directions = np.linalg.eigh(products)
    relative = np.maximum(steepness, 0) / max(steepness[-1], 1e-300)
    directions = (directions * relative**_STRETCH)[:, -_MOST_RANK:]
    columns = zip(space.axes, space.heights.T, squares.T, strict=True)
    axes = [_stretched(axis, heights, own, counts) for axis, heights, own in columns]
    return replace(space, axes=axes, directions=directions)


def _without_idle_axes(space: Space) -> Space:
    """Those below the widest gap in weight. A pilot's noise gives even an idle axis some."""
    weights = np.square(space.directions).sum(axis=1)
    rising = np.sort(weights)
    padded = rising + _NEGLIGIBLE * rising[-1] + 1e-300
    least = rising[np.argmax(padded / np.roll(padded, 1))]
    kept = space.directions * (weights >= least)[:, None]
    rotation, lengths, _ = np.linalg.svd(kept, full_matrices=False)
    rank = np.count_nonzero(weights >= least)
    return replace(space, directions=(rotation * lengths)[:, :rank])


class _Trial(NamedTuple):
    """A space, and how a pilot model does in it."""

    space: Space
    pilot: Functions
    ridge: Ridge

    def error(self) -> float:
        return self.ridge.error


def with_bumps(
    first: Space, allowances: Indices, count: int, random: Generator, threads: int
) -> Functions:
    """Ramps, and at most so many bumps, in the space whose pilot errs least."""
    examples = first.examples

    def tried(space: Space, errors: Floats, *, has_ramps: bool) -> _Trial:
        pilot = space.with_landmarks(_PILOT_LANDMARKS, errors, random)
        if has_ramps:
            pilot = with_ramps(pilot, allowances)
        return _Trial(space, pilot, fit_ridge(pilot, examples, examples, threads))

    trial = tried(first, np.ones(examples.rows), has_ramps=False)
    for _ in range(_ROUNDS_ALONE):
        trial = tried(_improved(*trial), trial.ridge.errors, has_ramps=False)
    best = trial = tried(_improved(*trial), trial.ridge.errors, has_ramps=True)
    for _ in range(_ROUNDS_BESIDE_RAMPS):
        trial = tried(_improved(*trial), trial.ridge.errors, has_ramps=True)
        best = min(best, trial, key=_Trial.error)
    narrower = tried(_without_idle_axes(best.space), best.ridge.errors, has_ramps=True)
    if narrower.error() < _CLEAR_GAIN * best.error():
        best = narrower
    return with_ramps(best.space.with_landmarks(count, best.ridge.errors, random), allowances)
