"""Where a file's table lies: its dialect, its header and its first row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from streamgda.errors import InputError
from streamgda.sources.csv import database
from streamgda.sources.csv.options import Options, spelt
from streamgda.storage.identity import LEAST_ROWS_OF_A_COPY
from streamgda.storage.paths import Location

_Row: TypeAlias = Sequence[str | None]

# Left to guess these, DuckDB drops the rows that start with #, and joins those between two
# apostrophes. It would also miss a quote that first appears after its sample.
_STANDARD = {"quote": '"', "escape": '"', "comment": ""}
_SNIFFED_ROWS = 2048
_HEAD_ROWS = 2 * LEAST_ROWS_OF_A_COPY
_WIDEST_TITLE = 2  # cells
_GLANCE_BYTES = 1 << 21  # just over DuckDB's longest line
_BUFFER_BYTES = 1 << 23  # as quick as its default, in less memory


def _buffered(dialect: Mapping[str, object], size: int) -> Mapping[str, object]:
    return dialect if "max_line_size" in dialect else {"buffer_size": size, **dialect}


@dataclass(frozen=True)
class Layout:
    dialect: tuple[tuple[str, object], ...]  # options of read_csv
    names: tuple[str, ...]
    has_header: bool = False
    rows_to_drop: int = 0  # those that DuckDB gives before the first row of data

    def cells(
        self, location: Location, floats: Collection[str] = (), buffer_bytes: int = _BUFFER_BYTES
    ) -> str:
        """SQL for the rows, in the columns c0, c1, … They are text, but for some `floats`."""
        types = ("DOUBLE" if name in floats else "VARCHAR" for name in self.names)
        options = {
            **_buffered(dict(self.dialect), buffer_bytes),
            "auto_detect": False,
            "columns": {f"c{number}": kind for number, kind in enumerate(types)},
            "header": self.has_header,
            "hive_partitioning": False,
        }
        return database.call("read_csv", location, options)

    def body(self, location: Location) -> str:
        """SQL for the rows of data, of which only the first are likely to be read."""
        cells = self.cells(location, buffer_bytes=_GLANCE_BYTES)
        return f"(FROM {cells} OFFSET {self.rows_to_drop})"

    def count_rows(self, location: Location) -> int:
        [(rows,)] = database.rows_of(f"SELECT count(*) FROM {self.cells(location)}", location)
        return rows - self.rows_to_drop


class Head(NamedTuple):
    """What a file's first rows tell."""

    layout: Layout
    rows: int | None  # if those were all
    row_bytes: int


class _Sniffed(NamedTuple):
    delimiter: str
    skipped: int
    width: int


def _sniff(location: Location, dialect: Mapping[str, object]) -> _Sniffed:
    options = {**dialect, "all_varchar": True, "header": True, "sample_size": _SNIFFED_ROWS}
    sniffer = database.call("sniff_csv", location, _buffered(options, _GLANCE_BYTES))
    [found] = database.rows_of(f"SELECT Delimiter, SkipRows, len(Columns) FROM {sniffer}", location)
    return _Sniffed(*found)


def _sniff_whole_table(location: Location, dialect: Mapping[str, object]) -> _Sniffed:
    """DuckDB explains a ragged line away, by seeing one column or skipping all that precedes it.

    Told to ignore errors, it goes by the first line instead, so that reading names the ragged one.
    """
    found = _sniff(location, dialect)
    if found.width > 1 and found.skipped <= 1:
        return found
    by_first_line = _sniff(location, {**dialect, "ignore_errors": True})
    is_titled = found.width > 1 and by_first_line.width <= _WIDEST_TITLE
    return found if is_titled else by_first_line


def _title_rows(rows: Sequence[_Row]) -> int:
    """A spreadsheet pads a title with empty cells, so that DuckDB takes it for the header."""
    ends = [max((n + 1 for n, cell in enumerate(row) if cell), default=0) for row in rows]
    width = max(ends, default=0)
    return next((number for number, end in enumerate(ends) if 2 * end > width), 0)


def _is_spaced(rows: Sequence[_Row]) -> bool:
    """Whether a space follows every separator, and so is part of it."""
    cells = [cell or "" for row in rows for cell in row[1:]]
    return bool(cells) and all(cell.startswith(" ") for cell in cells)


def _names(location: Location, header: _Row, options: Options) -> tuple[str, ...]:
    if len(options.names) > len(header):
        raise InputError(
            f"{location} has {len(header)} columns, but {len(options.names)} are named. Check the "
            f"names, or give its separator, as in {spelt('sep', ';')}."
        )
    blank = "Unnamed: {}" if options.header else "column{}"  # as pandas and DuckDB call them
    own = [(cell or "").strip() or blank.format(number) for number, cell in enumerate(header)]
    return (*options.names, *own[len(options.names) :])


def _below(layout: Layout, location: Location, rows: Sequence[_Row], above: int) -> Layout:
    """Starting below some of its first rows, of which the last is the header."""
    headed = replace(layout, has_header=True)
    first = database.rows_of(f"FROM {headed.body(location)} LIMIT 1", location)
    # Told that there is a header, DuckDB passes over one line, even if that is a blank one.
    took_a_blank_line = first == rows[:1] != rows[1:2]
    return replace(headed, rows_to_drop=above if took_a_blank_line else above - 1)


def read_head(location: Location, options: Options) -> Head:
    given = {**_STANDARD, **options.dialect}
    found = _sniff_whole_table(location, given)
    dialect = {"delim": found.delimiter, "skip": found.skipped, **given}
    layout = Layout(tuple(dialect.items()), names=("",) * found.width)
    rows = database.rows_of(f"FROM {layout.body(location)} LIMIT {_HEAD_ROWS}", location)
    if "delim" not in given and _is_spaced(rows):
        spaced = {**options.dialect, "delim": f"{found.delimiter} "}
        return read_head(location, replace(options, dialect=spaced))

    rows_above = 0
    if options.header and rows:
        rows_above = 1 if "skip" in given else _title_rows(rows) + 1
        layout = _below(layout, location, rows, rows_above)
    header = rows[rows_above - 1] if rows_above else [None] * found.width
    characters = sum(len(cell or "") + 1 for row in rows for cell in row)
    return Head(
        layout=replace(layout, names=_names(location, header, options)),
        rows=len(rows) - rows_above if len(rows) < _HEAD_ROWS else None,
        row_bytes=characters // max(len(rows), 1) + 1,
    )
