"""What a file format must tell and do, to be read by `FileSource`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import pyarrow as pa
from pyarrow import fs

from streamgda.data.columns import Types
from streamgda.data.filters import Filter
from streamgda.data.metadata import Blanks
from streamgda.storage.identity import FileIdentity, store_time
from streamgda.storage.paths import Location

Partition: TypeAlias = Mapping[str, object]  # a file's value for each key


class File(NamedTuple):
    location: Location
    size: int
    modified: int  # nanoseconds since 1970

    @classmethod
    def of(cls, location: Location, info: fs.FileInfo) -> "File":
        modified = info.mtime_ns or 0
        return cls(location, info.size, modified if location.is_local else store_time(modified))


@dataclass(frozen=True, eq=False)
class Columns:
    """A file's schema. Files with equal ones share it."""

    types: Types
    index: Mapping[str, str]  # columns that are a saved pandas index
    blanks: Blanks
    provisional: frozenset[str]  # columns whose exact type only their values can tell


@dataclass(frozen=True)
class FileInfo:
    """What is known of a file before its rows are read, small enough to keep for every file."""

    file: File
    identity: FileIdentity
    partition: Partition
    columns: Columns
    group_rows: tuple[int, ...]  # of each row group: the rows that can be read on their own
    gaps: tuple[tuple[int, str], ...]  # the row group and column of known gaps in labelled rows
    has_ranges: bool  # whether it may be asked for its row groups' least and greatest values


# Reads some row groups of one file, with threads or without. It must pickle.
GroupReader: TypeAlias = Callable[[File, FileIdentity, range, bool], Iterator[pa.RecordBatch]]


class FileFormat(ABC):
    """One instance serves one source, so it may keep what it learns of the files."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    @staticmethod
    @abstractmethod
    def recognises(location: Location) -> bool:
        """Whether a file that was found in a folder is one of these."""

    @abstractmethod
    def inspect(self, file: File, partition: Partition, label: str | None) -> FileInfo:
        """With `label`, it may note the gaps in rows that surely have one."""

    @abstractmethod
    def reader(
        self,
        columns: Sequence[str],
        few_valued: Collection[str],
        like: FileInfo,
        files: Sequence[FileInfo],
        batch_rows: int,
    ) -> GroupReader:
        """For some stored columns, of those among the source's `files` that are `like` one."""

    def groups_that_may_pass(
        self, info: FileInfo, test: Filter, keys: Mapping[str, pa.DataType]
    ) -> Sequence[int]:
        return range(len(info.group_rows))

    def exact_type(self, column: str, kind: pa.DataType, files: Sequence[FileInfo]) -> pa.DataType:
        """For a column that may be provisional."""
        return kind

    def writes_null_as_text(self, file: File) -> bool:
        """Whether this file's writer calls the folder of a missing key NULL."""
        return False

    def reader_bytes(self, group_rows: int) -> int:
        """What a reader holds for each column of a row group."""
        return 0
