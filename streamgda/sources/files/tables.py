"""Folders of a table format, where only a log or a catalogue says which rows are live."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pyarrow import fs

from streamgda.errors import InputError
from streamgda.storage.paths import Location


class _TableFormat(NamedTuple):
    name: str
    remedy: str


_THROUGH_SPARK = "Read it with its own engine, and write the live rows to a new folder."
_ICEBERG = _TableFormat(
    "an Iceberg table", "Pass pyiceberg's table.scan().to_arrow_batch_reader()."
)
_DUCKLAKE = _TableFormat("a DuckLake", "Attach it in DuckDB, and pass the table as a relation.")
# By what each keeps in the table's folder.
_FORMATS = {
    "_delta_log": _TableFormat(
        "a Delta table", "Pass deltalake.DeltaTable(path).to_pyarrow_dataset()."
    ),
    "metadata": _ICEBERG,
    ".hoodie": _TableFormat("a Hudi table", _THROUGH_SPARK),
    "_spark_metadata": _TableFormat("the sink of a Spark stream", _THROUGH_SPARK),
    "schema/schema-0": _TableFormat("a Paimon table", _THROUGH_SPARK),
}
_ICEBERG_VERSION = re.compile(r"v?\d+(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?")
_DUCKLAKE_FILE = re.compile(r"ducklake-[0-9a-f-]{36}(-delete)?\.parquet")


def _refusal(folder: Location, table: _TableFormat) -> InputError:
    return InputError(
        f"{folder} is part of {table.name}, whose files hold deleted and replaced rows too. "
        f"{table.remedy}"
    )


def _has_iceberg_versions(folder: Location) -> bool:
    """Many folders are called `metadata`."""
    if folder.info().type != fs.FileType.Directory:
        return False
    return any(_ICEBERG_VERSION.fullmatch(info.base_name) for info in folder.children())


def _format_at(folder: Location) -> _TableFormat | None:
    for name, table in _FORMATS.items():
        marker = folder.child(name)
        try:
            if marker.info().type == fs.FileType.NotFound:
                continue
            if table is not _ICEBERG or _has_iceberg_versions(marker):
                return table
        except OSError:  # A user needn't have the right to look into the folders above.
            return None
    return None


def _folders_above(locations: Iterable[Location]) -> Iterator[Location]:
    """Each once, whether it is above a link or above what that leads to."""
    seen: set[str] = set()
    for location in locations:
        for route in (
            [location] if location.identity == str(location) else [location, location.resolved()]
        ):
            for folder in route.ancestors():
                if folder.path in seen:
                    break
                seen.add(folder.path)
                yield folder


def refuse_table_formats(files: Iterable[Location]) -> None:
    """Refuse files that lie anywhere within a table, however they were reached."""
    files = list(files)
    for file in files:
        if _DUCKLAKE_FILE.fullmatch(file.name):
            raise _refusal(file.parent, _DUCKLAKE)
    for folder in _folders_above(files):
        # On a store each look is a request, and partitions come in thousands.
        worth_a_look = folder.is_local or "=" not in folder.name
        if worth_a_look and (table := _format_at(folder)):
            raise _refusal(folder, table)
