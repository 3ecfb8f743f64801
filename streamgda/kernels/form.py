"""Laying a model's numbers out as the scoring kernel reads them. See `record` for the result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Floats, address
from streamgda.kernels.record import DIAGONAL, FORM, LINEAR, PANEL, PER_CLASS, WHITENED
from streamgda.kernels.simd import LANES
from streamgda.kernels.tiles import padded

Arrays: TypeAlias = Mapping[str, Floats]  # by their field of the record


class Mixture(NamedTuple):
    """What a form of any family needs, beside its distances."""

    centre: Floats  # (d,)
    normalisers: Floats  # (G,) twice the log of what a class's density is divided by
    log_priors: Floats  # (K,)
    levels: Floats  # (levels, K) log-probabilities of categorical values
    for_gaps: Callable[[], Arrays]  # one of the `*_marginals`, for when they are needed


@dataclass(frozen=True, eq=False)
class Form:
    """One way to score rows."""

    family: int
    width: int
    classes: int
    arrays: Arrays
    for_gaps: Callable[[], Arrays] | None  # None refuses incomplete rows

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Form, tuple(getattr(self, field.name) for field in fields(self))  # No addresses.

    def _laid_out(self, arrays: Arrays) -> tuple[NDArray[np.void], Arrays]:
        """A record, and the arrays that must live as long as it does."""
        arrays = {name: np.ascontiguousarray(array, np.float64) for name, array in arrays.items()}
        record = np.zeros(1, FORM)
        record["family"] = self.family
        record["width"] = self.width
        record["classes"] = self.classes
        for name, array in arrays.items():
            record[name] = address(array)
        return record, arrays

    @cached_property
    def _plain(self) -> tuple[NDArray[np.void], Arrays]:
        return self._laid_out(self.arrays)

    @cached_property
    def _with_gaps(self) -> tuple[NDArray[np.void], Arrays]:
        return self._laid_out({**self.arrays, **(self.for_gaps() if self.for_gaps else {})})

    @property
    def record(self) -> NDArray[np.void]:
        return self._plain[0]

    @property
    def record_for_gaps(self) -> tuple[NDArray[np.void], bool]:
        """One that can score incomplete rows too, and whether its precision is diagonal."""
        record, arrays = self._with_gaps
        return record, "precision" not in arrays

    @cached_property
    def cost(self) -> int:
        """A row's work, as the number of values that could be read in that time."""
        matrices = {WHITENED: 1, PER_CLASS: self.classes}.get(self.family, 0)
        products = self.width * self.classes + self.width**2 // 2 * matrices
        return self.width + self.classes + products // 16

    def refusing_gaps(self) -> "Form":
        return replace(self, for_gaps=None)

    def of_centred_rows(self) -> "Form":
        return replace(self, arrays={**self.arrays, "centre": np.zeros(self.width)})


def _by_class(values: Floats, classes: int) -> Floats:
    """A line for each class, repeating the last up to whole registers."""
    return values[np.minimum(np.arange(padded(classes)), len(values) - 1)]


def _in_lanes(values: Floats, classes: int) -> Floats:
    groups = _by_class(values, classes).reshape(padded(classes) // LANES, LANES, *values.shape[1:])
    return np.moveaxis(groups, 1, -1)


def _panels(matrix: Floats) -> Floats:
    lines = _by_class(matrix, len(matrix))
    return lines.reshape(len(lines) // PANEL, PANEL, matrix.shape[1]).swapaxes(1, 2)


def _triangular_panels(lower: Floats) -> Floats:
    width = len(lower)
    stops = np.arange(PANEL, width + PANEL, PANEL)
    panels = np.pad(lower, ((0, stops[-1] - width), (0, 0))).reshape(-1, PANEL, width)
    return panels.swapaxes(1, 2)[np.arange(width) < stops[:, None]]


def _form(family: int, mixture: Mixture, matrix: Floats | None, **by_class: Floats) -> Form:
    classes = len(mixture.log_priors)
    by_class["normalisers"] = mixture.normalisers
    arrays = {name: _by_class(values, classes) for name, values in by_class.items()}
    arrays["centre"] = mixture.centre
    arrays["log_priors"] = mixture.log_priors
    arrays["levels"] = np.pad(mixture.levels, ((0, 0), (0, padded(classes) - classes)))
    if matrix is not None:
        arrays["matrix"] = matrix
    return Form(family, len(mixture.centre), classes, arrays, mixture.for_gaps)


def linear_form(mixture: Mixture, *, slopes: Floats, constants: Floats) -> Form:
    """q = constants + slopes·y, for the centred row y."""
    return _form(LINEAR, mixture, _panels(slopes), constants=constants)


def diagonal_form(mixture: Mixture, *, scales: Floats, means: Floats) -> Form:
    """q = |scales·(y − means)|²."""
    return _form(DIAGONAL, mixture, None, scales=scales, shifts=-means * scales)


def whitened_form(mixture: Mixture, *, lower: Floats, means: Floats) -> Form:
    """q = |lower·(y − means)|², for one lower-triangular matrix."""
    ones = np.ones((1, len(lower)))
    return _form(WHITENED, mixture, _triangular_panels(lower), scales=ones, shifts=-means @ lower.T)


def per_class_form(mixture: Mixture, *, lowers: Iterable[Floats], means: Floats) -> Form:
    """The same, with a matrix for each class."""
    matrix = np.concatenate([_triangular_panels(lower) for lower in lowers])
    return _form(PER_CLASS, mixture, matrix, shifts=-means)


def projection_form(*, centre: Floats, matrix: Floats, origin: Floats) -> Form:
    """q = matrix·(x − centre − origin), or NaN for an incomplete row."""
    form = affine_form(matrix, -matrix @ origin)
    arrays = {**form.arrays, "centre": centre}
    return replace(form, arrays=arrays, for_gaps=partial(dict, units=np.ones(1)))


def affine_form(matrix: Floats, constants: Floats, log_priors: Floats | None = None) -> Form:
    """q = constants + matrix·x, for complete rows."""
    outputs, width = matrix.shape
    zeros = np.zeros(padded(outputs))
    arrays = {
        "centre": np.zeros(width),
        "matrix": _panels(matrix),
        "constants": _by_class(constants, outputs),
        "normalisers": zeros,
        "log_priors": zeros if log_priors is None else log_priors,
    }
    return Form(LINEAR, width, outputs, arrays, None)


def softmax_form(matrix: Floats, biases: Floats) -> Form:
    """Its probabilities are softmax(biases + matrix·x). A bias may be −∞."""
    return affine_form(-2 * matrix, np.zeros(len(matrix)), biases)


class Units(NamedTuple):
    """Incomplete rows are scored in each column's own unit, which keeps pivots near 1."""

    scale: Floats  # (d,)
    inverse: Floats  # (d,) of the scale, or 0 for a column to ignore
    means: Floats  # (K, d) times `inverse`


def _marginals(units: Units, **more: Floats) -> Arrays:
    factors_and_logs = np.stack([units.inverse, -2 * np.log(units.scale)])
    return {
        "units": factors_and_logs,
        "lane_means": _in_lanes(units.means, len(units.means)),
        **more,
    }


def diagonal_marginals(units: Units, factors: Floats) -> Arrays:
    """From (G, d) inverse deviations, in those units."""
    slopes = _in_lanes(factors**2, len(units.means))
    logs = _in_lanes(2 * np.log(factors), len(units.means))
    return _marginals(units, lane_slopes=slopes, lane_logs=logs)


def shared_marginals(units: Units, precision: Floats) -> Arrays:
    slopes = _in_lanes(units.means @ precision, len(units.means))
    return _marginals(units, precision=precision, lane_slopes=slopes)


def per_class_marginals(units: Units, precisions: Floats) -> Arrays:
    return _marginals(units, precision=_in_lanes(precisions, len(units.means)))
