"""Each column's type, from how the cells in a sample of the files are spelt."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple, Self

import pyarrow as pa

from streamgda.sources.csv import database, kinds, lookalikes
from streamgda.sources.csv.kinds import Kind, matches
from streamgda.sources.csv.layout import Layout
from streamgda.sources.csv.options import Options
from streamgda.storage.paths import Location

_SAMPLED_CELLS = 1 << 16
_SAMPLED_FILES = 8
_FEWEST_ROWS = 128  # of one file


class Spelling(IntEnum):
    MISSING = auto()
    PLACEHOLDER = auto()  # such as ?
    INTEGER = auto()
    CODE = auto()  # digits that no integer would give back: 007, +49, or too many
    FRACTION = auto()
    VERSION = auto()  # a fraction that shares its value with another: 1.1 and 1.10
    DRESSED_NUMBER = auto()  # such as 1,5 or 12 kg
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    INSTANT = auto()
    LOCAL_DATE = auto()  # such as 01/02/2024
    TEXT = auto()


_NO_VALUES = {Spelling.MISSING, Spelling.PLACEHOLDER}
_WHOLE = {Spelling.INTEGER, Spelling.CODE}
_NUMBERS = {*_WHOLE, Spelling.FRACTION, Spelling.VERSION}
# The narrowest first, each with the spellings that it holds without loss.
_EXACT_KINDS = {
    kinds.INTEGER: {Spelling.INTEGER},
    kinds.NUMBER: {Spelling.INTEGER, Spelling.FRACTION},
    kinds.BOOLEAN: {Spelling.BOOLEAN},
    kinds.DATE: {Spelling.DATE},
    kinds.TIMESTAMP: {Spelling.DATE, Spelling.TIMESTAMP},
    kinds.INSTANT: {Spelling.INSTANT},
}


@dataclass(frozen=True)
class Column:
    type: pa.DataType  # as the source lists it, which decides whether it is a feature
    as_feature: Kind
    exact: Kind  # as a label, a category or a kept column, which must lose nothing
    examples: Mapping[Spelling, str]  # a cell of each spelling in the sample

    @classmethod
    def declared(cls, kind: Kind) -> Self:
        return cls(kind.type, kind, kind, {})

    @classmethod
    def of(cls, counts: Counter[Spelling], examples: Mapping[Spelling, str]) -> Self:
        """One that is mostly numbers is a feature, so that reading it names any other cell."""
        seen = counts.keys() - {Spelling.MISSING}
        if not seen:
            return cls(pa.null(), kinds.NUMBER, kinds.TEXT, examples)
        exact = next((kind for kind, held in _EXACT_KINDS.items() if seen <= held), kinds.TEXT)

        def is_mostly(*spellings: Spelling) -> bool:
            values = sum(counts[spelling] for spelling in seen - _NO_VALUES)
            return 0 < values <= 2 * sum(counts[spelling] for spelling in spellings)

        if is_mostly(*_NUMBERS, Spelling.DRESSED_NUMBER):
            # Integers too are read as floats, since a later row may hold 1.5.
            return cls(
                pa.int64() if seen <= _WHOLE else pa.float64(), kinds.NUMBER, exact, examples
            )
        if is_mostly(Spelling.BOOLEAN):
            return cls(pa.bool_(), kinds.BOOLEAN, exact, examples)
        return cls(exact.type, exact, exact, examples)

    @property
    def is_all_numbers(self) -> bool:
        return self.type != pa.null() and self.examples.keys() <= {*_NUMBERS, Spelling.MISSING}


class Table(NamedTuple):
    location: Location
    layout: Layout


def _spelling_of(cell: str, options: Options) -> str:
    """SQL for a cell's `Spelling`."""

    def spells(kind: Kind) -> str:
        return f"{kinds.value_of(cell, kind, options)} IS NOT NULL"

    def first_of(tests: Iterable[tuple[str, object]], otherwise: Spelling) -> str:
        cases = " ".join(f"WHEN {test} THEN {result}" for test, result in tests)
        return f"CASE {cases} ELSE {otherwise} END"

    has_no_point = f"NOT contains({cell}, {database.literal(options.decimal_separator)})"
    of_numbers = [
        (f"{has_no_point} AND {spells(kinds.INTEGER)}", Spelling.INTEGER),
        (matches(cell, r"[-+]?(\d+|0\d.*)"), Spelling.CODE),
        (f"isnan({kinds.value_of(cell, kinds.NUMBER, options)})", Spelling.MISSING),
    ]
    is_number = f"{spells(kinds.NUMBER)} AND NOT contains({cell}, '_')"  # DuckDB reads 1_2 as 12.
    tests = [
        *([(spells(kinds.DATE), Spelling.DATE)] if options.date_format else []),  # as 20240201
        (is_number, first_of(of_numbers, Spelling.FRACTION)),
        (matches(cell, kinds.MISSING), Spelling.MISSING),
        (matches(cell, lookalikes.PLACEHOLDER), Spelling.PLACEHOLDER),
        (spells(kinds.BOOLEAN), Spelling.BOOLEAN),
        (spells(kinds.DATE), Spelling.DATE),
        (spells(kinds.TIMESTAMP), Spelling.TIMESTAMP),
        (spells(kinds.INSTANT), Spelling.INSTANT),
        (matches(cell, lookalikes.LOCAL_DATE), Spelling.LOCAL_DATE),
        (matches(cell, lookalikes.ORDINAL), Spelling.TEXT),
        (matches(cell, lookalikes.DRESSED_NUMBER), Spelling.DRESSED_NUMBER),
    ]
    return first_of(tests, Spelling.TEXT)


class _Census:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.counts = defaultdict[str, Counter[Spelling]](Counter)
        self.examples = defaultdict[str, dict[Spelling, str]](dict)

    def undecided(self, table: Table) -> list[str]:
        """Its columns that have shown no value yet."""
        names = (name for name in table.layout.names if name not in self._options.types)
        return [name for name in names if self.counts[name].keys() <= _NO_VALUES]

    def _cells(self, table: Table, names: Sequence[str]) -> list[str]:
        numbers = {name: number for number, name in enumerate(table.layout.names)}
        return [kinds.without(f"c{numbers[name]}", self._options.nulls) for name in names]

    def count(self, table: Table, names: Sequence[str], rows: int, where: str = "true") -> None:
        """Take in some columns of the first rows that pass a test."""
        limit = f"LIMIT {rows}" if rows > 0 else ""
        number = kinds.value_of("cell", kinds.NUMBER, self._options)
        query = f"""
            WITH sample AS (
                SELECT [{", ".join(self._cells(table, names))}] AS cells
                FROM {table.layout.body(table.location)} WHERE {where} {limit}
            ), long AS (
                SELECT unnest(range({len(names)})) AS place, unnest(cells) AS cell FROM sample
            ), spelt AS (
                SELECT place, cell, {_spelling_of("cell", self._options)} AS spelling
                FROM long WHERE cell IS NOT NULL
            )
            SELECT place, spelling, count(*), first(cell),
                count(DISTINCT trim(cell)) FILTER (spelling = {Spelling.FRACTION})
                > count(DISTINCT {number}::VARCHAR) FILTER (spelling = {Spelling.FRACTION})
            FROM spelt GROUP BY ALL
        """
        for place, spelling, cells, example, has_twins in database.rows_of(query, table.location):
            spelling = Spelling.VERSION if has_twins else Spelling(spelling)
            self.counts[names[place]][spelling] += cells
            self.examples[names[place]].setdefault(spelling, example)

    def search(self, table: Table) -> None:
        """Read on until each of its columns has shown a value, or the file ends."""
        no_value = f"{kinds.MISSING}|{lookalikes.PLACEHOLDER}"
        while names := self.undecided(table):
            has_values = (f"NOT {matches(cell, no_value)}" for cell in self._cells(table, names))
            self.count(table, names, _FEWEST_ROWS, where=" OR ".join(has_values))
            if self.undecided(table) == names:
                return


def _spread(tables: Sequence[Table]) -> list[Table]:
    """A few, from the first to the last."""
    steps = _SAMPLED_FILES - 1
    numbers = {(len(tables) - 1) * step // steps for step in range(steps + 1)}
    return [table for number, table in enumerate(tables) if number in numbers]


def type_columns(
    names: Iterable[str], tables: Sequence[Table], options: Options
) -> Mapping[str, Column]:
    """One type for a column in all the files. `tables` are those that have rows."""
    if not tables:  # Then it is the lack of rows that a job should report, not of features.
        return dict.fromkeys(names, Column(pa.float64(), kinds.NUMBER, kinds.TEXT, {}))
    census = _Census(options)
    sampled = tables if options.sample_rows else _spread(tables)
    for table in sampled:
        own = table.layout.names
        share = max(_FEWEST_ROWS, _SAMPLED_CELLS // (len(sampled) * len(own)))
        census.count(table, own, options.sample_rows or share)
    for table in tables:
        census.search(table)
    declared = {name: Kind.declared(name) for name in set(options.types.values())}
    return {
        name: Column.declared(declared[options.types[name]])
        if name in options.types
        else Column.of(census.counts[name], census.examples[name])
        for name in names
    }
