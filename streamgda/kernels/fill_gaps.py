"""The E-step of EM: each missing value as its expectation, given the rest of its row.

With P the precision, M the missing features and r a residual with zeros in M, those features have
    mean  μ_M − (P_MM)⁻¹·(P·r)_M        covariance  (P_MM)⁻¹,
so a row costs one small factorisation, which rows in a run of one pattern share.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import inline, kernel
from streamgda.kernels.simd import (
    LANES,
    Pointer,
    aligned,
    fma,
    if_less,
    lane_sum,
    load,
    load_first,
    nan_bits,
    pointer,
    splat,
    store,
    store_first,
)
from streamgda.kernels.tiles import BAND, Layout, band_scratch, padded, read_rows

_WORD = 64  # bits


class Guess(NamedTuple):
    """Gaussians to fill by. There are G groups: one, or one for each class."""

    origins: Floats  # (K, d) what each class's rows are measured from
    means: Floats  # (K, d) from there
    precisions: Floats  # (G, d, d)


class Doubt(NamedTuple):
    """What filling leaves out, as weighted sums over rows. Only the lower triangles are kept."""

    covariances: Floats  # (G, d, d) of the missing features, given the rest
    absences: Floats  # (G, d, d) the weight of the rows that lack both features


class _Rows(NamedTuple):
    classes: Codes
    weights: Floats
    out: Floats


class _Sums(NamedTuple):
    """One group's doubt."""

    covariances: Pointer
    absences: Pointer


class _Pattern(NamedTuple):
    missing: Pointer  # the features, by number
    size: int
    lower: Pointer  # (size, size) Cholesky's factor of P_MM, with the inverses of its diagonal


def fill_gaps(block: Block, classes: Codes, weights: Floats, guess: Guess, doubt: Doubt) -> Floats:
    """The filled rows, measured from their origins. It adds to `doubt`.

    Rows of the class -1 are passed over, and left arbitrary.
    """
    width = block.width
    groups = len(guess.precisions)
    is_sound = (
        guess.origins.shape == guess.means.shape == (len(guess.means), width)
        and {own.shape for own in (guess.precisions, *doubt)} == {(groups, width, width)}
        and groups in (1, len(guess.means))
        and block.rows == len(classes) == len(weights)
        and classes.max(initial=-1) < len(guess.means)
    )
    if not is_sound:
        raise ValueError("The rows and the Gaussians differ in shape.")
    guess = Guess(*map(np.ascontiguousarray, guess))
    out = np.empty((block.rows, width))
    scratch = np.empty(2 * width**2 + 2 * padded(width) + len(band_scratch(width, block.rows)))
    places = np.empty(2 * width + 2, np.int64)
    _fill_gaps(block.layout, _Rows(classes, weights, out), guess, doubt, scratch, places)
    return out


@inline
def _short_dot(first: Pointer, second: Pointer, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += first[j] * second[j]
    return total


@inline
def _factorise(pattern: _Pattern, precision: Pointer, width: int) -> None:
    missing, size, lower = pattern
    for i in range(size):
        line = lower + i * size
        for j in range(i + 1):
            above = lower + j * size
            rest = precision[missing[i] * width + missing[j]] - _short_dot(line, above, j)
            line[j] = 1 / math.sqrt(rest) if i == j else rest * above[j]


@inline
def _solve(pattern: _Pattern, values: Pointer) -> None:
    """Multiply by (P_MM)⁻¹ in place. Substitution keeps the digits that an inverse would lose."""
    _, size, lower = pattern
    for i in range(size):
        line = lower + i * size
        values[i] = (values[i] - _short_dot(line, values, i)) * line[i]
    for i in range(size - 1, -1, -1):
        line = lower + i * size
        values[i] *= line[i]
        for j in range(i):
            values[j] -= line[j] * values[i]


@inline
def _add_doubt(pattern: _Pattern, weight: float, sums: _Sums, width: int, spare: Pointer) -> None:
    missing, size, lower = pattern
    for i in range(size):  # Line i of `spare` becomes column i of the factor's inverse.
        column = spare + i * size
        column[i] = lower[i * size + i]
        for j in range(i + 1, size):
            line = lower + j * size
            column[j] = -_short_dot(line + i, column + i, j - i) * line[j]
        for j in range(i + 1):
            covariance = _short_dot(column + i, spare + (j * size + i), size - i)
            sums.covariances[missing[i] * width + missing[j]] += weight * covariance
            sums.absences[missing[i] * width + missing[j]] += weight


@inline
def _centre(
    given: Pointer, origin: Pointer, mean: Pointer, width: int, row: Pointer, residual: Pointer
) -> None:
    """Measure a row from its origin, and from its mean with zeros for the gaps."""
    for j in range(0, width, LANES):
        values = load_first(given + j, width - j) - load_first(origin + j, width - j)
        store_first(row + j, values, width - j)
        deviations = values - load_first(mean + j, width - j)
        store(residual + j, if_less(deviations, np.inf, deviations, 0.0))


@inline
def _find_gaps(row: Pointer, width: int, missing: Pointer) -> int:
    size = 0
    for first in range(0, width, _WORD):
        bits = 0
        for j in range(first, min(first + _WORD, width), LANES):
            bits |= nan_bits(load_first(row + j, width - j)) << (j - first)
        while bits:
            missing[size] = first + trailing_zeros(bits)
            size += 1
            bits &= bits - 1
    return size


@inline
def _is_alike(pattern: _Pattern, missing: Pointer, size: int) -> bool:
    if size != pattern.size:
        return False
    differences = 0
    for t in range(size):
        differences |= missing[t] ^ pattern.missing[t]
    return differences == 0


@inline
def _times_residual(line: Pointer, residual: Pointer, width: int) -> float:
    product = splat(0.0, 1)
    for j in range(0, width, LANES):
        product = fma(load_first(line + j, width - j), load(residual + j, 1), product)
    return float(lane_sum(product))


@kernel
def _fill_gaps(
    layout: Layout, rows: _Rows, guess: Guess, doubt: Doubt, scratch: Floats, places: Indices
) -> None:
    classes, weights, out = rows
    count, width = out.shape
    residual = pointer(scratch)
    step = residual + padded(width)
    lower = step + padded(width)
    spare = lower + width * width
    band_room = aligned(spare + width * width)
    band, band_step = band_room, 0
    pattern = _Pattern(pointer(places), 0, lower)
    missing = pointer(places) + (width + 1)
    group = 0
    sums = _Sums(pointer(doubt.covariances), pointer(doubt.absences))
    weight = 0.0  # of the rows in this run of the pattern
    for i in range(count):
        if i % BAND == 0:
            band, band_step = read_rows(layout, width, i, min(BAND, count - i), band_room)
        own = classes[i]
        if own < 0:
            continue
        given = band + i % BAND * band_step
        row = pointer(out) + i * width
        mean = pointer(guess.means) + own * width
        _centre(given, pointer(guess.origins) + own * width, mean, width, row, residual)
        size = _find_gaps(given, width, missing)
        if not size:
            continue

        own_group = min(own, len(guess.precisions) - 1)
        matrix = own_group * width * width
        precision = pointer(guess.precisions) + matrix
        if own_group != group or not _is_alike(pattern, missing, size):
            _add_doubt(pattern, weight, sums, width, spare)
            unused = pattern.missing
            pattern = _Pattern(missing, size, lower)
            missing = unused
            _factorise(pattern, precision, width)
            group = own_group
            sums = _Sums(pointer(doubt.covariances) + matrix, pointer(doubt.absences) + matrix)
            weight = 0.0
        weight += weights[i]

        for t in range(size):
            step[t] = _times_residual(precision + pattern.missing[t] * width, residual, width)
        _solve(pattern, step)
        for t in range(size):
            row[pattern.missing[t]] = mean[pattern.missing[t]] - step[t]
    _add_doubt(pattern, weight, sums, width, spare)
