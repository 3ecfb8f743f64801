"""Numbering the distinct values of a label column."""

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.compiler import inline, kernel
from streamgda.kernels.simd import pointer, pointer_at

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def _word(address: int, size: int) -> np.uint64:
    """An item of at most eight bytes, as a number."""
    if size == 8:
        return np.uint64(pointer_at(address, np.uint64)[0])
    if size == 4:
        return np.uint64(pointer_at(address, np.uint32)[0])
    word = np.uint64(0)
    for offset in range(size):
        word = word << np.uint64(8) | np.uint64(pointer_at(address, np.uint8)[offset])
    return word


@inline
def _hash(address: int, size: int) -> np.uint64:
    """Without collisions for items of at most eight bytes."""
    if size <= 8:
        return _word(address, size) * _GOLDEN
    mixed = _word(address + size - 8, 8) * _GOLDEN
    for offset in range(0, size - 8, 8):
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ _word(address + offset, 8)) * _GOLDEN
    return mixed


@inline
def _same(first: int, second: int, size: int) -> bool:
    """Compare items whose hashes agree."""
    if size <= 8:
        return True
    difference = _word(first + size - 8, 8) ^ _word(second + size - 8, 8)
    for offset in range(0, size - 8, 8):
        difference |= _word(first + offset, 8) ^ _word(second + offset, 8)
    return bool(difference == 0)


@kernel
def factorize(
    address: int,
    step: int,
    size: int,
    bits: int,
    codes: NDArray[np.int32],
    table: NDArray[np.int64],
) -> int:
    """Number items by their bytes, in order of appearance.

    `table` is 3·2**bits zeros. Returns the number of distinct items, whose first rows then start
    the table, or -1 if it is too small.
    """
    slots = 1 << bits
    first_rows = pointer(table)
    hashes = pointer(table) + slots
    numbers = pointer(table) + 2 * slots
    out = pointer(codes)
    shift = np.uint64(64 - bits)
    distinct = 0
    for row in range(len(codes)):
        item = address + row * step
        hashed = _hash(item, size)
        slot = np.int64(hashed >> shift)
        while True:
            number = numbers[slot]
            if number == 0:
                if 8 * distinct >= slots:  # Sparse, since every collision is a missed branch.
                    return -1
                first_rows[distinct] = row
                distinct += 1
                hashes[slot] = np.int64(hashed)
                numbers[slot] = distinct
                number = distinct
                break
            if hashes[slot] == np.int64(hashed) and _same(
                item, address + first_rows[number - 1] * step, size
            ):
                break
            slot = (slot + 1) & (slots - 1)
        out[row] = number - 1
    return distinct
