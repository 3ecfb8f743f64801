"""Deciding, before any long work, how a source will be fitted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamgda import limits
from streamgda.core.ledger import Ledger, ScanOptions
from streamgda.core.moments import MODES, check_size, state_bytes
from streamgda.core.rows import DROP_REMEDY, Recipe, fitting_sizes
from streamgda.data import arrow
from streamgda.data.labels import encode_label
from streamgda.data.numbers import not_numeric
from streamgda.errors import InputError, require_choice
from streamgda.features.feature_map import Inputs, Reader, as_names, choose_inputs
from streamgda.jobs.engine import Engine
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.opening import open_source
from streamgda.sources.records import FileRecord, Records
from streamgda.sources.source import Sizes, Source


def find_inputs(inputs: Inputs, source: Source) -> Reader:
    """A reader for known inputs, checked against every file."""
    reader = inputs.find(source.types, "The source")
    source.check(reader.check)
    source.few_valued |= set(inputs.categorical)
    return reader


def visible(column: str | None) -> str | None:
    return None if column is None or column.startswith("\0") else column


@dataclass
class Labelled:
    """A source with its label, and the options that choose its rows and columns."""

    source: Source
    label: str
    weights: str | None
    groups: str | None
    columns: Mapping[str, list[str] | None]
    missing: str

    @classmethod
    def open(
        cls,
        given: Any,
        label: Any,
        *,
        features: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        weights: Any = None,
        groups: Any = None,
        filters: Any = None,
        missing: str = "error",
        copies: str = "error",
    ) -> "Labelled":
        require_choice("missing", missing, ("error", "drop"))
        all_count = missing == "error" and filters is None and weights is None
        vectors = {"label": label, "weights": weights, "groups": groups}
        source, (label, weights, groups) = open_source(
            given, filters, copies=copies, find_nulls=all_count, **vectors
        )
        if label is None:
            raise InputError("A label is needed: a column's name or, for an array, a vector.")
        source.few_valued |= {label}
        if weights is not None and not arrow.is_number(source.type_of(weights)):
            raise not_numeric(weights, source.type_of(weights), "The weights")
        columns = {
            "features": None if features is None else as_names(features),
            "exclude": sorted(as_names(exclude)),
            "categorical": sorted(as_names(categorical)),
        }
        return cls(source, label, weights, groups, columns, missing)

    @property
    def options(self) -> ScanOptions:
        return ScanOptions(
            label=visible(self.label),
            weights=visible(self.weights),
            features=self.columns["features"],
            exclude=self.columns["exclude"] or [],
            categorical=self.columns["categorical"] or [],
            filters=self.source.region.description,
            missing=self.missing,
        )

    def recorded(self, ledger: Ledger, files: Iterable[FileRecord] | None) -> Ledger:
        """With the files that were read, or None if the rows came from none."""
        if files is None:
            return replace(ledger, has_unrecorded_rows=True)
        return replace(
            ledger,
            files=Records.of(files),
            passed_over=self.source.passed_over,
            options=self.options,
        )

    def choose(self) -> tuple[Inputs, Ledger]:
        given = (self.groups, "groups"), (self.weights, "weights"), (self.label, "label")
        roles = {name: role for name, role in given if name is not None}
        inputs, left_out = choose_inputs(
            self.source.types,
            self.source.width_of,
            features=self.columns["features"],
            exclude=self.columns["exclude"] or (),
            categorical=self.columns["categorical"] or (),
            roles=roles,
            reserved=self.source.reserved,
        )
        left_out |= {
            name: role for name, role in roles.items() if visible(name) and role != "label"
        }
        return inputs, Ledger(visible(self.label), left_out)

    def unused(self, inputs: Inputs) -> Ledger:
        """Columns that new files have brought since the inputs were chosen."""
        used = {*inputs.find(self.source.types, "The source").columns, self.label}
        return Ledger(left_out={name: "new" for name in self.source.types if name not in used})

    def recipe(self, inputs: Inputs) -> Recipe:
        reader = find_inputs(inputs, self.source)
        if isinstance(self.source, ParquetSource):
            self.source.check_complete(inputs.features, DROP_REMEDY)
        return Recipe(reader, self.label, self.weights, self.missing == "drop")

    @property
    def label_title(self) -> str:
        return f"The label {self.label!r}" if visible(self.label) else "The label"

    def count_classes(self, features: int) -> int:
        """The classes in the first rows, refusing a label that is no such thing."""
        seen = set[Any]()
        rows = 0
        for batch in self.source.peek([self.label]):
            labels = encode_label(batch, self.label)
            seen.update(labels.keys)
            rows += batch.rows - labels.unlabelled
            limits.check_distinct(seen, self.label_title)
            if rows >= limits.SCREENED_ROWS or rows > 4 * len(seen) + 1000 or not rows:
                return len(seen)
        if self.source.rows is not None:
            limits.check_repeats(len(seen), rows, features, self.label_title)
        return len(seen)

    def sizes(self, engine: Engine, recipe: Recipe, scatter: str) -> tuple[Sizes, int]:
        """How to cut the work, and the bytes of one split's statistics."""
        inputs = recipe.reader.inputs
        shape = MODES[scatter], len(inputs.features), self.count_classes(len(inputs.names))
        check_size(*shape)
        sizes = engine.sizes(recipe.reader.values_per_row, recipe.reader.columns)
        return fitting_sizes(sizes, *shape), state_bytes(*shape)
