"""Which rows of a source some statistics hold already, and which they gain as a scan goes."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from streamgda.errors import InputError
from streamgda.sources.files.fingerprints import copy_error
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.parquet.pieces import Piece
from streamgda.sources.records import FileRecord, Records
from streamgda.sources.source import Split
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


class Progress:
    """Tells a source to skip what is held, or refuses if a row could then count twice."""

    def __init__(self, source: ParquetSource, held: Records, *, expired: bool, copies: str) -> None:
        self._source = source
        self._elsewhere: list[FileRecord] = []  # held, but not in this source
        self._here: dict[str, FileRecord] = {}  # by location
        self._match(list(held), expired=expired, copies=copies)
        source.settle_copies(copies, counted=self._here)
        for footer, groups in zip(source.footers, source.groups, strict=True):
            if record := self._here.get(footer.identity.location):
                groups[:] = [group for group in groups if group >= record.row_groups_read]

    def _match(self, held: list[FileRecord], *, expired: bool, copies: str) -> None:
        files = {footer.identity.location: footer.identity for footer in self._source.footers}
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
            raise InputError(
                f"{record.file.path} has vanished since its rows were counted. If it was compacted "
                f"into a new file, they would count twice. {REBUILD}; or, if it merely expired, "
                "keep its rows with expired=True (--expired)."
            )
        self._elsewhere.append(replace(record, expired=record.expired or has_vanished))

    def advance(self, splits: Sequence[Split]) -> None:
        for piece in (part for split in splits for part in split.parts if isinstance(part, Piece)):
            footer = self._source.footers[piece.number]
            total = len(footer.group_rows)
            is_last = piece.groups[-1] == self._source.groups[piece.number][-1]
            read = total if is_last else piece.groups.stop
            record = FileRecord(footer.identity, self._source.region, total, read)
            before = self._here.get(footer.identity.location)
            if before and before.weight != 1:  # Only some of its rows have decayed.
                record = replace(record, weight=None)
            self._here[footer.identity.location] = record

    def records(self) -> Records:
        here = (self._here.get(footer.identity.location) for footer in self._source.footers)
        return Records.of([*self._elsewhere, *filter(None, here)])
