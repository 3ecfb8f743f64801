"""Which format the files at some paths are in."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from streamgda.sources.csv.format import Csv, OtherText
from streamgda.sources.files.discover import Listing, NoFilesError, Root, list_files
from streamgda.sources.files.format import File, FileFormat
from streamgda.sources.parquet.format import Parquet
from streamgda.storage.paths import PARQUET, PARQUET_SUFFIXES, Location, format_of, reading


class Found(NamedTuple):
    roots: list[Root]
    format: type[FileFormat]
    listing: Listing


def _is_surely_parquet(file: File) -> bool:
    if file.location.suffix in PARQUET_SUFFIXES:
        return file.size > 0
    with reading(file.location, "a source"):
        return format_of(file.location) == PARQUET


def find_files(locations: Sequence[Location], *, expect_csv: bool = False) -> Found:
    """Parquet if there is any, and else CSV. With `expect_csv`, a named file needs no suffix."""
    roots = [Root.of(location) for location in locations]
    as_parquet = Found(roots, Parquet, list_files(roots, Parquet))
    if any(map(_is_surely_parquet, as_parquet.listing.files)):
        return as_parquet
    for form in (Csv, OtherText):
        with suppress(NoFilesError):
            listing = list_files(roots, form)
            named = (file.location for file in listing.files)
            if expect_csv or all(Csv.recognises(n) or OtherText.recognises(n) for n in named):
                return Found(roots, form, listing)
    return as_parquet
