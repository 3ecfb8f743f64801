"""A frozen basis: the functions of a row on which flexible discriminant analysis is LDA."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import msgspec
import numpy as np

from streamgda.calibration.calibration import Calibration
from streamgda.features.one_hot import Levels, feature_names
from streamgda.features.profile import Profile
from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.expand import Expansion, Pieces, expand
from streamgda.storage.gda.header import Curve, Ramp

LARGEST_KNOT = 1e300
FINEST_STEP = 1e-300  # between knots, so that no slope overflows

_TILE_ROWS = 2048
_JITTER = 1e-3  # Landmarks may nearly coincide, and their differences must still cost something.


def squared_distances(points: Floats, landmarks: Floats) -> Floats:
    squares = points @ (-2 * landmarks.T)
    squares += np.square(points).sum(axis=1, keepdims=True)
    squares += np.square(landmarks).sum(axis=1)
    return squares


def bumps(points: Floats, landmarks: Floats) -> Floats:
    """(points, landmarks), for points that lie in the landmarks' space already."""
    values = squared_distances(points, landmarks)
    values += 1
    return np.reciprocal(values, out=values)


def roughness_of_bumps(landmarks: Floats) -> Floats:
    """The Gram matrix in their kernel's own norm, which charges least for smooth functions."""
    return bumps(landmarks, landmarks) + _JITTER * np.eye(len(landmarks))


def _pieces(curves: Sequence[Curve]) -> Pieces:
    parts = [
        np.column_stack([c.knots[:-1], c.knots[1:], np.diff(c.heights) / np.diff(c.knots)])
        for c in curves
    ]
    return Pieces(
        sources=np.array([curve.column for curve in curves], np.int64),
        blanks=np.array([curve.blank for curve in curves], np.float64),
        ends=np.array(list(accumulate(map(len, parts))), np.int64),
        pieces=np.concatenate([np.empty((0, 3)), *parts]),
    )


@dataclass(frozen=True, eq=False)
class Functions:
    """Ramps of single columns, and then a bump at each landmark. `kernels.expand` defines them.

    They read a block of the numeric inputs, followed by the indicators of `levels`.
    """

    numbers: int
    levels: tuple[Levels, ...]  # of each categorical column, those that have indicators
    curves: tuple[Curve, ...]
    ramps: tuple[Ramp, ...]
    metric: Floats  # (curves, rank) into the landmarks' space
    landmarks: Floats  # (bumps, rank)

    @property
    def width(self) -> int:
        return len(self.ramps) + len(self.landmarks)

    @cached_property
    def expansion(self) -> Expansion:
        ramps = [Curve(ramp.curve, (ramp.low, ramp.high), (0, 1), 0) for ramp in self.ramps]
        inputs = self.numbers + sum(map(len, self.levels))
        pieces = _pieces(self.curves), _pieces(ramps)
        return Expansion.of(inputs, *pieces, self.metric, self.landmarks)

    def with_curves(self, curves: Sequence[Curve]) -> "Functions":
        """Those alone, of the same inputs."""
        no_metric = np.empty((len(curves), 0))
        return Functions(self.numbers, self.levels, tuple(curves), (), no_metric, np.empty((0, 0)))

    def columns(self, numbers: Sequence[str]) -> list[str]:
        """The column of each input, from those of the numeric ones."""
        return [*numbers, *(own.column for own in self.levels for _ in range(len(own)))]

    def names(self, numbers: Sequence[str]) -> tuple[str, ...]:
        """Of the functions, from those of the numeric inputs."""
        inputs = feature_names(numbers, self.levels)
        names = []
        for ramp in self.ramps:
            curve = self.curves[ramp.curve]
            name = inputs[curve.column]
            if not curve.knots:
                name += " is missing"
            elif curve.column < self.numbers:
                low, high = np.interp([ramp.low, ramp.high], curve.heights, curve.knots)
                name += f" from {low:.6g} to {high:.6g}"
            names.append(name)
        return *names, *(f"landmark {i + 1}" for i in range(len(self.landmarks)))

    def roughness(self) -> Floats:
        """(width, width) what the penalty charges for coefficients, as a quadratic form."""
        count = len(self.ramps)
        matrix = np.diag([ramp.stiffness for ramp in self.ramps] + [0.0] * len(self.landmarks))
        matrix[count:, count:] = roughness_of_bumps(self.landmarks)
        return matrix

    def of(self, inputs: Block) -> Floats:
        """(rows, width)."""
        return expand(self.expansion, inputs, np.empty((inputs.rows, self.width)))

    def tiles(self, inputs: Block) -> Iterator[tuple[slice, Floats]]:
        """The same, for a few rows at a time. Each tile overwrites the last."""
        tile = np.empty((min(inputs.rows, _TILE_ROWS), self.width))
        for start in range(0, inputs.rows, _TILE_ROWS):
            rows = slice(start, min(start + _TILE_ROWS, inputs.rows))
            yield rows, expand(self.expansion, inputs.part(rows), tile[: rows.stop - start])


@dataclass(frozen=True, eq=False)
class Basis:
    """Functions, with all else that was learnt from the same sample."""

    functions: Functions
    penalty: float  # times the roughness, it is added to the pooled scatter
    calibration: Calibration
    influence: Mapping[str, float]  # by input column, from 0 to 1
    profile: Profile

    @property
    def ranked_columns(self) -> list[tuple[str, float]]:
        """With their influence, greatest first."""
        return sorted(self.influence.items(), key=lambda pair: -pair[1])

    @cached_property
    def _digest(self) -> bytes:
        """The same for equal bases, in any process."""
        functions = self.functions
        calibration = self.calibration
        facts = (
            [own.feature_names for own in functions.levels],
            functions.curves,
            functions.ramps,
            self.penalty,
            self.influence,
            calibration.terms,
            calibration.classes.to_text(),
            str(calibration.classes.type),
        )
        digest = hashlib.blake2b(msgspec.json.encode(facts))
        for array in (functions.metric, functions.landmarks, calibration.biases, calibration.mix):
            digest.update(array.tobytes())
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Basis) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)
