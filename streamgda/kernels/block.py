"""Features where they lie in memory, described for the kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamgda.kernels import tiles
from streamgda.kernels.arrays import Array, Codes, address


class Line(NamedTuple):
    """One line of a layout: a column, or a whole matrix. Steps are in bytes."""

    address: int
    type: int
    row_step: int
    column_step: int = 0
    validity: int = 0
    normalised: int = 0


class Block:
    """A (rows, width) matrix of numbers, whole or in separate columns. It copies nothing."""

    __slots__ = ("is_known_complete", "layout", "owner", "rows", "width")

    def __init__(self, layout: tiles.Layout, rows: int, width: int, owner: object) -> None:
        self.layout = layout
        self.rows = rows
        self.width = width
        self.owner = owner  # keeps the memory alive
        self.is_known_complete = False  # until scoring finds no gap, which saves looking again

    @classmethod
    def of_matrix(cls, matrix: Array) -> "Block":
        rows, width = matrix.shape
        line = address(matrix), tiles.TYPES[matrix.dtype], *matrix.strides, 0, 0
        return cls(np.array((line,), np.int64), rows, width, matrix)

    @classmethod
    def of_columns(cls, lines: Sequence[Line], rows: int, owner: object) -> "Block":
        layout = np.array(lines or [Line(0, 0, 0)], np.int64)
        return cls(layout, rows, len(lines), owner)

    def widened(self, lines: Sequence[Line], owner: object) -> "Block":
        """With more columns after these."""
        own = self.layout[np.minimum(np.arange(self.width), len(self.layout) - 1)]
        own[:, tiles.ADDRESS] += np.arange(self.width) * own[:, tiles.COLUMN_STEP]
        own[:, tiles.COLUMN_STEP] = 0
        return Block.of_columns([*own.tolist(), *lines], self.rows, (self.owner, owner))

    def normalised(self, columns: int) -> "Block":
        """With so many leading columns read as a vector of unit length."""
        layout = self.layout.copy()
        layout[0, tiles.NORMALISED] = min(columns, self.width)
        return Block(layout, self.rows, self.width, self.owner)

    @property
    def has_nulls(self) -> bool:
        return bool(self.layout[:, tiles.VALIDITY].any())

    def part(self, rows: slice) -> "Block":
        """From its `start` to its `stop`, which must both lie within the block."""
        layout = self.layout.copy()
        layout[:, tiles.ADDRESS] += rows.start * layout[:, tiles.ROW_STEP]
        layout[:, tiles.VALIDITY] += rows.start * (layout[:, tiles.VALIDITY] != 0)
        return Block(layout, rows.stop - rows.start, self.width, self.owner)

    def row(self, number: int) -> "Block":
        return self.part(slice(number, number + 1))


def column_lines(values: Array, elements: Sequence[int]) -> list[Line]:
    """For some columns of a matrix, or for a vector as its column 0."""
    width = values.shape[1] if values.ndim == 2 else 1
    if not all(0 <= j < width for j in elements):
        raise IndexError("An element lies outside its vector.")
    start = address(values)
    code = tiles.TYPES[values.dtype]
    return [Line(start + j * values.strides[-1], code, values.strides[0]) for j in elements]


def indicator_lines(codes: Codes, levels: int) -> list[Line]:
    """A column for each level: 1 in its rows, 0 in the others, and NaN where the code is -1."""
    if codes.dtype != np.int32 or not codes.flags.c_contiguous:
        raise ValueError("Indicators need contiguous int32 codes.")
    start = address(codes)
    return [Line(start, tiles.INDICATOR + level, codes.strides[0]) for level in range(levels)]
