"""Row filters, in the forms that `pyarrow.parquet.read_table` takes."""

import hashlib
import operator
import pickle
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamgda.errors import InputError, no_such_column, require_choice
from streamgda.formats import arrow
from streamgda.formats.batch import Batch
from streamgda.formats.features import Types

# As JSON: None for no filter, an expression's text, or alternatives of [column, operator, value].
Description: TypeAlias = Any

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, among: value in among,
    "not in": lambda value, among: value not in among,
}
_POSITION = "\0row"


def _typed(value: Any, kind: pa.DataType) -> Any:
    """Read text as the column's type, so that a date or a number can come from a command line."""
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return sorted((_typed(item, kind) for item in value), key=repr)
    if isinstance(value, np.generic | pa.Scalar):
        return (value if isinstance(value, pa.Scalar) else pa.scalar(value)).as_py()
    if kind == pa.string() and isinstance(value, date):  # Hive folders hold dates as text.
        return str(value)
    if not isinstance(value, str) or kind == pa.string():
        return value
    if pa.types.is_integer(kind) and not value.lstrip("-").isdigit():
        kind = pa.float64()
    if pa.types.is_timestamp(kind) and kind.tz:
        try:
            return pa.scalar(value).cast(kind).as_py()
        except pa.ArrowInvalid:  # No offset is given: the time is in the column's zone.
            return pc.assume_timezone(
                pa.scalar(value).cast(pa.timestamp(kind.unit)), kind.tz
            ).as_py()
    return pa.scalar(value).cast(kind).as_py()


def _describe(value: Any) -> Any:
    """JSON that sorts as the value does."""
    if isinstance(value, list):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    if getattr(value, "tzinfo", None):
        return value.timestamp()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return (
        repr(value) if isinstance(value, bytes) or not np.isfinite(float(value)) else float(value)
    )


@dataclass(frozen=True)
class Filter:
    """A filter, checked against the columns that it reads."""

    expression: pc.Expression
    schema: pa.Schema
    description: Description

    @classmethod
    def of(cls, filters: Any, types: Types) -> "Filter | None":
        if filters is None:
            return None
        try:
            if isinstance(filters, pc.Expression):
                expression, description = filters, str(filters)
                columns = [name for name in types if name in description]
                if "..." in description:  # The text leaves out the middle of a long set.
                    description += f" #{hashlib.sha256(pickle.dumps(filters)).hexdigest()[:16]}"
            else:
                alternatives = _alternatives(filters, types)
                expression = pq.filters_to_expression(
                    [[_for_arrow(term, types) for term in terms] for terms in alternatives]
                )
                description = _describe(alternatives)
                columns = list({term[0]: None for terms in alternatives for term in terms})
            schema = pa.schema([(name, arrow.value_type(types[name])) for name in columns])
            schema.empty_table().filter(expression)
        except InputError:
            raise
        except (pa.ArrowException, ValueError, TypeError, IndexError, OverflowError) as error:
            raise InputError(
                f"The filter can't be applied: {str(error).splitlines()[0]}. Give a list of "
                "(column, operator, value), with values of the column's type."
            ) from error
        return cls(expression, schema, description)

    @classmethod
    def on_part(cls, filters: Any, types: Types) -> "Filter | None":
        """What the filters demand of just these columns, if that is known and is anything."""
        with suppress(InputError, TypeError, IndexError):
            if isinstance(filters, pc.Expression):
                return cls.of(filters, types)
            parts = [[term for term in terms if term[0] in types] for terms in _nested(filters)]
            return cls.of(parts, types) if all(parts) else None
        return None

    def apply(self, batch: Batch) -> Batch | None:
        """The rows that pass, if any do."""
        columns = {f.name: batch.arrow_column(f.name, f.type) for f in self.schema}
        table = pa.table({**columns, _POSITION: arrow.wrap(np.arange(batch.rows))})
        rows = arrow.view(table.filter(self.expression)[_POSITION].combine_chunks())
        return batch.take(np.sort(rows)) if len(rows) else None


def _for_arrow(term: list[Any], types: Types) -> list[Any]:
    """An empty set has no type of its own."""
    column, test, value = term
    return [column, test, pa.nulls(0, arrow.value_type(types[column])) if value == [] else value]


def _nested(filters: Sequence[Any]) -> Sequence[Any]:
    return [filters] if isinstance(filters[0][0], str) else filters


def _alternatives(filters: Sequence[Any], types: Types) -> list[list[list[Any]]]:
    alternatives = _nested(filters)
    for terms in alternatives:
        for column, test, _ in terms:
            if column not in types:
                raise no_such_column(column, types, "The source")
            require_choice("A filter's operator", test, _TESTS)
    return [
        [[name, test, _typed(value, arrow.value_type(types[name]))] for name, test, value in terms]
        for terms in alternatives
    ]


def _can_hold(terms: list[list[Any]]) -> bool:
    """Whether some value passes every test on one column, trying one in each stretch."""
    listed = [value if isinstance(value, list) else [value] for _, _, value in terms]
    try:
        marks = sorted({value for values in listed for value in values})
    except TypeError:
        return True
    rank = {value: 2 * i for i, value in enumerate(marks)}
    tests = [
        (_TESTS[test], [rank[v] for v in value] if isinstance(value, list) else rank[value])
        for _, test, value in terms
    ]
    return any(all(test(at, mark) for test, mark in tests) for at in range(-1, 2 * len(marks)))


def are_disjoint(first: Description, second: Description) -> bool:
    """Whether it is certain that no row passes both filters."""
    if not (isinstance(first, list) and isinstance(second, list)):
        return False
    return not any(
        all(_can_hold([term for term in a + b if term[0] == column]) for column, _, _ in a)
        for a, b in product(first, second)
    )
