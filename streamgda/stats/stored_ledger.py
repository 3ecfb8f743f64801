"""A ledger as it lies in a file's header."""

from collections.abc import Iterable

from streamgda.data.regions import Region
from streamgda.sources.records import FileRecord, Records
from streamgda.stats.ledger import Ledger
from streamgda.storage.gda.container import require
from streamgda.storage.gda.header import StoredLedger, StoredRecord


def to_stored(ledger: Ledger) -> StoredLedger:
    files = list(ledger.files)
    removed = list(ledger.removed)
    # A filter may be long, so each distinct one is kept once, whatever its number of files.
    regions = dict.fromkeys(record.region for record in [*files, *removed])
    texts = {region: repr(region.description) for region in regions}
    filters = {text: region.description for region, text in texts.items()}
    numbers = {text: number for number, text in enumerate(filters)}

    def stored(record: FileRecord) -> StoredRecord:
        return StoredRecord(
            file=record.file,
            filter=numbers[texts[record.region]],
            row_groups=record.row_groups,
            row_groups_read=record.row_groups_read,
            weight=record.weight,
            expired=record.expired,
        )

    return StoredLedger(
        label=ledger.label,
        left_out=dict(ledger.left_out),
        passed_over=dict(ledger.passed_over),
        unlabelled=ledger.unlabelled,
        weightless=ledger.weightless,
        incomplete=dict(ledger.incomplete),
        filters=list(filters.values()),
        files=list(map(stored, files)),
        removed=list(map(stored, removed)),
        has_unrecorded_rows=ledger.has_unrecorded_rows,
        options=ledger.options,
        sizes=ledger.sizes,
    )


def from_stored(stored: StoredLedger) -> Ledger:
    regions = [Region.checked(description) for description in stored.filters]

    def records(entries: Iterable[StoredRecord]) -> Iterable[FileRecord]:
        for entry in entries:
            require(entry.filter < len(regions), "a file names no filter")
            require(entry.row_groups_read <= entry.row_groups, "a file is read past its end")
            yield FileRecord(
                file=entry.file,
                region=regions[entry.filter],
                row_groups=entry.row_groups,
                row_groups_read=entry.row_groups_read,
                weight=entry.weight,
                expired=entry.expired,
            )

    return Ledger(
        label=stored.label,
        left_out=stored.left_out,
        passed_over=stored.passed_over,
        unlabelled=stored.unlabelled,
        weightless=stored.weightless,
        incomplete=stored.incomplete,
        files=Records.of(records(stored.files)),
        removed=Records.of(records(stored.removed)),
        has_unrecorded_rows=stored.has_unrecorded_rows,
        options=stored.options,
        sizes=stored.sizes,
    )
