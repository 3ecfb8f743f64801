"""The first steps of every job: opening its source, and finding a feature map's columns there."""

import warnings
from collections.abc import Iterable

from streamgda.data import arrow
from streamgda.data.columns import title_of
from streamgda.data.numbers import not_numeric
from streamgda.data.roles import GivenRoles
from streamgda.data.types import CsvOptions, Filters
from streamgda.errors import InputError, listing
from streamgda.features.feature_map import FeatureMap
from streamgda.features.reader import FeatureReader
from streamgda.sources.batches import Items
from streamgda.sources.csv.format import Csv
from streamgda.sources.files.discover import EMPTY
from streamgda.sources.opening import SourceLike, open_source, settled
from streamgda.sources.source import Request, Sizes, Source, closed_on_failure
from streamgda.stats.ledger import Ledger
from streamgda.storage.paths import PARQUET_SUFFIXES


def open_labelled(
    given: SourceLike,
    roles: GivenRoles,
    *,
    filters: Filters | None,
    copies: str,
    csv: CsvOptions | None,
    find_gaps: bool = False,
) -> Source:
    source = open_source(given, roles, filters=filters, copies=copies, csv=csv, find_gaps=find_gaps)
    with closed_on_failure(source):
        if not source.is_labelled:
            roles.require_label()
        if roles.weights is not None and not arrow.is_number(kind := source.weights_type()):
            column = source.roles.weights
            title = "weights" if column is None else title_of(column)
            raise not_numeric(title, kind, "The weights")
    return source


def open_as_fitted(
    given: SourceLike,
    roles: GivenRoles,
    ledger: Ledger,
    *,
    filters: Filters | None,
    copies: str,
    csv: CsvOptions | None,
) -> Source:
    """By default with the label that was fitted."""
    given = settled(given)
    if roles.label is None and not (isinstance(given, Items) and given.has_labels):
        if ledger.label is None:
            raise InputError(
                "A label is needed, and the model doesn't record the name of one. Give a column's "
                "name (--label) or, for data in memory, a vector."
            )
        roles = roles._replace(label=ledger.label)
    return open_labelled(given, roles, filters=filters, copies=copies, csv=csv)


def label_title(source: Source) -> str:
    return "The label" if source.roles.label is None else f"The label {source.roles.label!r}"


def warn_of_empty_files(source: Source) -> None:
    """For jobs that have no summary to name them in. A failed upload leaves one."""
    empty = (name for name, reason in source.passed_over.items() if reason == EMPTY)
    if names := [name for name in empty if name.endswith((*PARQUET_SUFFIXES, *Csv.suffixes))]:
        warnings.warn(f"Empty files are passed over: {listing(names)}.", stacklevel=3)


def reader_for(feature_map: FeatureMap, source: Source) -> FeatureReader:
    """Checked against every file."""
    reader = FeatureReader.of_types(feature_map, source.types, "The source")
    source.check_columns(reader.check)
    return reader


def request_for(reader: FeatureReader, sizes: Sizes, also: Iterable[str] = ()) -> Request:
    return Request(reader.columns, sizes, reader.feature_map.categorical, kept=list(also))
