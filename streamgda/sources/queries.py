"""The files that a lazy Polars frame or a DuckDB relation reads, as far as its query tells."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import msgspec

from streamgda.data.polars import LazyFrame
from streamgda.sources import guards
from streamgda.sources.files.discover import Root
from streamgda.sources.files.tables import refuse_table_formats
from streamgda.sources.source import Guard
from streamgda.storage.paths import Location

_POLARS_SCAN = re.compile(r" SCAN \[(.*)\]")
_TEXT = r"""'(?:[^']|'')+'|"[^"]+\""""
_READER = r"\b(?:read_\w+|parquet_scan)\s*\(\s*(?:\[|(?:main\.)?list_value\s*\()?"
_SQL_PATHS = re.compile(rf"(?:\b(?:from|join)|{_READER})((?:\s*(?:{_TEXT})\s*,?)+)", re.IGNORECASE)


def _texts_under_paths(node: object, *, is_path: bool = False) -> Iterator[str]:
    if isinstance(node, str) and is_path:
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _texts_under_paths(item, is_path=is_path)
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from _texts_under_paths(item, is_path=is_path or key == "Paths")


def polars_paths(frame: LazyFrame) -> list[str]:
    """Its plan in words shows only the first of many files. In MessagePack it shows their glob."""
    plan = frame.explain(optimized=False)
    paths = [path for listed in _POLARS_SCAN.findall(plan) for path in listed.split(", ")]
    if paths and "DF [" not in plan:  # Serialising would copy a frame that is in memory.
        with suppress(Exception):  # A plan may hold functions that can't be serialised.
            serialised = frame.serialize()
            start = next(i for i, byte in enumerate(serialised) if byte >= 0x80)
            paths += _texts_under_paths(msgspec.msgpack.decode(serialised[start:]))
    return paths


def sql_paths(query: str) -> list[str]:
    quoted = (text for texts in _SQL_PATHS.findall(query) for text in re.findall(_TEXT, texts))
    return [text[1:-1].replace("''", "'") for text in quoted]


def _local_roots(paths: Iterable[str]) -> Iterator[Root]:
    for path in paths:
        if "://" not in path or path.startswith("file://"):
            with suppress(ValueError):  # It is no path.
                yield Root.of(Location.of(path))


def guard_for(paths: list[str]) -> Guard:
    """It also refuses a folder or glob within a table. Listed files may come from its log."""
    roots = list(_local_roots(paths))
    searched = (root.location for root in roots if not root.location.info().is_file)
    refuse_table_formats(folder.child("*") for folder in searched)
    return partial(guards.guard_query, roots, [path for path in paths if "://" in path])
