"""From whatever a user passes to a `Source`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

import pyarrow as pa

from streamgda.data.columns import is_instance
from streamgda.data.frames import is_frame, schema_of
from streamgda.data.polars import LazyFrame
from streamgda.data.roles import GivenRoles, batch_with_roles
from streamgda.data.types import CsvOptions, Filters, Matrix
from streamgda.errors import InputError, require_choice
from streamgda.sources import guards, npy, queries
from streamgda.sources.batches import Batches, BatchSource, Items, is_labelled_batch
from streamgda.sources.csv.format import Csv
from streamgda.sources.files.copies import COPIES
from streamgda.sources.files.format import FileFormat
from streamgda.sources.files.opening import FileOpener
from streamgda.sources.formats import find_files
from streamgda.sources.memory import MemorySource
from streamgda.sources.parquet.format import Parquet
from streamgda.sources.source import Source, closed_on_failure
from streamgda.sources.streams import ExportedStream, LazyFrameStream, StreamSource
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PATH_TYPES, Location, PathLike


class Dataset(Protocol):
    """One of pyarrow's."""

    def get_fragments(self) -> Iterable[object]: ...


SourceLike: TypeAlias = (
    PathLike | Iterable[PathLike] | Matrix | LazyFrame | Dataset | Iterable[object]
)

_NO_ROLES = GivenRoles()
_MARKS_OF_DATA = ("__array__", "__arrow_c_stream__", "toarray", "get_fragments", "collect_schema")


def _may_be_batches(given: object) -> bool:
    if isinstance(given, Sequence):  # Otherwise it is of paths, or of rows.
        return bool(given) and (is_labelled_batch(given[0]) or _is_table(given[0]))
    is_data = any(hasattr(given, name) for name in _MARKS_OF_DATA)
    return isinstance(given, Iterable) and not (is_data or isinstance(given, Items | Mapping))


def _is_table(given: object) -> bool:
    return isinstance(given, pa.Table | pa.RecordBatch) or is_frame(given)


def settled(given: Any) -> Any:
    """With an iterable as a list of paths or as `Items`, which takes a look at its first."""
    if not _may_be_batches(given):
        return given
    items = Items(given)
    if items.first and isinstance(items.first[0], PATH_TYPES):
        return sorted(items, key=str)  # Those of Path.glob come in no fixed order.
    return items


def _in_memory(given: object, roles: GivenRoles, filters: Filters | None) -> Source:
    roles = npy.with_vectors(roles)
    arrays = list(map(npy.load, npy.npy_paths(given)))
    if len(arrays) > 1:
        batches = Batches(partial(npy.batches_of, arrays, roles))
        return BatchSource.of_batches(batches, roles.names(), filters, can_repeat=True)
    batch = batch_with_roles(arrays[0] if arrays else given, roles)
    return MemorySource.of(batch, roles.names(), schema_of(given), filters)


def _paths_in(given: object) -> Sequence[PathLike] | None:
    if isinstance(given, list | tuple) and not given:
        raise InputError("The source is an empty list. Name at least one file.")
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return listed if all(isinstance(item, PATH_TYPES) for item in listed) else None


def _open(
    given: object,
    roles: GivenRoles,
    filters: Filters | None,
    csv: CsvOptions | None,
    *,
    find_gaps: bool,
) -> Source:
    def opener(form: FileFormat) -> FileOpener:
        return FileOpener(form, roles.require_names(), filters, find_gaps)

    given = settled(given)
    if isinstance(given, Items):
        names = roles.require_names()
        batches = Batches(partial(given.batches, roles))
        return BatchSource.of_batches(batches, names, filters, can_repeat=given.can_repeat)
    if npy.npy_paths(given):
        return _in_memory(given, roles, filters)
    if paths := _paths_in(given):
        locations = [Location.of(path) for path in paths]
        roots, form, listing = find_files(locations, expect_csv=bool(csv))
        reader = Csv(csv, roles.require_names()) if issubclass(form, Csv) else Parquet()
        return opener(reader).open_paths(roots, listing, partial(guards.guard_paths, locations))
    if is_instance(given, "pyarrow.dataset", "Dataset"):
        from streamgda.sources.datasets import open_dataset  # noqa: PLC0415

        return open_dataset(given, opener(Parquet()))
    if is_instance(given, "polars", "LazyFrame"):
        guard = queries.guard_for(queries.polars_paths(given))
        return StreamSource.of(LazyFrameStream(given), roles.require_names(), filters, guard)
    if _is_table(given) or not hasattr(given, "__arrow_c_stream__"):
        return _in_memory(given, roles, filters)
    names = roles.require_names()
    guard = guards.guard_open_files
    if is_instance(given, "duckdb", "DuckDBPyRelation"):
        guard = queries.guard_for(queries.sql_paths(given.sql_query()))
    return StreamSource.of(ExportedStream(given), names, filters, guard)


def open_source(
    given: SourceLike,
    roles: GivenRoles = _NO_ROLES,
    *,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    find_gaps: bool = False,
) -> Source:
    """With `find_gaps`, files are asked what they know of gaps in their labelled rows."""
    require_choice("copies", copies, COPIES)
    source = _open(given, roles, filters, csv, find_gaps=find_gaps)
    with closed_on_failure(source):
        for column in source.roles:
            source.type_of(column)
        return source.without_copies(copies)


def guard_files(paths: Sequence[PathLike], output: Output) -> None:
    """Refuse an output that would spoil the files at some paths, without opening them."""
    guards.guard_paths([Location.of(path) for path in paths], output)
