"""How many rows to handle at once. Only the shape of the data decides, never the threads."""

from streamgda.sources.source import Sizes

BATCH_VALUES = 1 << 19
SMALLEST_SPLIT_VALUES = 1 << 18
_SPLIT_VALUES = 1 << 22
_COLUMN_VALUES = 1 << 13  # Each column of a batch has a fixed cost, which so many outweigh.
_NARROWEST = 8  # A row of fewer values costs as much.


def sizes_in_memory(*, values_per_row: int, columns: int, rows: int) -> Sizes:
    """Parts are only views, so even a few rows are shared out."""
    width = max(values_per_row, _NARROWEST)
    values = min(max(rows * width // 16, SMALLEST_SPLIT_VALUES), _SPLIT_VALUES)
    part = max(values, _COLUMN_VALUES * columns) // width + 1
    return Sizes(batch=part, split=part)


def sizes_to_read(*, values_per_row: int, columns: int) -> Sizes:
    width = max(values_per_row, _NARROWEST)
    rows = max(max(BATCH_VALUES, _COLUMN_VALUES * columns) // width, 1)
    batch = 1 << (rows.bit_length() - 1)  # pyarrow reads a power of two a fifth faster.
    return Sizes(batch=batch, split=max(batch, _SPLIT_VALUES // width))
