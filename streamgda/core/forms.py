"""Laying a solved model out for the scoring kernels. `kernels.form` describes the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgda.core import whitening
from streamgda.core.whitening import Whitening
from streamgda.kernels import marginal, score
from streamgda.kernels.block import Block, address
from streamgda.kernels.form import DIAGONAL, FORM, LINEAR, PANEL, PER_CLASS, WHITENED
from streamgda.kernels.moments import Floats
from streamgda.kernels.simd import LANES
from streamgda.kernels.tiles import padded

Arrays = dict[str, Floats]

# A linear score cancels terms the size of a class's squared distance from the centre.
_FARTHEST_LINEAR = 1e5


@dataclass
class Form:
    """One way to score rows."""

    family: int
    width: int
    classes: int
    arrays: Arrays
    for_incomplete: Callable[[], Arrays] | None  # None refuses incomplete rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # No addresses.

    def _record(self, arrays: Arrays, workspace: int) -> tuple[NDArray[np.void], int, Arrays]:
        arrays = {name: np.ascontiguousarray(array, np.float64) for name, array in arrays.items()}
        record = np.zeros(1, FORM)
        record["family"] = self.family
        record["width"] = self.width
        record["classes"] = self.classes
        for name, array in arrays.items():
            record[name] = address(array)
        return record, score.scratch_size(self.width, self.classes) + workspace, arrays

    @cached_property
    def _complete(self) -> tuple[NDArray[np.void], int, Arrays]:
        return self._record(self.arrays, 0)

    @cached_property
    def _incomplete(self) -> tuple[NDArray[np.void], int, Arrays]:
        extra = self.for_incomplete() if self.for_incomplete else {}
        workspace = marginal.workspace_size(self.width, "precision" not in extra)
        return self._record(self.arrays | extra, workspace)

    @property
    def record(self) -> NDArray[np.void]:
        return self._complete[0]

    @property
    def cost(self) -> int:
        """A row's work, as the number of values that could be read in that time."""
        products = self.width * self.classes
        if self.family in (WHITENED, PER_CLASS):
            products += self.width**2 // 2 * (self.classes if self.family == PER_CLASS else 1)
        return self.width + self.classes + products // 16

    def run(
        self, block: Block, levels: NDArray[np.int32], output: int, out: Floats, best: int = 0
    ) -> int:
        """Fill `out`, contiguous along one axis. Returns the rows done before any fault."""
        row_step, column_step = out.strides
        where = levels, output, address(out), row_step // 8, column_step // 8, best
        record, scratch, _alive = self._complete
        done = score.score(record, block.layout, block.rows, *where, np.empty(scratch))
        if done < block.rows:
            record, scratch, _alive = self._incomplete
            done = score.score(record, block.layout, block.rows, *where, np.empty(scratch))
        return done


def _by_class(values: Floats, classes: int) -> Floats:
    """A line for each class, repeating the last up to whole registers."""
    return values[np.minimum(np.arange(padded(classes)), len(values) - 1)]


def _in_lanes(values: Floats, classes: int) -> Floats:
    groups = _by_class(values, classes).reshape(padded(classes) // LANES, LANES, *values.shape[1:])
    return np.moveaxis(groups, 1, -1)


def _panels(matrix: Floats) -> Floats:
    lines = _by_class(matrix, len(matrix))
    return lines.reshape(len(lines) // PANEL, PANEL, matrix.shape[1]).swapaxes(1, 2)


def _triangular(factor: Floats, rows: int) -> Floats:
    """A lower-triangular matrix that gives the same lengths as the factor's first rows."""
    if rows == len(factor) and not np.triu(factor, 1).any():
        return factor
    lower = np.zeros_like(factor)
    # Largest rows first: they may be 10⁵ times the rest.
    lower[len(factor) - rows :] = np.flip(np.linalg.qr(np.flip(factor[:rows]), mode="r"))
    return lower


def _triangular_panels(lower: Floats) -> Floats:
    width = len(lower)
    stops = np.arange(PANEL, width + PANEL, PANEL)
    panels = np.pad(lower, ((0, stops[-1] - width), (0, 0))).reshape(-1, PANEL, width)
    return panels.swapaxes(1, 2)[np.arange(width) < stops[:, None]]


def _for_incomplete(solved: Whitening, family: int, posterior: bool) -> Arrays:
    classes = len(solved.means)
    scaled = solved.factors * solved.scale
    units = np.where(solved.constant & posterior, 0.0, 1 / solved.scale)
    means = solved.means * units
    arrays = {
        "units": np.stack([units, -2 * np.log(solved.scale)]),
        "lane_means": _in_lanes(means, classes),
    }
    if scaled.ndim == 2:
        slopes = _in_lanes(scaled**2, classes)
        logs = _in_lanes(2 * np.log(scaled), classes)
        return arrays | {"lane_slopes": slopes, "lane_logs": logs}
    precisions = scaled.swapaxes(1, 2) @ scaled
    if family == PER_CLASS:
        return arrays | {"precision": _in_lanes(precisions, classes)}
    return arrays | {
        "precision": precisions,
        "lane_slopes": _in_lanes(means @ precisions[0], classes),
    }


def gaussian_form(solved: Whitening, common: Arrays, posterior: bool) -> Form:
    """A form for posteriors, which may drop whatever all classes share, or else for distances."""
    (classes, width) = solved.means.shape
    factors = solved.factors
    means = solved.means
    kept = solved.kept if posterior else np.ones(width, bool)
    shared = len(factors) == 1
    whitened = whitening.apply(factors[0], kept, means)
    lengths = np.square(whitened).sum(axis=1)
    if posterior and shared and width and lengths.max() < _FARTHEST_LINEAR:
        slopes = -2 * whitening.apply_transposed(factors[0], kept, whitened)
        family = LINEAR
        arrays = {"matrix": _panels(slopes), "constants": lengths}
    elif factors.ndim == 2:
        family = DIAGONAL
        arrays = {"scales": factors * kept, "shifts": -means * (factors * kept)}
    elif shared:
        lower = _triangular(factors[0], kept.sum())
        family = WHITENED
        arrays = {"matrix": _triangular_panels(lower)}
        arrays |= {"scales": np.ones((1, width)), "shifts": -means @ lower.T}
    else:
        panels = [_triangular_panels(_triangular(factor, kept.sum())) for factor in factors]
        family = PER_CLASS
        arrays = {"matrix": np.concatenate(panels), "shifts": -means}
    arrays["normalisers"] = solved.log_determinants + width * np.log(2 * np.pi)
    arrays = {k: v if k == "matrix" else _by_class(v, classes) for k, v in arrays.items()}
    incomplete = partial(_for_incomplete, solved, family, posterior)
    return Form(family, width, classes, arrays | common, incomplete)


def projection_form(centre: Floats, matrix: Floats, origin: Floats) -> Form:
    """A form whose q is matrix·(x − centre − origin)."""
    constants = _by_class(-matrix @ origin, len(matrix))
    arrays = {"centre": centre, "matrix": _panels(matrix), "constants": constants}
    return Form(LINEAR, len(centre), len(matrix), arrays, partial(dict, units=np.ones(1)))


def cost_form(costs: Floats) -> Form:
    """A form on rows of probabilities, whose best class is the one of least expected cost."""
    zeros = np.zeros(padded(len(costs)))
    arrays = dict.fromkeys(("centre", "constants", "normalisers", "log_priors"), zeros)
    return Form(LINEAR, len(costs), len(costs), arrays | {"matrix": _panels(costs.T)}, None)
