"""The user's options of `read_csv`, sorted by who applies them."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from streamgda.data.types import CsvOptions
from streamgda.errors import InputError, listing

_ALIASES = {
    **dict.fromkeys(("sep", "separator", "delimiter"), "delim"),
    **dict.fromkeys(("dtypes", "column_types"), "types"),
    "column_names": "names",
    "date_format": "dateformat",
    "maximum_line_size": "max_line_size",
    "null": "nullstr",
    "timestamp_format": "timestampformat",
}
# These cut a file into cells, and go to DuckDB as they are.
_OF_DIALECT = (
    "allow_quoted_nulls", "buffer_size", "comment", "compression", "delim", "encoding", "escape",
    "ignore_errors", "max_line_size", "new_line", "null_padding", "parallel", "quote", "skip",
    "strict_mode",
)  # fmt: skip
# These name the cells and give them values. Each has the types that it takes.
_OF_CELLS: Mapping[str, tuple[type, ...]] = {
    "columns": (dict,),
    "dateformat": (str,),
    "decimal_separator": (str,),
    "header": (bool, int),
    "names": (list, tuple),
    "nullstr": (str, int, float, list, tuple),
    "sample_size": (int,),
    "thousands": (str,),
    "timestampformat": (str,),
    "types": (dict,),
}


def _checked(given: CsvOptions) -> dict[str, object]:
    """Under their main names."""
    if not isinstance(given, Mapping):
        raise InputError(f"csv must be a dict of options, such as {{'sep': ';'}}, not {given!r}.")
    options = {_ALIASES.get(name, name): value for name, value in given.items()}
    for name, value in options.items():
        if name not in (*_OF_DIALECT, *_OF_CELLS):
            known = listing(sorted([*_OF_DIALECT, *_OF_CELLS]), most=30)
            raise InputError(f"csv has no option {name!r}. Of read_csv's, it takes {known}.")
        kinds = _OF_CELLS.get(name, (str, bool, int))
        if not isinstance(value, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise InputError(f"The CSV option {name} must be a {wanted}, not {value!r}.")
    return options


def _texts(given: object) -> list[str]:
    return list(map(str, given)) if isinstance(given, list | tuple | dict) else [str(given)]


def _types(given: object) -> dict[str, str]:
    assert isinstance(given, dict)
    return {str(name): str(kind) for name, kind in given.items()}


def spelt(name: str, value: object) -> str:
    """An option for a message, as Python and the command line take it."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"csv={ {name: value}!r} (--csv {shlex.quote(f'{name}={text}')})"


@dataclass(frozen=True)
class Options:
    dialect: Mapping[str, object]
    header: bool
    names: list[str]
    types: Mapping[str, str]  # by column, in SQL
    nulls: list[str]  # in any column, beside an empty cell
    decimal_separator: str
    thousands: str
    date_format: str
    timestamp_format: str
    sample_rows: int | None  # negative for all

    @classmethod
    def of(cls, given: CsvOptions | None) -> Self:
        options = _checked({} if given is None else given)
        columns = _types(options.get("columns", {}))
        names = _texts(options.get("names", columns))
        sample_rows = options.get("sample_size")
        chosen = cls(
            dialect={name: value for name, value in options.items() if name in _OF_DIALECT},
            header=bool(options.get("header", not names)),
            names=names,
            types=columns | _types(options.get("types", {})),
            nulls=_texts(options.get("nullstr", [])),
            decimal_separator=str(options.get("decimal_separator", ".")),
            thousands=str(options.get("thousands", "")),
            date_format=str(options.get("dateformat", "")),
            timestamp_format=str(options.get("timestampformat", "")),
            sample_rows=sample_rows if isinstance(sample_rows, int) else None,
        )
        if chosen.decimal_separator not in {".", ","} - {chosen.thousands}:
            raise InputError(
                "The CSV option decimal_separator must be '.' or ',', and differ from thousands."
            )
        return chosen

    @property
    def has_plain_numbers(self) -> bool:
        """Whether DuckDB, given only the dialect, reads a number rightly or else fails."""
        is_respelt = self.nulls or self.thousands or self.decimal_separator != "."
        return not (is_respelt or self.dialect.get("ignore_errors"))

    def with_null(self, cell: str) -> str:
        """For a message."""
        return spelt("nullstr", [*self.nulls, cell] if self.nulls else cell)

    def with_type(self, column: str, kind: str) -> str:
        """For a message."""
        return spelt("types", {**self.types, column: kind})
