"""One identity for a file, whatever the route to it.

Two files are the same if they have the same bytes, as far as digests tell, and
- the same place, through any links or wrappers; or
- partition values that don't differ, and enough rows that chance is no explanation.
"""

import hashlib
import os
from collections.abc import Hashable, Iterator
from typing import Annotated, Generic, TypeVar
from urllib.parse import unquote

import msgspec

Item = TypeVar("Item")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

LEAST_ROWS_OF_A_COPY = 100
_NULL = "__HIVE_DEFAULT_PARTITION__"


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def location_digest(path: str) -> str:
    return digest(os.fsencode(path))


def store_time(nanoseconds: int) -> int:
    """In whole seconds, since a store may list a finer time than it gives for one file."""
    return nanoseconds - nanoseconds % 10**9


def keys_in(path: str) -> dict[str, str | None]:
    """The values of the folders called `key=value`."""
    pairs = (name.split("=", 1) for name in path.split("/")[:-1] if "=" in name)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs if key}


class FileIdentity(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: str  # with links resolved; a model keeps only the name
    location: str  # a digest of the whole path
    inode: int  # 0 where there is none
    size: Count
    modified: int  # nanoseconds since 1970
    footer: str  # a digest
    content: str | None  # a digest of samples of the bytes, if it is known
    content_in_partition: str  # one of those and the partition's values, which every record has
    partition: dict[str, str | None]
    rows: Count | None

    @property
    def is_small(self) -> bool:
        return self.rows is not None and self.rows < LEAST_ROWS_OF_A_COPY

    @property
    def likeness(self) -> Hashable:
        """Equal for a file and its copies. A small file has none but its hard links and moves."""
        if not self.is_small:
            return self.footer
        return self.footer, self.inode or self.location, store_time(self.modified)

    def has_bytes_of(self, other: "FileIdentity") -> bool:
        if self.size != other.size or self.footer != other.footer:
            return False
        if self.content and other.content:
            return self.content == other.content
        is_untouched = self.location == other.location and self.modified == other.modified
        if is_untouched or self.partition != other.partition:
            return True
        return self.content_in_partition == other.content_in_partition

    def may_share_partition(self, other: "FileIdentity") -> bool:
        return all(
            other.partition.get(key, value) == value for key, value in self.partition.items()
        )

    def is_same(self, other: "FileIdentity") -> bool:
        if not self.has_bytes_of(other):
            return False
        is_copy = self.likeness == other.likeness and self.may_share_partition(other)
        return is_copy or self.location == other.location


class FileIndex(Generic[Item]):
    """Items by file, found without looking at those of other files."""

    def __init__(self) -> None:
        self._by_place: dict[Hashable, tuple[FileIdentity, list[Item]]] = {}
        # likeness: partition keys: their values: places
        self._by_likeness: dict[Hashable, dict[Hashable, dict[Hashable, list[Hashable]]]] = {}

    @staticmethod
    def _place(file: FileIdentity) -> Hashable:
        return file.location, file.footer, file.content or file.content_in_partition

    def add(self, file: FileIdentity, item: Item) -> None:
        place = self._place(file)
        if place not in self._by_place:
            self._by_place[place] = file, []
            for likeness in (file.likeness, (file.location, file.footer)):
                by_keys = self._by_likeness.setdefault(likeness, {})
                by_values = by_keys.setdefault(tuple(file.partition), {})
                by_values.setdefault(tuple(file.partition.values()), []).append(place)
        self._by_place[place][1].append(item)

    def _candidates(self, file: FileIdentity) -> Iterator[Hashable]:
        for by_values in self._by_likeness.get((file.location, file.footer), {}).values():
            for places in by_values.values():
                yield from places
        for keys, by_values in self._by_likeness.get(file.likeness, {}).items():
            if keys == tuple(file.partition):
                yield from by_values.get(tuple(file.partition.values()), ())
            else:
                for places in by_values.values():
                    yield from places

    def find(self, file: FileIdentity) -> Iterator[list[Item]]:
        """The items of each place that holds the same file, its own place first."""
        seen = set()
        for place in self._candidates(file):
            known, items = self._by_place[place]
            if place not in seen and known.is_same(file):
                seen.add(place)
                yield items
