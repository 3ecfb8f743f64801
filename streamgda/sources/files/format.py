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
from streamgda.data.types import Filters
from streamgda.errors import InputError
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

    def changed(self) -> InputError:
        return InputError(f"{self.location} changed or vanished during the job. Run it again.")

    def require_unchanged(self) -> None:
        if File.of(self.location, self.location.info()) != self:
            raise self.changed()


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
    is_counted: bool = True  # or else `group_rows` are a guess


class Uses(NamedTuple):
    """The stored columns that a pass reads, and what for."""

    columns: Sequence[str]
    numbers: Collection[str]  # features and weights
    few_valued: Collection[str]  # the label and categories
    converted: Sequence[tuple[str, pa.DataType]]  # kept or tested, each as some type
    batch_rows: int
    threads: int  # for a reader that is told to use threads


# Reads some row groups of one file, with threads or without. It must pickle. A column may come
# again under its name, as another type that it is `converted` to.
GroupReader: TypeAlias = Callable[[File, FileIdentity, range, bool], Iterator[pa.RecordBatch]]


class FileFormat(ABC):
    """One instance serves one source, so it may keep what it learns of the files."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    has_signature: ClassVar[bool] = True  # by which opening a file of another format fails

    @classmethod
    @abstractmethod
    def recognises(cls, location: Location) -> bool:
        """Whether a file that was found in a folder is one of these."""

    @abstractmethod
    def inspect(self, file: File, partition: Partition, label: str | None) -> FileInfo:
        """With `label`, it may note the gaps in rows that surely have one."""

    @abstractmethod
    def reader(self, uses: Uses, like: FileInfo, files: Sequence[FileInfo]) -> GroupReader:
        """For those among the source's `files` that are `like` one."""

    def settle(self, files: Sequence[FileInfo]) -> Sequence[FileInfo]:
        """The inspected files, with whatever only all of them together can tell."""
        return files

    def counted(self, info: FileInfo) -> FileInfo:
        """For a file whose rows were guessed."""
        raise NotImplementedError

    def filter(
        self, filters: Filters | None, types: Types, spelt: Mapping[str, pa.DataType]
    ) -> Filter | None:
        return Filter.of(filters, types, spelt)

    def groups_that_may_pass(
        self, info: FileInfo, test: Filter, keys: Mapping[str, pa.DataType]
    ) -> Sequence[int]:
        return range(len(info.group_rows))

    def exact_type(self, column: str, kind: pa.DataType, files: Sequence[FileInfo]) -> pa.DataType:
        """The type that loses nothing of a column which is listed as `kind`."""
        return kind

    def writes_null_as_text(self, file: File) -> bool:
        """Whether this file's writer calls the folder of a missing key NULL."""
        return False

    def reader_bytes(self, group_rows: int) -> int:
        """What a reader holds for each column of a row group."""
        return 0

    def fills_all_cores(self, file: File) -> bool:
        """Whether one reader with threads is as quick as several readers."""
        return False
