"""What users may pass, as types. pandas and Polars needn't be installed, so shapes name them."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Protocol, TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike


class ArrowStream(Protocol):
    """A frame, an Arrow table or reader, a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Label: TypeAlias = (
    bool | int | float | str | bytes | Decimal | UUID | datetime.date | datetime.time | np.generic
)
Matrix: TypeAlias = ArrayLike | ArrowStream
Vector: TypeAlias = ArrayLike | pa.Array | pa.ChunkedArray | Sequence[Label | None]
ColumnName: TypeAlias = str | int  # pandas allows whole numbers
ColumnNames: TypeAlias = ColumnName | Iterable[ColumnName]
ColumnOrVector: TypeAlias = ColumnName | Vector

FilterTerm: TypeAlias = tuple[ColumnName, str, object]  # column, operator, value
Filters: TypeAlias = Sequence[FilterTerm] | Sequence[Sequence[FilterTerm]] | pc.Expression
CsvOptions: TypeAlias = Mapping[str, object]  # of DuckDB's read_csv
