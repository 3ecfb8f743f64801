"""Columns whose values are in the names of folders, such as `species=ant/`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import pyarrow as pa

from streamgda.data import spelling
from streamgda.data.batch import Batch, Types
from streamgda.data.filters import Filter
from streamgda.data.metadata import Marks
from streamgda.storage.identity import keys_in

_DUCKDB_NULL = "NULL"
_DIGITS = re.compile(r"-?[0-9]{1,19}")
_STAMPS = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_TIMES = (pa.date32(), *_STAMPS, pa.time64("us"))


def _is_integer(text: str) -> bool:
    return bool(_DIGITS.fullmatch(text)) and abs(int(text)) < 2**63


def _type_spelt(texts: Sequence[str]) -> pa.DataType | None:
    """What all of these are, other than text."""
    if all(map(_is_integer, texts)):
        return pa.int64()
    if all(text.lower() in ("true", "false") for text in texts):
        return pa.bool_()
    numbers = spelling.parse(texts, pa.float64())
    if numbers is not None:  # Versions such as 1.1 and 1.10 are no numbers.
        return pa.float64() if len(numbers.unique()) == len(texts) else None
    return next((kind for kind in _TIMES if spelling.parse(texts, kind) is not None), None)


@dataclass(frozen=True)
class Partitioning:
    """The type of each key, and the values that go with each file's path."""

    types: Types
    values: Mapping[str, Mapping[str, Any]]
    spelt: Types  # for keys that are text: the other type that all their values spell

    @classmethod
    def of_paths(cls, paths: Sequence[str], is_by_duckdb: Callable[[str], bool]) -> "Partitioning":
        """A key holds integers only if all are spelt plainly, so that `01` and `1` stay apart."""
        values: dict[str, dict[str, Any]] = {path: keys_in(path) for path in paths}
        types = dict.fromkeys((key for own in values.values() for key in own), pa.string())
        spelt = {}
        for key in types:
            _read_nulls(key, values, is_by_duckdb)
            holders = [own for own in values.values() if own.get(key) is not None]
            texts = list({own[key] for own in holders})
            if all(_is_integer(text) and str(int(text)) == text for text in texts):
                types[key] = pa.int64() if texts else pa.null()
                for own in holders:
                    own[key] = int(own[key])
            elif kind := _type_spelt(texts):
                spelt[key] = kind
        return cls(types, values, spelt)

    @classmethod
    def of_values(cls, types: Types, values: Mapping[str, Mapping[str, Any]]) -> "Partitioning":
        """As a dataset gives them. pyarrow too leaves dates and booleans as text."""
        spelt = {}
        for key in (key for key, kind in types.items() if kind == pa.string()):
            texts = list({own.get(key) for own in values.values()} - {None})
            kind = _type_spelt(cast(list[str], texts))
            if kind and not pa.types.is_integer(kind):  # Digits are text only if the user said so.
                spelt[key] = kind
        return cls(types, values, spelt)

    @property
    def unlabelled(self) -> Marks:
        """Among numbers, NaN is no label."""
        return {
            key: ("nan", "-nan", "NaN") for key, kind in self.spelt.items() if kind == pa.float64()
        }

    def distinct(self, key: str) -> set[Any]:
        return {own.get(key) for own in self.values.values()}

    def passing(self, test: Filter) -> set[str]:
        """The paths that may pass a filter on the keys."""
        paths = list(self.values)
        keys = set(test.schema.names)
        columns = {
            key: pa.array([self.values[path].get(key) for path in paths], self.types[key])
            for key in keys
        }
        passed = test.apply(Batch(columns, len(paths)))
        unknown = {path for path, own in self.values.items() if not keys <= own.keys()}
        return unknown | {paths[row] for row in (passed.row_numbers() if passed else ())}


def _read_nulls(
    key: str, values: Mapping[str, dict[str, Any]], is_by_duckdb: Callable[[str], bool]
) -> None:
    """`NULL` is a missing value where DuckDB wrote it, or where the other values aren't text."""
    doubtful = [path for path, own in values.items() if own.get(key) == _DUCKDB_NULL]
    if not doubtful:
        return
    others = {own[key] for own in values.values() if key in own} - {_DUCKDB_NULL}
    texts = [text for text in others if text is not None]
    is_typed = bool(texts) and _type_spelt(texts) is not None
    if is_typed or (None not in others and is_by_duckdb(doubtful[0])):
        for path in doubtful:
            values[path][key] = None
