"""Running SQL on a file, in a DuckDB that installs nothing and keeps nothing."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from streamgda.errors import InputError
from streamgda.sources.csv.faults import unreadable
from streamgda.storage.paths import Location

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}

_PROTOCOL = "streamgda"
_SETTINGS: Mapping[str, str | int] = {
    # By default its allocator keeps freed buffers, so that memory would grow with the file.
    "allocator_bulk_deallocation_flush_threshold": "8MB",
    "allocator_flush_threshold": "8MB",
    "async_threads": 0,  # They would outlive a job.
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
    "read_ahead_depth": 0,
    "temp_directory": "",
}


def literal(value: object) -> str:
    """Values are quoted, not bound, since DuckDB streams only a query without parameters."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    return "'" + str(value).replace("'", "''") + "'"


def call(function: str, location: Location, options: Mapping[str, object]) -> str:
    """A table function on just this file, whatever its name holds."""
    path = glob.escape(location.path) if location.is_local else f"{_PROTOCOL}://file"
    options = {"compression": COMPRESSIONS.get(location.suffix, "none"), **options}
    named = (f'"{name}" = {literal(value)}' for name, value in options.items())
    return f"{function}({literal(path)}, {', '.join(named)})"


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"Reading CSV needs {error.name}. Install streamgda with its extra: "
            "pip install '.[csv]'."
        ) from error


def _connect(threads: int) -> "DuckDBPyConnection":
    with _needing_the_extra():
        import duckdb  # noqa: PLC0415

    # With one thread it starts none of its own, so there is nothing to repair after a fork.
    return duckdb.connect(config={**_SETTINGS, "threads": threads})


@cache
def _shared(process: int) -> "DuckDBPyConnection":
    """Starting one takes longer than reading a small file. Its callers' threads do its work."""
    return _connect(threads=1)


def connect(location: Location | None = None, threads: int = 1) -> "DuckDBPyConnection":
    """A connection that can read local files, and this one wherever it lies."""
    if location is None or location.is_local:
        return _shared(os.getpid()).cursor() if threads == 1 else _connect(threads)
    connection = _connect(threads)
    with _needing_the_extra():
        from streamgda.sources.csv.remote import OneFile  # noqa: PLC0415

    connection.register_filesystem(OneFile(location))
    return connection


@contextmanager
def querying(location: Location, threads: int = 1) -> Iterator["DuckDBPyConnection"]:
    """A connection whose failures name the file."""
    with closing(connect(location, threads)) as connection:
        from duckdb import Error  # noqa: PLC0415

        try:
            connection.execute("SET enable_progress_bar = false")  # It is on in a notebook.
            yield connection
        except (Error, OSError, UnicodeDecodeError) as error:
            raise unreadable(location, str(error)) from error


def rows_of(query: str, location: Location) -> Sequence[tuple[Any, ...]]:
    with querying(location) as connection:
        return connection.execute(query).fetchall()
