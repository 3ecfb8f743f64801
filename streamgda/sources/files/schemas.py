"""One set of columns for files whose schemas may differ."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.batch import Types
from streamgda.data.metadata import index_columns, unlabelled_marks
from streamgda.data.numbers import is_feature
from streamgda.errors import InputError, no_such_column
from streamgda.sources.files.hive import Partitioning
from streamgda.sources.parquet import int96
from streamgda.sources.parquet.footers import Columns, Footer
from streamgda.sources.parquet.pieces import Selection

_NANOSECONDS = pa.timestamp("ns")


def _merged(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """If the files disagree, a type that makes the column a feature, so that it is checked."""
    if first == second:
        return first
    common = arrow.common_type(arrow.value_type(first), arrow.value_type(second))
    return common or (first if is_feature(first) else second)


class JointSchema:
    """The columns of some files and their partition keys, or those that a dataset declares."""

    def __init__(
        self, footers: Sequence[Footer], folders: Partitioning, declared: pa.Schema | None
    ) -> None:
        self._footers = [footer for footer in footers if any(footer.group_rows)] or footers
        self._keys = folders.types
        self._declared = None if declared is None else {f.name: f.type for f in declared}
        self._first = footers[0].columns
        self._int96_needs = cache(self._read_int96)
        self.types: dict[str, pa.DataType] = {}
        self.reserved = dict.fromkeys(folders.types, "partition key")
        self._unlabelled = dict(folders.unlabelled)
        self.stored: set[str] = set()
        self._layouts: list[tuple[Types, str]] = []  # each distinct one, and a file that has it

        seen = set()
        for footer in self._footers:
            layout = footer.columns, tuple(footer.partition)
            if layout not in seen:
                seen.add(layout)
                self._include(footer)
        if declared is not None:
            self.reserved |= index_columns(declared.names, declared)
            self._unlabelled |= unlabelled_marks(declared)

    def _include(self, footer: Footer) -> None:
        columns = footer.columns
        own = self._types_of(columns, footer.partition)
        self._layouts.append((own, str(footer.file.place)))
        self.reserved |= columns.index
        self._unlabelled |= columns.unlabelled
        self.stored |= columns.types.keys()
        for name, kind in own.items():
            self.types[name] = _merged(self.types.get(name, kind), kind)

    def _types_of(self, columns: Columns, keys: Collection[str]) -> dict[str, pa.DataType]:
        """The columns that a file of this layout gives."""
        if self._declared is None:
            from_folders = {key: self._keys[key] for key in keys if key not in columns.types}
            return {**columns.types, **from_folders}
        return {
            name: columns.types[name] if self._is_read_as_stored(name, columns) else kind
            for name, kind in self._declared.items()
        }

    def _is_read_as_stored(self, name: str, columns: Columns) -> bool:
        """Whether a dataset's type for a column is only what pyarrow made of its first file."""
        assert self._declared is not None
        if name not in columns.types:
            return False
        declared = self._declared[name]
        stored = columns.types[name]
        if arrow.storage_type(declared) == arrow.storage_type(stored):
            return True
        if name in columns.int96:
            return bool(declared == _NANOSECONDS)
        is_inferred = declared == self._first.types.get(name)
        return is_inferred and (
            declared == pa.null() or (is_feature(declared) and is_feature(stored))
        )

    def _read_int96(self, name: str) -> int96.Needs:
        holders = (footer for footer in self._footers if name in footer.columns.int96)
        return int96.needs_of(name, (footer.file.place for footer in holders))

    def _int96_unit(self, names: Collection[str]) -> str:
        """One unit serves all of a file's columns."""
        needs = {name: self._int96_needs(name) for name in names}
        fine = next((name for name in names if needs[name].nanoseconds), None)
        far = next((name for name in names if needs[name].far_years), None)
        if fine and far:
            raise InputError(
                f"The INT96 timestamps of {fine!r} have nanoseconds, and those of {far!r} lie "
                "outside 1677 to 2262: no one type holds both. Round them to microseconds."
            )
        return "ns" if fine else "us"

    def check(self, rule: Callable[[Types, str], object]) -> None:
        """Apply a rule to the columns of every file."""
        for types, place in self._layouts:
            rule(types, place)

    def type_of(self, column: str) -> pa.DataType:
        """The type of a column that must be everywhere, and of one kind."""
        if column not in self.types:
            raise no_such_column(column, self.types, "The source")
        joint = arrow.value_type(self.types[column])
        for types, place in self._layouts:
            if column not in types:
                raise no_such_column(column, types, place)
            kind = arrow.value_type(types[column])
            if arrow.common_type(kind, joint) is None:
                raise InputError(
                    f"{place}: column {column!r} holds {kind} values, but other files have "
                    f"{joint}. Give it one type."
                )
        if pa.types.is_timestamp(joint) and self._int96_unit([column]) == "ns":
            return pa.timestamp("ns", joint.tz)
        return joint

    def selection(
        self, footer: Footer, wanted: Sequence[str], few_valued: Collection[str], batch_rows: int
    ) -> Selection:
        """How to read some columns from the files that have this one's layout."""
        stored = footer.columns.types
        given = self._types_of(footer.columns, footer.partition)
        read = [name for name in wanted if name in stored]
        old_times = [name for name in read if name in footer.columns.int96]
        unit = self._int96_unit(old_times)
        casts = {name: given[name] for name in read if given[name] != stored[name]}
        if unit == "ns":
            casts |= {name: self.type_of(name) for name in old_times}
        return Selection(
            columns=read,
            text_columns=[
                name
                for name in read
                if name in few_valued and arrow.value_type(stored[name]) == pa.string()
            ],
            constants={n: arrow.value_type(given[n]) for n in wanted if n not in stored},
            casts=casts,
            int96_unit=unit,
            unlabelled=self._unlabelled,
            batch_rows=batch_rows,
        )
