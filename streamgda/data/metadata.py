"""What other libraries note in a schema about their columns. Notes that are broken say nothing."""

import json
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa

Blanks: TypeAlias = Mapping[str, tuple[object, ...]]  # by column: the values that are no label

_UNNAMED_INDEXES = ("__index_level_", "__null_dask_index")


def _note(schema: pa.Schema | None, library: bytes, *keys: str) -> object:
    """An entry of a library's JSON, or None."""
    notes = None if schema is None else schema.metadata
    if not notes or library not in notes:
        return None
    try:
        entry = json.loads(notes[library])
        for key in keys:
            entry = entry[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return entry


def index_columns(names: Iterable[str], schema: pa.Schema | None) -> dict[str, str]:
    """The columns that are a saved pandas index, each with that as its reason to be left out."""
    saved = _note(schema, b"pandas", "index_columns")
    if not isinstance(saved, list):
        saved = []
    return {
        name: "pandas index" for name in names if name in saved or name.startswith(_UNNAMED_INDEXES)
    }


def blanks_in(schema: pa.Schema | None) -> Blanks:
    """In Hugging Face's `ClassLabel` columns, -1 marks a row without a label."""
    features = _note(schema, b"huggingface", "info", "features")
    if not isinstance(features, dict):
        return {}
    return {
        name: (-1,)
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
