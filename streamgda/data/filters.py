"""Row filters, in the forms that `pyarrow.parquet.read_table` takes."""

import hashlib
import math
import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias, cast
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streamgda.data import arrow, spelling
from streamgda.data.batch import Batch
from streamgda.data.columns import ColumnKey, Types, names_in, no_such_column
from streamgda.data.regions import TESTS, Region
from streamgda.data.types import Filters, FilterTerm
from streamgda.errors import InputError, require_choice

_UNFIT = (pa.ArrowException, ValueError, TypeError, IndexError, OverflowError)

_Given: TypeAlias = Any  # a value of whatever type its column has, or a list of them


class _Term(NamedTuple):
    column: str
    test: str
    value: _Given


_Alternatives: TypeAlias = list[list[_Term]]


def _from_text(texts: Sequence[str], kind: pa.DataType) -> list[_Given]:
    """Text as the column's type, so that a date or a number can come from a command line."""
    if kind == pa.string() or not texts:
        return list(texts)
    if (values := spelling.parse(texts, kind)) is not None:
        return list(values.to_pylist())
    if len(texts) > 1:
        return [value for text in texts for value in _from_text([text], kind)]
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return _from_text(texts, pa.float64())
    if pa.types.is_timestamp(kind) and kind.tz:  # Without an offset, it is in the column's zone.
        local = spelling.parse(texts, pa.timestamp(kind.unit))
        if local is not None:
            return list(pc.assume_timezone(local, kind.tz).to_pylist())
    if pa.types.is_timestamp(kind) and kind.unit != "ns":
        return _from_text(texts, pa.timestamp("ns", kind.tz))
    raise ValueError(f"{texts[0]!r} is no value of the type {kind}")


def _plain(value: _Given, kind: pa.DataType) -> _Given:
    """A value that isn't text, as Python holds it."""
    if isinstance(value, np.generic):
        value = pa.array(np.array([value]))[0]
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    return str(value) if kind == pa.string() and isinstance(value, date | UUID) else value


def _typed(value: _Given, kind: pa.DataType) -> _Given:
    is_set = isinstance(value, Collection) and not isinstance(value, str | bytes)
    values = list(value) if is_set else [value]
    typed = _from_text([str(item) for item in values if isinstance(item, str)], kind)
    typed += [_plain(item, kind) for item in values if not isinstance(item, str)]
    typed = [item.bytes if isinstance(item, UUID) else item for item in typed]
    return sorted(typed, key=repr) if is_set else typed[0]


def _describe(value: _Given) -> _Given:
    """As JSON."""
    if isinstance(value, list):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    if getattr(value, "tzinfo", None):
        return value.timestamp()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    if isinstance(value, bytes) or not math.isfinite(value):
        return repr(value)
    return float(value)


def _given_terms(filters: Filters) -> _Alternatives:
    is_flat = isinstance(filters[0][0], str | Integral)
    alternatives = cast(Sequence[Sequence[FilterTerm]], [filters] if is_flat else filters)
    return [
        [_Term(str(column), test, value) for column, test, value in terms] for terms in alternatives
    ]


def _typed_terms(given: _Alternatives, types: Types) -> _Alternatives:
    def typed(term: _Term) -> _Term:
        if term.column not in types:
            raise no_such_column(term.column, types, "The source")
        require_choice("A filter's operator", term.test, TESTS)
        value = _typed(term.value, arrow.value_type(types[term.column]))
        if isinstance(value, list) != term.test.endswith("in"):
            raise ValueError("'in' and 'not in' take several values, and other operators one")
        return term._replace(value=value)

    return [[typed(term) for term in terms] for terms in given]


def _value_set(values: list[_Given], kind: pa.DataType) -> pa.Array:
    if not values:  # An empty set has no type of its own.
        return pa.nulls(0, kind)
    if pa.types.is_floating(kind) and 0 in values:  # Arrow would tell the two zeros apart.
        values = [*values, 0.0, -0.0]
    return _literals(values, kind)


def _literals(values: list[_Given], kind: pa.DataType) -> pa.Array:
    """In the column's type where Arrow's own guess would fail or lose digits."""
    nanoseconds = any(getattr(value, "nanosecond", 0) for value in values)
    if pa.types.is_timestamp(kind) and nanoseconds:
        return pa.array(values, pa.timestamp("ns", kind.tz))
    if kind == pa.uint64() and all(isinstance(v, int) and v >= 0 for v in values):
        return pa.array(values, kind)
    return pa.array(values)


def _expression(alternatives: _Alternatives, schema: pa.Schema) -> pc.Expression:
    def for_arrow(term: _Term) -> _Term:
        kind = schema.field(term.column).type
        if isinstance(term.value, list):
            return term._replace(value=_value_set(term.value, kind))
        return term._replace(value=_literals([term.value], kind)[0])

    return pq.filters_to_expression([list(map(for_arrow, terms)) for terms in alternatives])


def _schema(columns: Collection[str], types: Types) -> pa.Schema:
    return pa.schema([(name, arrow.storage_type(types[name])) for name in columns])


def _columns_in(expression: pc.Expression, types: Types) -> list[str]:
    """An expression doesn't list its columns, so try it without each that its text may name."""
    text = str(expression)
    named = [name for name in names_in(types) if name in text]
    for name in list(named):
        others = [other for other in named if other != name]
        with suppress(*_UNFIT):
            _schema(others, types).empty_table().filter(expression)
            named = others
    return named


def _readings(filters: Filters, types: Types, spelt: Mapping[str, pa.DataType]) -> Iterator[Types]:
    """The types to try: first with each text column as what it spells, and last as text."""
    if isinstance(filters, pc.Expression):
        named = [name for name in spelt if name in str(filters)]
    else:
        tested = {term.column for terms in _given_terms(filters) for term in terms}
        named = [name for name in spelt if name in tested]
    for kinds in product(*((spelt[name], types[name]) for name in named)):
        yield {**types, **dict(zip(named, kinds, strict=True))}


def _is_shown_by_range(term: _Term, kind: pa.DataType) -> bool:
    """Whether only values between a column's least and greatest pass: no null and no NaN."""
    if term.test == "in":
        return all(value is not None and value == value for value in term.value)
    return term.test != "not in" and not (term.test == "!=" and pa.types.is_floating(kind))


@dataclass(frozen=True, eq=False)
class Filter:
    """A filter, checked against the columns that it reads."""

    expression: pc.Expression
    schema: pa.Schema
    region: Region
    alternatives: _Alternatives | None  # unless it was given as an expression

    @classmethod
    def of(
        cls, filters: Filters | None, types: Types, spelt: Mapping[str, pa.DataType] | None = None
    ) -> "Filter | None":
        """`spelt` has the types that some text columns, such as a folder's key, spell."""
        if filters is None:
            return None
        try:
            *guesses, as_stored = _readings(filters, types, spelt or {})
            for reading in guesses:
                with suppress(*_UNFIT):
                    return cls._bound(filters, reading, types)
            return cls._bound(filters, as_stored, types)
        except InputError:
            raise
        except _UNFIT as error:
            raise InputError(
                f"The filter can't be applied: {str(error).splitlines()[0]}. Give a list of "
                "(column, operator, value), with values of the column's type."
            ) from error

    @classmethod
    def _bound(cls, filters: Filters, reading: Types, stored: Types) -> "Filter":
        if isinstance(filters, pc.Expression):
            schema = _schema(_columns_in(filters, reading), reading)
            text = str(filters)
            if "..." in text:  # The text leaves out the middle of a long set.
                text += f" #{hashlib.sha256(pickle.dumps(filters)).hexdigest()[:16]}"
            bound = cls(filters, schema, Region(text), None)
        else:
            given = _given_terms(filters)
            alternatives = _typed_terms(given, reading)
            schema = _schema({t.column: None for terms in alternatives for t in terms}, reading)
            # A state compares descriptions, so they mustn't change as new folders arrive.
            steady = {n: k if pa.types.is_integer(k) else stored[n] for n, k in reading.items()}
            described = alternatives if steady == reading else _typed_terms(given, steady)
            region = Region([[(c, t, _describe(v)) for c, t, v in terms] for terms in described])
            bound = cls(_expression(alternatives, schema), schema, region, alternatives)
        bound.schema.empty_table().filter(bound.expression)
        return bound

    @classmethod
    def on_part(
        cls,
        filters: Filters | None,
        keys: Mapping[str, pa.DataType],
        spelt: Mapping[str, pa.DataType],
    ) -> "Filter | None":
        """What the filters demand of just these columns, if that is known and is anything."""
        if filters is None:
            return None
        types = dict[ColumnKey, pa.DataType](keys.items())
        with suppress(*_UNFIT):
            if isinstance(filters, pc.Expression):
                return cls.of(filters, types, spelt)
            parts = [[t for t in terms if t.column in types] for terms in _given_terms(filters)]
            return cls.of(parts, types, spelt) if all(parts) else None
        return None

    def for_ranges(self, columns: Collection[str]) -> pc.Expression | None:
        """A test that every passing row meets, and that the ranges of some columns can decide."""
        if self.alternatives is None:
            has_floats = any(map(pa.types.is_floating, self.schema.types))
            decidable = not has_floats and all(name in columns for name in self.schema.names)
            return self.expression if decidable else None
        parts = [
            [
                term
                for term in terms
                if term.column in columns
                and _is_shown_by_range(term, self.schema.field(term.column).type)
            ]
            for terms in self.alternatives
        ]
        return _expression(parts, self.schema) if all(parts) else None

    def apply(self, batch: Batch) -> Batch | None:
        """The rows that pass, if any do."""
        columns = {field.name: batch.arrow_column(field.name, field.type) for field in self.schema}
        position = "row" + "_" * max(map(len, columns), default=0)  # longer than any other name
        table = pa.table({**columns, position: arrow.wrap(np.arange(batch.rows))})
        rows = arrow.view(table.filter(self.expression)[position].combine_chunks())
        return batch.take(np.sort(rows)) if len(rows) else None
