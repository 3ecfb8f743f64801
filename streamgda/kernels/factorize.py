"""Numbering the distinct values of a label column."""

from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Array, Codes, Indices, address
from streamgda.kernels.compiler import inline, kernel
from streamgda.kernels.simd import pointer, pointer_at

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class _Items(NamedTuple):
    start: int  # an address
    step: int
    size: int


def factorize(values: Array) -> tuple[Array, Codes]:
    """The values with distinct bytes, in order of appearance, and each row's index among them."""
    if len(values) == 1:
        return values, np.zeros(1, np.int32)
    items = _Items(address(values), values.strides[0], values.itemsize)
    codes = np.empty(len(values), np.int32)
    bits = 10
    while True:
        table = np.zeros(3 << bits, np.int64)
        distinct = _factorize(items, bits, codes, table)
        if distinct >= 0:
            return values[table[:distinct]], codes
        bits += 3


@inline
def _word(item: int, size: int) -> np.uint64:
    """An item of at most eight bytes, as a number."""
    if size == 8:
        return np.uint64(pointer_at(item, np.uint64)[0])
    if size == 4:
        return np.uint64(pointer_at(item, np.uint32)[0])
    word = np.uint64(0)
    for offset in range(size):
        word = word << np.uint64(8) | np.uint64(pointer_at(item, np.uint8)[offset])
    return word


@inline
def _hash(item: int, size: int) -> np.uint64:
    """Without collisions for items of at most eight bytes."""
    if size <= 8:
        return _word(item, size) * _GOLDEN
    mixed = _word(item + size - 8, 8) * _GOLDEN
    for offset in range(0, size - 8, 8):
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ _word(item + offset, 8)) * _GOLDEN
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
def _factorize(items: _Items, bits: int, codes: Codes, table: Indices) -> int:
    """Number items by their bytes, in order of appearance.

    `table` is 3·2**bits zeros. Returns the number of distinct items, whose first rows then start
    the table, or -1 if it is too small.
    """
    start, step, size = items
    slots = 1 << bits
    first_rows = pointer(table)
    hashes = pointer(table) + slots
    numbers = pointer(table) + 2 * slots
    out = pointer(codes)
    shift = np.uint64(64 - bits)
    distinct = 0
    for row in range(len(codes)):
        item = start + row * step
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
            known = start + first_rows[number - 1] * step
            if hashes[slot] == np.int64(hashed) and _same(item, known, size):
                break
            slot = (slot + 1) & (slots - 1)
        out[row] = number - 1
    return distinct
