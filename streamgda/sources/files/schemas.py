"""One set of columns for files whose schemas may differ."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from streamgda.data import arrow
from streamgda.data.columns import ColumnKey, Types, no_such_column
from streamgda.data.metadata import Blanks, blanks_in, index_columns
from streamgda.data.numbers import is_feature
from streamgda.errors import InputError
from streamgda.sources.files.format import FileFormat, FileInfo
from streamgda.sources.files.hive import Partitioning


def layout_of(info: FileInfo) -> Hashable:
    """Equal for files that give the same columns in the same way."""
    return info.columns, tuple(info.partition)


def _merged(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """If the files disagree, a type that makes the column a feature, so that it is checked."""
    if first == second:
        return first
    common = arrow.common_type(arrow.value_type(first), arrow.value_type(second))
    return common or (first if is_feature(first) else second)


@dataclass(frozen=True, eq=False)
class JointSchema:
    """The columns of some files and their partition keys, or those that a dataset declares."""

    format: FileFormat
    files: Sequence[FileInfo]
    folders: Partitioning
    declared: pa.Schema | None

    @cached_property
    def _examples(self) -> list[FileInfo]:
        """A file of each layout. One without rows has no say, unless all are so."""
        examples: dict[Hashable, FileInfo] = {}
        for info in [info for info in self.files if any(info.group_rows)] or self.files:
            examples.setdefault(layout_of(info), info)
        return list(examples.values())

    @cached_property
    def _layouts(self) -> list[tuple[Types, str]]:
        return [(self.types_in(info), str(info.file.location)) for info in self._examples]

    @cached_property
    def types(self) -> Types:
        joint: dict[ColumnKey, pa.DataType] = {}
        for own, _ in self._layouts:
            for name, kind in own.items():
                joint[name] = _merged(joint.get(name, kind), kind)
        return joint

    @cached_property
    def stored(self) -> set[ColumnKey]:
        """The columns that some file holds itself."""
        return {name for info in self._examples for name in info.columns.types}

    @property
    def provisional(self) -> set[str]:
        return {name for info in self._examples for name in info.columns.provisional}

    @property
    def reserved(self) -> dict[str, str]:
        reserved = dict.fromkeys(self.folders.types, "partition key")
        for info in self._examples:
            reserved |= info.columns.index
        return reserved | index_columns(self.declared.names if self.declared else (), self.declared)

    @property
    def blanks(self) -> Blanks:
        blanks = dict(self.folders.blanks)
        for info in self._examples:
            blanks |= info.columns.blanks
        return blanks | dict(blanks_in(self.declared))

    def types_in(self, info: FileInfo) -> Types:
        """The columns that a file gives."""
        stored = info.columns.types
        if self.declared is None:
            keys = [key for key in info.partition if key not in stored]
            return {**stored, **{key: self.folders.types[key] for key in keys}}
        return {
            field.name: stored[field.name] if self._is_only_inferred(field, info) else field.type
            for field in self.declared
        }

    def _is_only_inferred(self, declared: pa.Field, info: FileInfo) -> bool:
        """Whether a dataset's type is no cast, but what pyarrow made of its first file."""
        stored = info.columns.types.get(declared.name)
        if stored is None:
            return False
        if arrow.storage_type(declared.type) == arrow.storage_type(stored):
            return True
        if declared.name in info.columns.provisional:
            return bool(declared.type == pa.timestamp("ns"))
        is_the_firsts = declared.type == self.files[0].columns.types.get(declared.name)
        both_are_numbers = is_feature(declared.type) and is_feature(stored)
        return is_the_firsts and (both_are_numbers or declared.type == pa.null())

    def check(self, rule: Callable[[Types, str], object]) -> None:
        """Apply a rule to the columns of every file."""
        for types, holder in self._layouts:
            rule(types, holder)

    def type_of(self, column: str) -> pa.DataType:
        """The type of a column that must be everywhere, and of one kind."""
        if column not in self.types:
            raise no_such_column(column, self.types, "The source")
        joint = arrow.value_type(self.types[column])
        for types, holder in self._layouts:
            if column not in types:
                raise no_such_column(column, types, holder)
            kind = arrow.value_type(types[column])
            if arrow.common_type(kind, joint) is None:
                raise InputError(
                    f"{holder}: column {column!r} holds {kind} values, but other files have "
                    f"{joint}. Give it one type."
                )
        return self.format.exact_type(column, joint, self.files)
