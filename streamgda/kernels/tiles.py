"""Reading numbers of any type and layout into float64 tiles.

A *layout* is an int64 table that says where a block's values lie: either one line for a whole
strided matrix, or one line for each column. Types are told apart at run time, so that one compiled
kernel serves them all.
"""

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamgda.kernels.arrays import Floats
from streamgda.kernels.compiler import inline, routine
from streamgda.kernels.registers import Typed, Values
from streamgda.kernels.simd import (
    LANES,
    Pointer,
    if_bit,
    if_less,
    lane_sum,
    load,
    load_first,
    pointer_at,
    splat,
    store,
    store_first,
    transposed,
)

# The fields of a layout. Steps are in bytes. VALIDITY is 0, or else the address, in bits, of
# Arrow's marks for the values that aren't null. The first line's NORMALISED says how many leading
# columns of each row are scaled to unit length as they are read.
ADDRESS, TYPE, ROW_STEP, COLUMN_STEP, VALIDITY, NORMALISED = range(6)
_CODES = ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")
TYPES = {np.dtype(code): i for i, code in enumerate(_CODES)}
FLOAT64 = 0
INDICATOR = len(TYPES)  # plus a level: whether an int32 is that level, or NaN if it is negative

LARGEST = 1e140  # Squares of larger values, summed over many rows, could overflow.

BAND = 256  # rows read from a column at a time
BAND_SIZE = LANES * BAND

Layout = NDArray[np.int64]
Lines = tuple[Pointer, ...]


@inline
def padded(count: int) -> int:
    """`count` rounded up to whole registers."""
    return (count + LANES - 1) // LANES * LANES


@inline
def copied_step(width: int) -> int:
    """The step between transposed rows: aligned, and not so round that they share cache sets."""
    return padded(width) | LANES if width > 4 * LANES else padded(width)


@intrinsic
def _cast_values(
    _: object,
    address: types.Type,
    code: types.Type,
    step: types.Type,
    count: types.Type,
    out: types.Type,
) -> Typed:
    """A switch on the type, with a vector loop and a scalar loop in each case."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        address, code, step, count, out = values
        long = address.type

        def copy(number: types.Type, lanes: int, start: ir.Value, stop: ir.Value) -> None:
            source = ir.VectorType(context.get_value_type(number), lanes)
            target = ir.VectorType(ir.DoubleType(), lanes)
            with cgutils.for_range_slice(builder, start, stop, long(lanes)) as (i, _):
                place = builder.add(address, builder.mul(i, step))
                vector = builder.load(builder.inttoptr(place, source.as_pointer()), align=1)
                if isinstance(number, types.Integer):
                    vector = (builder.sitofp if number.signed else builder.uitofp)(vector, target)
                elif number != types.float64:
                    vector = builder.fpext(vector, target)
                place = builder.bitcast(builder.gep(out, [i]), target.as_pointer())
                builder.store(vector, place, align=1)

        done = builder.append_basic_block()
        switch = builder.switch(code, done)
        for dtype, case in TYPES.items():
            block = builder.append_basic_block()
            switch.add_case(long(case), block)
            builder.position_at_end(block)
            contiguous = builder.icmp_signed("==", step, long(dtype.itemsize))
            whole = builder.select(contiguous, builder.and_(count, long(-LANES)), long(0))
            copy(from_dtype(dtype), LANES, long(0), whole)
            copy(from_dtype(dtype), 1, whole, count)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.int64, types.int64, types.int64, types.int64, out), emit


@routine
def _convert(address: int, code: int, step: int, count: int, out: Pointer) -> None:
    _cast_values(address, code, step, count, out)


@inline
def _indicate(codes: Pointer, level: int, count: int, out: Pointer) -> None:
    for i in range(count):
        otherwise = np.nan if codes[i] < 0 else 0.0
        out[i] = 1.0 if codes[i] == level else otherwise


@inline
def _with_nulls(values: Pointer, validity: int, count: int, out: Pointer) -> None:
    """Copy values, with NaN for the nulls."""
    marks = pointer_at(validity >> 3, np.uint8)
    shift = validity & 7
    whole = 0 if shift else count & -LANES
    for i in range(0, whole, LANES):
        store(out + i, if_bit(np.int64(marks[i >> 3]), load(values + i, 1), np.nan))
    for i in range(whole, count, LANES):
        last = (shift + min(i + LANES, count) - 1) >> 3
        bits = (np.int64(marks[i >> 3]) | np.int64(marks[last]) << 8) >> shift
        store_first(out + i, if_bit(bits, load_first(values + i, count - i), np.nan), count - i)


@inline
def _transpose_band(lines: Lines, height: int, length: int, out: Pointer, out_step: int) -> None:
    """out[j·out_step + i] = lines[i][j], for i < height and j < length."""
    a, b, c, d, e, f, g, h = lines
    whole = length & -LANES if height == LANES else 0
    for j in range(0, whole, LANES):
        square = transposed((
            load(a + j, 1), load(b + j, 1), load(c + j, 1), load(d + j, 1),
            load(e + j, 1), load(f + j, 1), load(g + j, 1), load(h + j, 1),
        ))  # fmt: skip
        for i in range(LANES):
            store(out + (j + i) * out_step, square[i])
    for j in range(whole, length, LANES):
        n = length - j
        square = transposed((
            load_first(a + j, n), load_first(b + j, n), load_first(c + j, n), load_first(d + j, n),
            load_first(e + j, n), load_first(f + j, n), load_first(g + j, n), load_first(h + j, n),
        ))  # fmt: skip
        for i in range(LANES):
            if i < n:
                store_first(out + (j + i) * out_step, square[i], height)


@routine
def transpose(
    source: Pointer, source_step: int, lines: int, length: int, out: Pointer, out_step: int
) -> None:
    """out[j·out_step + i] = source[i·source_step + j], for i < lines and j < length."""
    for i in range(0, lines, LANES):
        first = source + i * source_step
        last = min(LANES, lines - i) - 1
        band = (
            first, first + min(1, last) * source_step,
            first + min(2, last) * source_step, first + min(3, last) * source_step,
            first + min(4, last) * source_step, first + min(5, last) * source_step,
            first + min(6, last) * source_step, first + last * source_step,
        )  # fmt: skip
        _transpose_band(band, last + 1, length, out + i, out_step)


@inline
def lies_by_rows(layout: Layout) -> bool:
    """Whether neighbours in a row are closer than neighbours in a column."""
    return 0 < abs(layout[0, COLUMN_STEP]) <= abs(layout[0, ROW_STEP])


@inline
def locate_column(layout: Layout, j: int, start: int) -> tuple[int, int, int]:
    """The address of a column's value in a row, its type, and the step to the next row."""
    line = min(j, len(layout) - 1)
    step = layout[line, ROW_STEP]
    address = layout[line, ADDRESS] + j * layout[line, COLUMN_STEP] + start * step
    return address, layout[line, TYPE], step


@routine
def read_column(layout: Layout, j: int, start: int, count: int, spare: Pointer) -> Pointer:
    """Part of a column as contiguous float64: where it lies, or else in `spare`."""
    address, code, step = locate_column(layout, j, start)
    values = spare
    if code == FLOAT64 and step == 8:
        values = pointer_at(address, np.float64)
    elif code >= INDICATOR:
        _indicate(pointer_at(address, np.int32), code - INDICATOR, count, spare)
    else:
        _convert(address, code, step, count, spare)
    validity = layout[min(j, len(layout) - 1), VALIDITY]
    if not validity:
        return values
    _with_nulls(values, validity + start, count, spare)
    return spare


@routine
def _normalise(rows: Pointer, step: int, count: int, width: int) -> None:
    """Over the values that a row has. One of zeros stays so, as does one that is out of range."""
    for i in range(count):
        row = rows + i * step
        squares = splat(0.0, 1)
        for j in range(0, width, LANES):
            values = load_first(row + j, width - j)
            squares += if_less(-1.0, values * values, values * values, 0.0)
        length = np.sqrt(lane_sum(squares))
        if 0 < length < np.inf:
            factor = 1 / length
            for j in range(0, width, LANES):
                store_first(row + j, load_first(row + j, width - j) * factor, width - j)


@routine
def read_rows(
    layout: Layout, width: int, start: int, count: int, spare: Pointer
) -> tuple[Pointer, int]:
    """Rows as contiguous float64, and the step between them.

    If need be they are copied to `spare`, which holds BAND_SIZE + count·copied_step(width) values.
    """
    row_step = layout[0, ROW_STEP]
    column_step = layout[0, COLUMN_STEP]
    address = layout[0, ADDRESS] + start * row_step
    normalised = layout[0, NORMALISED]
    if layout[0, TYPE] == FLOAT64 and column_step == 8 and row_step % 8 == 0 and not normalised:
        return pointer_at(address, np.float64), row_step // 8
    band = spare
    rows = spare + BAND_SIZE
    step = width
    if not lies_by_rows(layout):
        step = copied_step(width)
        for i in range(0, count, BAND):
            for j in range(0, width, LANES):
                first = start + i
                height = min(BAND, count - i)
                last = width - 1
                lines = (
                    read_column(layout, j, first, height, band),
                    read_column(layout, min(j + 1, last), first, height, band + BAND),
                    read_column(layout, min(j + 2, last), first, height, band + 2 * BAND),
                    read_column(layout, min(j + 3, last), first, height, band + 3 * BAND),
                    read_column(layout, min(j + 4, last), first, height, band + 4 * BAND),
                    read_column(layout, min(j + 5, last), first, height, band + 5 * BAND),
                    read_column(layout, min(j + 6, last), first, height, band + 6 * BAND),
                    read_column(layout, min(j + 7, last), first, height, band + 7 * BAND),
                )
                _transpose_band(lines, min(LANES, width - j), height, rows + (i * step + j), step)
    elif row_step == width * column_step:
        _convert(address, layout[0, TYPE], column_step, count * width, rows)
    else:
        for i in range(count):
            _convert(address + i * row_step, layout[0, TYPE], column_step, width, rows + i * width)
    if normalised:
        _normalise(rows, step, count, normalised)
    return rows, step


@inline
def read_columns(
    layout: Layout, width: int, start: int, count: int, out: Pointer, out_step: int, spare: Pointer
) -> None:
    """Copy rows to `out` feature by feature. `spare` is as for `read_rows`."""
    if lies_by_rows(layout) or layout[0, NORMALISED]:
        rows, step = read_rows(layout, width, start, count, spare)
        transpose(rows, step, count, width, out, out_step)
    else:
        for j in range(width):
            address, code, step = locate_column(layout, j, start)
            target = out + j * out_step
            if code != FLOAT64 or step != 8 or layout[min(j, len(layout) - 1), VALIDITY]:
                read_column(layout, j, start, count, target)
            elif count % LANES:
                _convert(address, code, step, count, target)
            else:  # Too short to be worth a call.
                for i in range(0, count, LANES):
                    store(target + i, load(pointer_at(address, np.float64) + i, 1))


def band_scratch(width: int, rows: int) -> Floats:
    """Room for `read_rows` to copy one band of a block, once it is aligned."""
    return np.empty(LANES + BAND_SIZE + min(rows, BAND) * copied_step(width))
