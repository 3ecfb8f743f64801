"""The E-step of EM: each missing value as its expectation, given the rest of its row.

With P the precision, M the missing features and r a residual with zeros in M, those features have
    mean  μ_M − (P_MM)⁻¹·(P·r)_M        covariance  (P_MM)⁻¹,
so a row costs one small factorisation, which rows in a run of one pattern share.
"""

import math
from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.compiler import inline, kernel, routine
from streamgda.kernels.simd import (
    LANES,
    Pointer,
    fma,
    if_less,
    lane_sum,
    load,
    load_first,
    pointer,
    splat,
    store,
    store_first,
)
from streamgda.kernels.tiles import padded


class Guess(NamedTuple):
    """Gaussians to fill by. There are G groups: one, or one for each class."""

    origins: Floats  # (K, d) what each class's rows are measured from
    means: Floats  # (K, d) from there
    precisions: Floats  # (G, d, d)


class Doubt(NamedTuple):
    """What filling leaves out, as weighted sums over rows. Only the lower triangles are kept."""

    covariances: Floats  # (G, d, d) of the missing features, given the rest
    absences: Floats  # (G, d, d) the weight of the rows that lack both features


class _Pattern(NamedTuple):
    missing: Pointer  # the features, by number
    size: int
    lower: Pointer  # (size, size) Cholesky's factor of P_MM, with the inverses of its diagonal


def fill_gaps(rows: Floats, classes: Codes, weights: Floats, guess: Guess, doubt: Doubt) -> None:
    """In place, leaving each row measured from its class's origin. It adds to `doubt`."""
    count, width = rows.shape
    groups = len(guess.precisions)
    is_sound = (
        guess.origins.shape == guess.means.shape == (len(guess.means), width)
        and {own.shape for own in (guess.precisions, *doubt)} == {(groups, width, width)}
        and groups in (1, len(guess.means))
        and count == len(classes) == len(weights)
        and (not count or 0 <= classes.min() <= classes.max() < len(guess.means))
    )
    if not (is_sound and all(own.flags.c_contiguous for own in (rows, *doubt))):
        raise ValueError("The rows and the Gaussians differ in shape.")
    guess = Guess(*map(np.ascontiguousarray, guess))
    scratch = np.empty(2 * width**2 + 2 * padded(width))
    _fill_gaps(rows, classes, weights, guess, doubt, scratch, np.empty(2 * width + 2, np.int64))


@inline
def _short_dot(first: Pointer, second: Pointer, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += first[j] * second[j]
    return total


@routine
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


@routine
def _add_doubt(pattern: _Pattern, weight: float, doubt: Doubt, group: int, spare: Pointer) -> None:
    missing, size, lower = pattern
    for i in range(size):  # Line i of `spare` becomes column i of the factor's inverse.
        column = spare + i * size
        column[i] = lower[i * size + i]
        for j in range(i + 1, size):
            line = lower + j * size
            column[j] = -_short_dot(line + i, column + i, j - i) * line[j]
        for j in range(i + 1):
            covariance = _short_dot(column + i, spare + (j * size + i), size - i)
            doubt.covariances[group, missing[i], missing[j]] += weight * covariance
            doubt.absences[group, missing[i], missing[j]] += weight


@inline
def _centre(row: Pointer, guess: Guess, own: int, residual: Pointer) -> None:
    """Measure a row from its origin, and from its mean with zeros for the gaps."""
    width = guess.means.shape[1]
    origin = pointer(guess.origins) + own * width
    mean = pointer(guess.means) + own * width
    for j in range(0, width, LANES):
        values = load_first(row + j, width - j) - load_first(origin + j, width - j)
        store_first(row + j, values, width - j)
        deviations = values - load_first(mean + j, width - j)
        store(residual + j, if_less(deviations, np.inf, deviations, 0.0))


@inline
def _find_gaps(row: Pointer, width: int, missing: Pointer) -> int:
    size = 0
    for j in range(width):
        missing[size] = j
        size += np.isnan(row[j])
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
    rows: Floats,
    classes: Codes,
    weights: Floats,
    guess: Guess,
    doubt: Doubt,
    scratch: Floats,
    places: Indices,
) -> None:
    width = rows.shape[1]
    residual = pointer(scratch)
    step = residual + padded(width)
    lower = step + padded(width)
    spare = lower + width * width
    pattern = _Pattern(pointer(places), 0, lower)
    missing = pointer(places) + (width + 1)
    group = 0
    weight = 0.0  # of the rows in this run of the pattern
    for i in range(len(rows)):
        row = pointer(rows) + i * width
        own = classes[i]
        size = _find_gaps(row, width, missing)
        _centre(row, guess, own, residual)
        if not size:
            continue

        own_group = min(own, len(guess.precisions) - 1)
        precision = pointer(guess.precisions) + own_group * width * width
        if own_group != group or not _is_alike(pattern, missing, size):
            _add_doubt(pattern, weight, doubt, group, spare)
            unused = pattern.missing
            pattern = _Pattern(missing, size, lower)
            missing = unused
            _factorise(pattern, precision, width)
            group = own_group
            weight = 0.0
        weight += weights[i]

        for t in range(size):
            step[t] = _times_residual(precision + pattern.missing[t] * width, residual, width)
        _solve(pattern, step)
        for t in range(size):
            row[pattern.missing[t]] = guess.means[own, pattern.missing[t]] - step[t]
    _add_doubt(pattern, weight, doubt, group, spare)
