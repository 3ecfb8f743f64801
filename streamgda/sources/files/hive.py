"""Columns whose values are in the names of folders, such as `species=ant/`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import pyarrow as pa

from streamgda.data import spelling
from streamgda.data.batch import Batch
from streamgda.data.columns import ColumnKey
from streamgda.data.filters import Filter
from streamgda.data.metadata import Blanks
from streamgda.sources.files.format import Partition
from streamgda.storage.identity import keys_in

KeyTypes: TypeAlias = Mapping[str, pa.DataType]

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
    if all(map(str.isdigit, texts)) and spelling.parse(texts, pa.uint64()) is not None:
        return pa.uint64()
    if all(text.lower() in ("true", "false") for text in texts):
        return pa.bool_()
    numbers = spelling.parse(texts, pa.float64())
    if numbers is not None:  # Versions such as 1.1 and 1.10 are no numbers.
        return pa.float64() if len(numbers.unique()) == len(texts) else None
    return next((kind for kind in _TIMES if spelling.parse(texts, kind) is not None), None)


@dataclass(frozen=True)
class Partitioning:
    """The type of each key, and the values that go with each file's path."""

    types: KeyTypes
    values: Mapping[str, Partition]
    spelt: KeyTypes  # for keys that are text: the other type that all their values spell

    @classmethod
    def of_paths(
        cls, paths: Sequence[str], writes_null_as_text: Callable[[str], bool]
    ) -> "Partitioning":
        """A key holds integers only if all are spelt plainly, so that `01` and `1` stay apart."""
        texts = {path: keys_in(path) for path in paths}
        types = dict.fromkeys((key for own in texts.values() for key in own), pa.string())
        spelt = {}
        for key in types:
            _read_nulls(key, texts, writes_null_as_text)
            distinct = list({text for own in texts.values() if (text := own.get(key)) is not None})
            if all(_is_integer(text) and str(int(text)) == text for text in distinct):
                types[key] = pa.int64() if distinct else pa.null()
            elif kind := _type_spelt(distinct):
                spelt[key] = kind
        integers = {key for key, kind in types.items() if kind == pa.int64()}
        values = {
            path: {
                key: int(text) if text and key in integers else text for key, text in own.items()
            }
            for path, own in texts.items()
        }
        return cls(types, values, spelt)

    @classmethod
    def of_values(cls, types: KeyTypes, values: Mapping[str, Partition]) -> "Partitioning":
        """As a dataset gives them. pyarrow too leaves dates and booleans as text."""
        spelt = {}
        for key in (key for key, kind in types.items() if kind == pa.string()):
            texts = list({own.get(key) for own in values.values()} - {None})
            kind = _type_spelt(cast(list[str], texts))
            if kind and not pa.types.is_integer(kind):  # Digits are text only if the user said so.
                spelt[key] = kind
        return cls(types, values, spelt)

    @property
    def blanks(self) -> Blanks:
        """Among numbers, NaN is no label."""
        return {
            key: ("nan", "-nan", "NaN") for key, kind in self.spelt.items() if kind == pa.float64()
        }

    def distinct(self, key: str) -> set[object]:
        return {own.get(key) for own in self.values.values()}

    def passing(self, test: Filter) -> set[str]:
        """The paths that may pass a filter on the keys."""
        paths = list(self.values)
        keys = set(test.schema.names)
        columns: dict[ColumnKey, pa.Array] = {
            key: pa.array([self.values[path].get(key) for path in paths], self.types[key])
            for key in keys
        }
        passed = test.apply(Batch(columns, len(paths)))
        unknown = {path for path, own in self.values.items() if not keys <= own.keys()}
        return unknown | {paths[row] for row in (passed.row_numbers() if passed else ())}


def _read_nulls(
    key: str,
    values: Mapping[str, dict[str, str | None]],
    writes_null_as_text: Callable[[str], bool],
) -> None:
    """`NULL` is a missing value where DuckDB wrote it, or where the other values aren't text."""
    doubtful = [path for path, own in values.items() if own.get(key) == _DUCKDB_NULL]
    if not doubtful:
        return
    others = {own[key] for own in values.values() if key in own} - {_DUCKDB_NULL}
    texts = [text for text in others if text is not None]
    is_typed = bool(texts) and _type_spelt(texts) is not None
    if is_typed or (None not in others and writes_null_as_text(doubtful[0])):
        for path in doubtful:
            values[path][key] = None
