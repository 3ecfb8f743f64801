"""Which rows of a source some statistics hold already, and which they gain as a scan goes."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamgda.errors import InputError
from streamgda.sources.files.copies import copy_error
from streamgda.sources.records import FileRecord, Records
from streamgda.sources.source import Source, Split
from streamgda.storage.identity import FileIdentity, FileIndex

REBUILD = "Start over with rebuild=True (--rebuild)"


def _is_untouched(before: FileIdentity, now: FileIdentity) -> bool:
    return (before.size, before.modified, before.footer) == (now.size, now.modified, now.footer)


def _is_still_there(file: FileIdentity) -> bool:
    """Whether a local file is as it was, though this scan wasn't given it."""
    if not os.path.isabs(file.path) or not os.path.isfile(file.path):
        return False
    found = os.stat(file.path)
    return (found.st_size, found.st_mtime_ns) == (file.size, file.modified)


def _has_moved(before: FileIdentity, now: FileIdentity) -> bool:
    if not (before.has_bytes_of(now) and before.may_share_partition(now)):
        return False
    # Two small files may be alike, and written in the same instant.
    same_name = posixpath.basename(before.path) == posixpath.basename(now.path)
    return not now.is_small or same_name or not _is_still_there(before)


class _Arrivals:
    """The files of a source at places that the statistics don't know."""

    def __init__(self, files: Sequence[FileIdentity]) -> None:
        self._unclaimed = {file.location for file in files}
        self._index = FileIndex[FileIdentity]()
        self._by_stamp = defaultdict(list)
        for file in files:
            self._index.add(file, file)
            self._by_stamp[file.footer, file.modified].append(file)

    def moved(self, before: FileIdentity) -> FileIdentity | None:
        alike = self._by_stamp[before.footer, before.modified]
        return self._claim([file for file in alike if _has_moved(before, file)])

    def copied(self, before: FileIdentity) -> FileIdentity | None:
        return self._claim([file for [file] in self._index.find(before)])

    def _claim(self, files: Sequence[FileIdentity]) -> FileIdentity | None:
        file = next((file for file in files if file.location in self._unclaimed), None)
        if file:
            self._unclaimed.remove(file.location)
        return file


class Resumption:
    """Leaves out of a source what is held, or refuses if a row could then count twice."""

    def __init__(self, source: Source, held: Records, *, expired: bool, copies: str) -> None:
        self._elsewhere: list[FileRecord] = []  # held, but not in this source
        self._here: dict[str, FileRecord] = {}  # by location
        files = {file.location: file for file in source.files()}
        self._match(files, held, expired=expired, copies=copies)
        groups_read = {location: record.row_groups_read for location, record in self._here.items()}
        self.rest = source.without_copies(copies, counted=self._here).after(groups_read)

    def _match(
        self, files: Mapping[str, FileIdentity], held: Records, *, expired: bool, copies: str
    ) -> None:
        absent = []
        for record in held:
            now = files.get(record.file.location)
            if now and not record.expired and not _is_untouched(record.file, now):
                raise InputError(
                    f"{now.path} was rewritten after its rows were counted, and they can't be "
                    f"taken out. {REBUILD}."
                )
            # An expired file's name may be in use again: by it, or by a new file.
            if now and (not record.expired or now.has_bytes_of(record.file)):
                self._found(record, now)
            else:
                absent.append(record)

        arrivals = _Arrivals([f for f in files.values() if f.location not in self._here])
        unmoved = []
        for record in absent:
            if now := arrivals.moved(record.file):
                self._found(record, now)
            else:
                unmoved.append(record)
        for record in unmoved:
            copy = None if copies == "count" else arrivals.copied(record.file)
            if copy and copies == "error":
                raise copy_error(copy.path, record.file.path)
            if copy:  # It stands for the original from now on.
                self._found(record, copy)
            else:
                self._keep_elsewhere(record, expired=expired)

    def _found(self, record: FileRecord, now: FileIdentity) -> None:
        if now.location in self._here:
            self._elsewhere.append(record)
        else:
            self._here[now.location] = replace(record, file=now, expired=False)

    def _keep_elsewhere(self, record: FileRecord, *, expired: bool) -> None:
        has_vanished = not (record.expired or _is_still_there(record.file))
        if has_vanished and not expired:
            if "/" not in record.file.path:
                raise InputError(
                    f"The state is a model's file, which doesn't say where {record.file.path} lay, "
                    "and the source lacks it. Add that file to the source; or, if none of its rows "
                    "is in a new file, keep them with expired=True (--expired)."
                )
            raise InputError(
                f"{record.file.path} has vanished since its rows were counted. If it was compacted "
                f"into a new file, they would count twice. {REBUILD}; or, if it merely expired, "
                "keep its rows with expired=True (--expired)."
            )
        self._elsewhere.append(replace(record, expired=record.expired or has_vanished))

    def advance(self, splits: Sequence[Split]) -> None:
        for record in (part.reached for split in splits for part in split.parts if part.reached):
            location = record.file.location
            before = self._here.get(location)
            is_partly_decayed = before is not None and before.weight != 1
            self._here[location] = replace(record, weight=None) if is_partly_decayed else record

    def records(self) -> Records:
        here = (self._here.get(file.location) for file in self.rest.files())
        return Records.of([*self._elsewhere, *filter(None, here)])
