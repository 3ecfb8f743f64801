"""Scoring rows, a strip at a time: centre, measure each class's distance, then normalise."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Codes, Floats, Indices, address
from streamgda.kernels.block import Block
from streamgda.kernels.compiler import inline, kernel, routine
from streamgda.kernels.elementary import exp, log1p
from streamgda.kernels.form import Form
from streamgda.kernels.lookahead import enqueue, fetch, queue_size
from streamgda.kernels.marginal import marginalise, workspace_size
from streamgda.kernels.record import (
    DIAGONAL,
    LINEAR,
    PANEL,
    REGISTERS,
    STRIP,
    WHITENED,
    Record,
    floats_at,
)
from streamgda.kernels.simd import (
    LANES,
    Pack,
    Pointer,
    add_squares,
    aligned,
    fma,
    if_less,
    lane_sum,
    load,
    outer_add,
    pointer,
    pointer_at,
    splat,
    store,
    store_first,
)
from streamgda.kernels.tiles import (
    BAND_SIZE,
    LARGEST,
    Layout,
    copied_step,
    lies_by_rows,
    padded,
    read_columns,
    transpose,
)

# What to write. DISTANCES is q itself; COORDINATES is q too, but NaN for an incomplete row.
PROBA, LOG_PROBA, LOG_DENSITY, BEST, DISTANCES, COORDINATES = range(6)

_SUMS = PANEL * REGISTERS
_DEPTH = 64  # features of a strip that stay in the first-level cache while classes pass over them


NO_LEVELS = np.empty((0, 0), np.int32)


# Rows, output, its address, its row and column steps, and the address of `best` or 0. Numba takes
# a microsecond longer over a named tuple, which is a tenth of a call on one row.
Target: TypeAlias = tuple[int, int, int, int, int, int]


@inline
def columns_of(output: int, classes: int) -> int:
    if output == BEST:
        return 0
    return 1 if output == LOG_DENSITY else classes


def target_of(output: int, out: Floats, best: Indices | None) -> Target:
    row_step, column_step = out.strides
    best_address = 0 if best is None else address(best)
    return len(out), output, address(out), row_step // 8, column_step // 8, best_address


def score(
    form: Form,
    block: Block,
    output: int,
    out: Floats,
    levels: Codes = NO_LEVELS,
    best: Indices | None = None,
) -> int:
    """Fill `out`, which is contiguous along one axis, and `best` with the most probable classes.

    `levels` has each categorical column's lines in the form's table. Returns the number of rows,
    or else the first that can't be scored: it is out of range, or the form refuses its gaps.
    """
    rows = block.rows
    if block.width != form.width or out.shape != (rows, columns_of(output, form.classes)):
        raise ValueError("The rows, the form and the output differ in shape.")
    target = target_of(output, out, best)
    size = _scratch_size(form.width, form.classes)
    done = _score(form.record, block.layout, levels, target, np.empty(size))
    block.is_known_complete = done == rows
    if done < rows:  # What incomplete rows need is laid out only once there is one.
        record, is_diagonal = form.record_for_gaps
        scratch = np.empty(size + workspace_size(form.width, is_diagonal))
        done = _score(record, block.layout, levels, target, scratch)
    return done


@lru_cache(maxsize=64)
def _scratch_size(width: int, classes: int) -> int:
    strips = 2 + 2 * padded(width) + copied_step(width) + padded(classes)
    return queue_size(width) + LANES + BAND_SIZE + STRIP * strips


@inline
def _product(sums: Pack, panel: Pointer, y: Pointer, start: int, stop: int) -> Pack:
    """Add features start to stop of panel·y."""
    for j in range(start, stop):
        sums = outer_add(sums, panel + j * PANEL, load(y + j * STRIP, REGISTERS))
    return sums


@routine
def _linear(form: Record, y: Pointer, q: Pointer, queue: Pointer, lines: int) -> None:
    width = form.width
    classes = form.classes
    share = -(-lines // (-(-classes // PANEL) * max(1, -(-width // _DEPTH))))
    for k in range(padded(classes)):
        store(q + k * STRIP, splat(floats_at(form.constants)[k], REGISTERS))
    for start in range(0, width, _DEPTH):
        for k in range(0, classes, PANEL):
            fetch(queue, share)
            panel = floats_at(form.matrix) + k * width
            sums = load(q + k * STRIP, _SUMS)
            store(q + k * STRIP, _product(sums, panel, y, start, min(start + _DEPTH, width)))


@inline
def apply_form(form: Record, y: Pointer, q: Pointer) -> None:
    """q = constants + matrix·y, for a strip that is in the cache already."""
    no_lines = int(np.int64(0))  # So no queue is read. A literal would compile it anew.
    _linear(form, y, q, pointer_at(q, np.int64), no_lines)


@routine
def _diagonal(form: Record, y: Pointer, q: Pointer, queue: Pointer, lines: int) -> None:
    width = form.width
    share = -(-lines // -(-form.classes // 2))
    for k in range(0, form.classes, 2):
        fetch(queue, share)
        scales = floats_at(form.scales) + k * width
        shifts = floats_at(form.shifts) + k * width
        first = second = splat(0.0, REGISTERS)
        for j in range(width):
            values = load(y + j * STRIP, REGISTERS)
            first = add_squares(first, fma(values, scales[j], shifts[j]))
            second = add_squares(second, fma(values, scales[width + j], shifts[width + j]))
        store(q + k * STRIP, first)
        store(q + (k + 1) * STRIP, second)


@routine
def _whiten(form: Record, y: Pointer, z: Pointer) -> None:
    panel = floats_at(form.matrix)
    for i in range(0, form.width, PANEL):
        stop = min(i + PANEL, form.width)
        store(z + i * STRIP, _product(splat(0.0, _SUMS), panel, y, 0, stop))
        panel = panel + stop * PANEL


@routine
def _per_class(
    form: Record, y: Pointer, z: Pointer, q: Pointer, queue: Pointer, lines: int
) -> None:
    width = form.width
    panel = floats_at(form.matrix)
    share = -(-lines // form.classes)
    for k in range(form.classes):
        fetch(queue, share)
        shifts = floats_at(form.shifts) + k * width
        distance = splat(0.0, REGISTERS)
        for i in range(0, width, PANEL):
            stop = min(i + PANEL, width)
            for j in range(i, stop):
                store(z + j * STRIP, load(y + j * STRIP, REGISTERS) + shifts[j])
            distance = add_squares(distance, _product(splat(0.0, _SUMS), panel, z, 0, stop))
            panel = panel + stop * PANEL
        store(q + k * STRIP, distance)


@routine
def _add_levels(
    form: Record, levels: Codes, start: int, count: int, q: Pointer, spare: Pointer
) -> None:
    """Take twice the log-likelihood of each row's categorical values from q."""
    whole = padded(form.classes)
    for k in range(0, whole, LANES):
        for i in range(count):
            total = splat(0.0, 1)
            for column in range(len(levels)):
                total += load(floats_at(form.levels) + (levels[column, start + i] * whole + k), 1)
            store(spare + i * LANES, total)
        turned = spare + STRIP * LANES
        transpose(spare, LANES, count, LANES, turned, STRIP)
        for j in range(0, LANES * STRIP, STRIP):
            place = q + (k * STRIP + j)
            store(place, fma(load(turned + j, REGISTERS), -2.0, load(place, REGISTERS)))


@routine
def normalise(form: Record, output: int, q: Pointer, best: Pointer) -> None:
    """Turn q into the output in place, and leave each row's most probable class in `best`."""
    classes = form.classes
    top = splat(-np.inf, REGISTERS)
    winner = splat(0.0, REGISTERS)
    for k in range(classes):
        deviance = load(q + k * STRIP, REGISTERS) + floats_at(form.normalisers)[k]
        joint = fma(deviance, -0.5, floats_at(form.log_priors)[k])
        store(q + k * STRIP, joint)
        winner = if_less(top, joint, float(k), winner)
        top = if_less(top, joint, joint, top)
    store(best, winner)
    if output == BEST:
        return

    # The winner's 1 is kept out of the sum, so that a log-probability near 0 keeps its digits.
    others = splat(0.0, REGISTERS)
    for k in range(classes):
        below = load(q + k * STRIP, REGISTERS) - top
        ratio = exp(below)
        gap = winner - float(k)
        others += if_less(0.0, gap * gap, ratio, 0.0)
        store(q + k * STRIP, ratio if output == PROBA else below)
    if output == PROBA:
        share = 1.0 / (others + 1.0)
        for k in range(classes):
            store(q + k * STRIP, load(q + k * STRIP, REGISTERS) * share)
        return
    excess = log1p(others)
    if output == LOG_DENSITY:
        store(q, top + excess)
    else:
        for k in range(classes):
            store(q + k * STRIP, load(q + k * STRIP, REGISTERS) - excess)


@inline
def _flag_unsound(q: Pointer, classes: int, flags: Pointer) -> bool:
    """Set flags to NaN in lanes whose q isn't finite, as after any missing or infinite value."""
    total = splat(0.0, REGISTERS)
    for k in range(classes):
        total += load(q + k * STRIP, REGISTERS)
    store(flags, total * 0.0)
    return bool(np.isnan(lane_sum(total * 0.0)))


@inline
def _is_merely_incomplete(column: Pointer, width: int) -> bool:
    incomplete = huge = False
    for j in range(width):
        incomplete |= np.isnan(column[j * STRIP])
        huge |= abs(column[j * STRIP]) > 2 * LARGEST
    return incomplete and not huge


@inline
def write_strip(
    q: Pointer, columns: int, rows: int, out: Pointer, row_step: int, column_step: int
) -> None:
    """Copy results to a matrix, one of whose steps is 1."""
    if row_step == 1:
        for k in range(columns):
            for i in range(0, rows, LANES):
                store_first(out + (k * column_step + i), load(q + k * STRIP + i, 1), rows - i)
    else:
        transpose(q, STRIP, columns, rows, out, row_step)


@inline
def write_results(
    target: Target, start: int, rows: int, q: Pointer, columns: int, best: Pointer
) -> None:
    """Those of the strip whose first row is `start`."""
    _, _, out, row_step, column_step, best_out = target
    write_strip(q, columns, rows, floats_at(out) + start * row_step, row_step, column_step)
    if best_out:
        for i in range(rows):
            pointer_at(best_out, np.int64)[start + i] = np.int64(best[i])


@kernel
def _score(
    records: NDArray[np.void], layout: Layout, levels: Codes, target: Target, scratch: Floats
) -> int:
    count, output = target[:2]
    form = records[0]
    width = form.width
    classes = form.classes
    whole = padded(form.width)
    queue = pointer_at(pointer(scratch), np.int64)
    best = aligned(pointer(scratch) + queue_size(width))
    flags = best + STRIP
    q = best + 2 * STRIP
    y = q + padded(classes) * STRIP
    z = y + whole * STRIP
    spare = y + 2 * whole * STRIP
    missing = pointer_at(spare, np.int64)
    work = spare + (BAND_SIZE + whole * STRIP)
    columns = columns_of(output, classes)
    # Memory serves separate columns well only in long stretches.
    span = STRIP * (1 if lies_by_rows(layout) else max(1, 1024 // max(width, 32)))
    lines = 0

    for start in range(0, count, STRIP):
        rows = min(STRIP, count - start)
        if rows < STRIP:
            for j in range(width):
                store(y + j * STRIP, splat(0.0, REGISTERS))
        read_columns(layout, width, start, rows, y, STRIP, spare)
        for j in range(width):
            store(y + j * STRIP, load(y + j * STRIP, REGISTERS) - floats_at(form.centre)[j])

        if start % span == 0:
            upcoming = min(span, count - start - span)
            lines = enqueue(queue, layout, width, start + span, upcoming) * STRIP // span
        if form.family == LINEAR:
            _linear(form, y, q, queue, lines)
        elif form.family == DIAGONAL:
            _diagonal(form, y, q, queue, lines)
        elif form.family == WHITENED:
            _whiten(form, y, z)
            _diagonal(form, z, q, queue, lines)
        else:
            _per_class(form, y, z, q, queue, lines)

        if _flag_unsound(q, classes, flags):
            for i in range(rows):
                if not np.isnan(flags[i]):
                    continue
                if not (form.units and _is_merely_incomplete(y + i, width)):
                    return start + i
                if output != COORDINATES:
                    marginalise(form, y + i, output != DISTANCES, q + i, work, missing)
            if output != COORDINATES and _flag_unsound(q, classes, flags):
                for i in range(rows):
                    if np.isnan(flags[i]):
                        return start + i

        if output < DISTANCES:
            if len(levels):
                _add_levels(form, levels, start, rows, q, spare)
            normalise(form, output, q, best)
        write_results(target, start, rows, q, columns, best)
    return count
