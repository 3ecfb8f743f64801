"""Scoring one incomplete row, with its missing features integrated out.

With P the precision, M the missing features, r a residual with any values in M, and g = (P·r)_M,
the observed features have
    distance  rᵀP r − gᵀ(P_MM)⁻¹g       log-determinant  log|Σ| + log|P_MM|,
so a row costs one small elimination. Classes lie in the vector lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from streamgda.kernels.compiler import inline, routine
from streamgda.kernels.elementary import log
from streamgda.kernels.record import LINEAR, PER_CLASS, STRIP, Record, floats_at
from streamgda.kernels.simd import (
    LANES,
    Pack,
    Pointer,
    fma,
    lane_sum,
    load,
    load_first,
    splat,
    store,
)
from streamgda.kernels.tiles import padded

_LOG_2PI = math.log(2 * math.pi)
_SAFE_FACTORS = 4  # pivots that can be multiplied without overflow


class _Gaps(NamedTuple):
    missing: Pointer  # the features, by number
    size: int
    gradient: Pointer  # room for g


def workspace_size(width: int, diagonal: bool) -> int:
    """Floats that `marginalise` needs."""
    return LANES * (4 * width + 4 + (0 if diagonal else width * (width + 1) // 2))


@inline
def _precision_entry(precision: Pointer, index: int, shared: bool) -> Pack:
    return splat(precision[index], 1) if shared else load(precision + index * LANES, 1)


@inline
def _triangle(i: int) -> int:
    return i * (i + 1) // 2 * LANES


@inline
def _factorise(block: Pointer, size: int) -> Pack:
    """Overwrite a packed lower triangle with L and 1/D of L·D·Lᵀ. Returns the log-determinant."""
    log_determinant = splat(0.0, 1)
    product = splat(1.0, 1)
    for t in range(size):
        pivot = load(block + _triangle(t) + t * LANES, 1)
        inverse = 1.0 / pivot
        store(block + _triangle(t) + t * LANES, inverse)
        for i in range(size - 1, t, -1):
            line = block + _triangle(i)
            factor = load(line + t * LANES, 1) * inverse
            for j in range(t + 1, i + 1):
                above = load(block + _triangle(j) + t * LANES, 1)
                store(line + j * LANES, load(line + j * LANES, 1) - factor * above)
            store(line + t * LANES, factor)
        product *= pivot
        if t == size - 1 or t % _SAFE_FACTORS == _SAFE_FACTORS - 1:
            log_determinant += log(product)
            product = splat(1.0, 1)
    return log_determinant


@inline
def _explained(block: Pointer, size: int, gradient: Pointer) -> Pack:
    """gᵀ(L·D·Lᵀ)⁻¹g, by substitution in place."""
    total = splat(0.0, 1)
    for i in range(size):
        line = block + _triangle(i)
        solved = load(gradient + i * LANES, 1)
        for j in range(i):
            solved -= load(line + j * LANES, 1) * load(gradient + j * LANES, 1)
        store(gradient + i * LANES, solved)
        total = fma(solved * solved, load(line + i * LANES, 1), total)
    return total


@inline
def _times_residual(line: Pointer, shared: bool, residual: Pointer, count: int) -> Pack:
    """The product of `count` entries of the precision with the residual."""
    even = odd = splat(0.0, 1)
    for j in range(0, count - 1, 2):
        even = fma(_precision_entry(line, j, shared), load(residual + j * LANES, 1), even)
        odd = fma(_precision_entry(line, j + 1, shared), load(residual + (j + 1) * LANES, 1), odd)
    if count & 1:
        last = load(residual + (count - 1) * LANES, 1)
        even = fma(_precision_entry(line, count - 1, shared), last, even)
    return even + odd


@inline
def _linear_terms(form: Record, group: int, row: Pointer, gaps: _Gaps) -> Pack:
    """q and g with the missing features at the centre, where no term costs d²."""
    missing, count, gradient = gaps
    width = form.width
    slopes = floats_at(form.lane_slopes) + group * width
    for t in range(count):
        line = floats_at(form.precision) + missing[t] * width
        product = splat(0.0, 1)
        for j in range(0, width, LANES):
            product = fma(load_first(line + j, width - j), load_first(row + j, width - j), product)
        store(gradient + t * LANES, lane_sum(product) - load(slopes + missing[t] * LANES, 1))
    constants = load(floats_at(form.constants) + group, 1)
    return fma(_times_residual(row, True, slopes, width), -2.0, constants)


@inline
def _quadratic_terms(
    precision: Pointer, shared: bool, width: int, residual: Pointer, gaps: _Gaps
) -> Pack:
    """q and g with the missing features at each class's mean."""
    missing, count, gradient = gaps
    line_size = width if shared else width * LANES
    distance = splat(0.0, 1)
    for i in range(width):
        line = precision + i * line_size
        own = load(residual + i * LANES, 1)
        before = _times_residual(line, shared, residual, i)
        distance = fma(own, fma(before, 2.0, own * _precision_entry(line, i, shared)), distance)
    for t in range(count):
        line = precision + missing[t] * line_size
        store(gradient + t * LANES, _times_residual(line, shared, residual, width))
    return distance


@routine
def marginalise(
    form: Record, column: Pointer, normalised: bool, q: Pointer, work: Pointer, missing: Pointer
) -> None:
    """Rewrite q for one lane of a strip, with the change in the normaliser if `normalised`."""
    width = form.width
    shared = form.family != PER_CLASS
    result = work
    row = work + LANES
    residual = row + padded(width)
    gradient = residual + width * LANES
    block = residual + 2 * width * LANES
    units = floats_at(form.units)
    count = 0
    log_units = 0.0
    for j in range(width):
        value = column[j * STRIP]
        absent = np.isnan(value)
        row[j] = 0.0 if absent else value * units[j]
        missing[count] = j
        count += absent
    for t in range(count):
        log_units += units[width + missing[t]]

    gaps = _Gaps(missing, count, gradient)
    log_determinant = splat(0.0, 1)
    for group in range(0, form.classes, LANES):
        precision = floats_at(form.precision) + (0 if shared else group * width * width)
        slopes = floats_at(form.lane_slopes) + group * width
        if form.family == LINEAR and form.precision:
            distance = _linear_terms(form, group, row, gaps)
        else:
            means = floats_at(form.lane_means) + group * width
            for j in range(width):
                store(residual + j * LANES, row[j] - load(means + j * LANES, 1))
            for t in range(count):
                store(residual + missing[t] * LANES, splat(0.0, 1))
            if form.precision:
                distance = _quadratic_terms(precision, shared, width, residual, gaps)
            else:
                distance = log_determinant = splat(0.0, 1)
                for j in range(0, width * LANES, LANES):
                    own = load(residual + j, 1)
                    distance = fma(own * own, load(slopes + j, 1), distance)
                logs = floats_at(form.lane_logs) + group * width
                for t in range(count):
                    log_determinant += load(logs + missing[t] * LANES, 1)

        if form.precision:
            if group == 0 or not shared:
                for i in range(count):
                    for j in range(i + 1):
                        entry = _precision_entry(precision, missing[i] * width + missing[j], shared)
                        store(block + _triangle(i) + j * LANES, entry)
                log_determinant = _factorise(block, count)
            distance -= _explained(block, count, gradient)

        if count == width:  # Nothing was observed: leave the priors as they are.
            distance = load(floats_at(form.normalisers) + group, 1) * (-1.0 if normalised else 0.0)
        elif normalised:
            distance += log_determinant + (log_units - count * _LOG_2PI)
        store(result, distance)
        for k in range(LANES):
            q[(group + k) * STRIP] = result[k]
