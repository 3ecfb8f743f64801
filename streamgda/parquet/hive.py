"""Columns whose values are in the names of folders, such as `species=ant/`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from streamgda.formats.batch import Batch
from streamgda.formats.features import Types
from streamgda.formats.filters import Filter

_NULL = "__HIVE_DEFAULT_PARTITION__"
_DIGITS = re.compile(r"-?[0-9]{1,19}")


def keys_in(path: str) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in path.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs if key}


def _is_integer(value: object) -> bool:
    return isinstance(value, str) and bool(_DIGITS.fullmatch(value)) and abs(int(value)) < 2**63


@dataclass(frozen=True)
class Partitioning:
    """The type of each key, and the values that go with each file's path."""

    types: Types
    values: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of_paths(cls, paths: Sequence[str]) -> "Partitioning":
        """A key holds integers only if all are spelt plainly, so that `01` and `1` stay apart."""
        values: dict[str, dict[str, Any]] = {path: keys_in(path) for path in paths}
        types = dict.fromkeys((key for own in values.values() for key in own), pa.string())
        for key in types:
            holders = [own for own in values.values() if own.get(key) is not None]
            if all(_is_integer(own[key]) and str(int(own[key])) == own[key] for own in holders):
                types[key] = pa.int64()
                for own in holders:
                    own[key] = int(own[key])
        return cls(types, values)

    def distinct(self, key: str) -> set[Any]:
        return {own.get(key) for own in self.values.values()}

    def filter_types(self) -> Types:
        """Keys such as `month=01` are text, but filters compare them as numbers."""
        return {
            key: pa.int64() if all(map(_is_integer, self.distinct(key) - {None})) else kind
            for key, kind in self.types.items()
        }

    def passing(self, test: Filter) -> set[str]:
        """The paths that may pass a filter on the keys."""
        paths, keys = list(self.values), set(test.schema.names)
        columns = {key: pa.array([self.values[path].get(key) for path in paths]) for key in keys}
        passed = test.apply(Batch(columns, len(paths)))
        unknown = {path for path, own in self.values.items() if not keys <= own.keys()}
        return unknown | {paths[row] for row in (passed.row_numbers() if passed else ())}
