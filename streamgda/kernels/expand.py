"""Evaluating a basis, a strip of rows at a time: curves, then ramps, then bumps.

A curve maps one column to a number from 0 to 1. A ramp is a stretch of a curve. A bump is
1 / (1 + d²), where d is the distance from a landmark, after a linear map of all the curves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import kernel, routine
from streamgda.kernels.elementary import clip
from streamgda.kernels.form import Form, affine_form
from streamgda.kernels.record import REGISTERS, STRIP, Record
from streamgda.kernels.score import COORDINATES, Target, apply_form, target_of, write_results
from streamgda.kernels.simd import (
    LANES,
    Pointer,
    aligned,
    fma,
    if_less,
    load,
    pointer,
    splat,
    store,
)
from streamgda.kernels.tiles import BAND_SIZE, Layout, copied_step, padded, read_columns

_NO_PROJECTION = affine_form(np.empty((0, 0)), np.empty(0))


class Pieces(NamedTuple):
    """Functions of one value each, as sums of pieces: slope · (clip(value, low, high) − low)."""

    sources: Indices  # (functions,) which value each reads
    blanks: Floats  # (functions,) what each gives for NaN
    ends: Indices  # (functions,) where each one's pieces end
    pieces: Floats  # (pieces, 3) low, high and slope


@dataclass(frozen=True, eq=False)
class Expansion:
    """A basis, laid out for the kernel."""

    inputs: int
    curves: Pieces  # of the inputs
    ramps: Pieces  # of the curves
    to_space: Form  # from the curves to a point z among the landmarks
    to_distances: Form  # from z and |z|² to each landmark's 1 + d²

    @classmethod
    def of(
        cls, inputs: int, curves: Pieces, ramps: Pieces, metric: Floats, landmarks: Floats
    ) -> "Expansion":
        """`metric` is (curves, rank), and `landmarks` (bumps, rank)."""
        to_space = affine_form(metric.T, np.zeros(metric.shape[1]))
        slopes = np.column_stack([-2 * landmarks, np.ones(len(landmarks))])
        to_distances = affine_form(slopes, 1 + np.square(landmarks).sum(axis=1))
        return cls(inputs, curves, ramps, to_space, to_distances)

    @property
    def width(self) -> int:
        return len(self.ramps.sources) + self.to_distances.classes

    @property
    def cost(self) -> int:
        """As `Form.cost`."""
        return len(self.curves.pieces) + self.to_space.cost + self.to_distances.cost


def expand(
    expansion: Expansion, block: Block, out: Floats, projection: Form = _NO_PROJECTION
) -> Floats:
    """Fill `out` with the rows' basis functions, or with what an affine form makes of them."""
    columns = projection.classes or expansion.width
    fits = block.width == expansion.inputs and projection.width in (0, expansion.width)
    if not fits or out.shape != (block.rows, columns):
        raise ValueError("The rows, the basis and the output differ in shape.")
    forms = expansion.to_space, expansion.to_distances, projection
    sizes = block.width, len(expansion.curves.sources), forms[0].classes + 1, expansion.width
    strips = sum(padded(size) + LANES for size in (*sizes, columns)) + copied_step(block.width)
    _expand(
        (expansion.curves, expansion.ramps),
        tuple(form.record for form in forms),
        block.layout,
        block.width,
        target_of(COORDINATES, out, None),
        np.zeros(LANES + BAND_SIZE + STRIP * strips),
    )
    return out


@routine
def _evaluate(functions: Pieces, values: Pointer, out: Pointer) -> None:
    sources, blanks, ends, pieces = functions
    first = 0
    for i in range(len(sources)):
        value = load(values + sources[i] * STRIP, REGISTERS)
        total = splat(0.0, REGISTERS)
        for piece in range(first, ends[i]):
            low = pieces[piece, 0]
            total = fma(clip(value, low, pieces[piece, 1]) - low, pieces[piece, 2], total)
        first = ends[i]
        is_there = clip(value, 0.0, 1.0)  # Only NaN is not under 2 then.
        store(out + i * STRIP, if_less(is_there, 2.0, total, blanks[i]))


@routine
def _bumps(to_space: Record, to_distances: Record, curves: Pointer, z: Pointer, y: Pointer) -> None:
    apply_form(to_space, curves, z)
    length = splat(0.0, REGISTERS)
    for j in range(to_space.classes):
        coordinate = load(z + j * STRIP, REGISTERS)
        length = fma(coordinate, coordinate, length)
    store(z + to_space.classes * STRIP, length)
    apply_form(to_distances, z, y)
    for j in range(0, to_distances.classes * STRIP, STRIP):
        store(y + j, 1.0 / load(y + j, REGISTERS))


@kernel
def _expand(
    functions: tuple[Pieces, Pieces],
    records: tuple[NDArray[np.void], ...],
    layout: Layout,
    width: int,
    target: Target,
    scratch: Floats,
) -> None:
    curves, ramps = functions
    to_space = records[0][0]
    to_distances = records[1][0]
    projection = records[2][0]
    features = len(ramps.sources) + to_distances.classes
    x = aligned(pointer(scratch))
    heights = x + padded(width) * STRIP
    z = heights + len(curves.sources) * STRIP
    y = z + padded(to_space.classes + 1) * STRIP
    q = y + (features + LANES) * STRIP
    spare = q + padded(projection.classes) * STRIP
    count = target[0]
    for start in range(0, count, STRIP):
        rows = min(STRIP, count - start)
        read_columns(layout, width, start, rows, x, STRIP, spare)
        _evaluate(curves, x, heights)
        _evaluate(ramps, heights, y)
        if to_distances.classes:
            _bumps(to_space, to_distances, heights, z, y + len(ramps.sources) * STRIP)
        if projection.classes:
            apply_form(projection, y, q)
            write_results(target, start, rows, q, projection.classes, q)
        else:
            write_results(target, start, rows, y, features, y)
