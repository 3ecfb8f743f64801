"""Arrays, frames and Arrow tables as batches."""

import math
from typing import Any, TypeGuard, cast

import numpy as np
import pyarrow as pa

from streamgda.data import polars
from streamgda.data.batch import Batch
from streamgda.data.columns import ARRAY, as_array, as_column, by_name, is_instance
from streamgda.errors import InputError


def is_frame(value: object) -> TypeGuard[Any]:
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def schema_of(data: object) -> pa.Schema | None:
    """Only an Arrow table's has notes on its columns."""
    is_table = isinstance(data, (pa.Table, pa.RecordBatch))
    return cast(pa.Table, data).schema if is_table else None


def table_batch(table: pa.Table | pa.RecordBatch, origin: str = "The input") -> Batch:
    return Batch(by_name(table.schema.names, table.columns, origin), len(table), origin=origin)


def _frame_batch(data: object) -> Batch | None:
    if is_instance(data, "pandas", "DataFrame"):
        columns = (as_column(series, str(name)) for name, series in data.items())
        return Batch(by_name(map(str, data.columns), columns, "The input"), len(data))
    if isinstance(data, pa.Table | pa.RecordBatch):
        return table_batch(data)
    if is_instance(data, "polars", "DataFrame"):
        return table_batch(polars.to_table(data))
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return table_batch(pa.RecordBatchReader.from_stream(data).read_all())
    if hasattr(data, "toarray"):
        raise InputError("Sparse matrices aren't supported. Pass dense chunks: .toarray().")
    return None


def as_batch(data: object) -> Batch:
    """One batch that shares the data's memory."""
    if not isinstance(data, np.ndarray) and (batch := _frame_batch(data)):
        return batch
    matrix = as_array(data, "X")
    if matrix.ndim == 0 and matrix.dtype == object:
        raise InputError(
            f"Data of type {type(data).__name__} can't be read. Give an array, a frame or an Arrow "
            "stream; jobs also take a Parquet path, or a list of them."
        )
    if matrix.ndim > 2:  # images, or other tensors
        matrix = matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))
    if matrix.ndim != 2:
        raise InputError(
            f"X must be a table of rows and features, but its shape is {matrix.shape}. Use "
            "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    return Batch({ARRAY: matrix}, len(matrix))
