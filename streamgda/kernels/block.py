"""Features where they lie in memory, described for the kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgda.kernels import tiles


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


class Block:
    """A (rows, width) matrix of numbers, whole or in separate columns. It copies nothing."""

    __slots__ = ("layout", "owner", "rows", "width")

    def __init__(self, layout: ArrayLike, rows: int, width: int, owner: object) -> None:
        self.layout: tiles.Layout = np.array(layout, np.int64)
        self.rows = rows
        self.width = width
        self.owner = owner

    @classmethod
    def of_matrix(cls, matrix: NDArray[Any]) -> "Block":
        rows, width = matrix.shape
        line = (address(matrix), tiles.TYPES[matrix.dtype], *matrix.strides)
        return cls((line,), rows, width, matrix)

    def grades(self) -> tuple[NDArray[np.uint8], int]:
        """Whether each row is sound, incomplete or out of range, and the worst of them."""
        grades = np.empty(self.rows, np.uint8)
        scratch = tiles.scratch_for(self.width, self.rows)
        return grades, tiles.grade_rows(self.layout, self.width, grades, scratch)

    def part(self, start: int, stop: int) -> "Block":
        part = Block(self.layout, stop - start, self.width, self.owner)
        part.layout[:, tiles.ADDRESS] += start * part.layout[:, tiles.ROW_STEP]
        return part

    def to_numpy(self) -> NDArray[np.float64]:
        matrix = np.empty((self.rows, self.width))
        tiles.copy_rows(self.layout, matrix, tiles.scratch_for(self.width, self.rows))
        return matrix


def column_lines(values: NDArray[Any], elements: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """Layout lines for a vector, or for some columns of a matrix."""
    width = values.shape[1] if values.ndim == 2 else 1
    if not all(0 <= j < width for j in elements):
        raise IndexError("An element lies outside its vector.")
    start = address(values)
    code = tiles.TYPES[values.dtype]
    step = values.strides[0]
    return [(start + j * values.strides[-1], code, step, 0) for j in elements]
