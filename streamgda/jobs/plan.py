"""Deciding, before any long work, how a source will be fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from streamgda import limits
from streamgda.data.columns import names_in
from streamgda.data.labels import encode_label
from streamgda.data.roles import GivenRoles
from streamgda.data.types import CsvOptions, Filters, Label
from streamgda.engine.engine import Engine
from streamgda.errors import InputError, require_choice
from streamgda.features.choice import Candidates, ColumnChoice, choose_features
from streamgda.features.feature_map import FeatureMap
from streamgda.features.reader import FeatureReader
from streamgda.jobs.reading import label_title, open_labelled, reader_for
from streamgda.sources.opening import SourceLike
from streamgda.sources.records import FileRecord, Records
from streamgda.sources.source import Sizes, Source
from streamgda.stats.gather import Gather
from streamgda.stats.ledger import Ledger
from streamgda.stats.moments import Shape
from streamgda.stats.rows import GAP_REMEDY, MISSING_RULES
from streamgda.stats.totals import Totals
from streamgda.storage.gda.header import BasisOptions, ScanOptions


@dataclass(frozen=True)
class Plan:
    """A labelled source, with the options that choose its columns and rows."""

    source: Source
    choice: ColumnChoice
    missing: str
    csv: CsvOptions
    basis: BasisOptions | None = None  # if one is to be learnt

    @classmethod
    def open(
        cls,
        given: SourceLike,
        roles: GivenRoles,
        choice: ColumnChoice,
        *,
        filters: Filters | None,
        missing: str,
        copies: str,
        csv: CsvOptions | None,
    ) -> Self:
        require_choice("missing", missing, MISSING_RULES)
        # If every labelled row counts, a file's footer may show a gap before any row is read.
        all_count = missing != "drop" and filters is None and roles.weights is None
        source = open_labelled(
            given, roles, filters=filters, copies=copies, csv=csv, find_gaps=all_count
        )
        return cls(source, choice, missing, csv or {})

    # What is recorded.

    @property
    def options(self) -> ScanOptions:
        features = self.choice.features
        return ScanOptions(
            label=self.source.roles.label,
            weights=self.source.roles.weights,
            features=None if features is None else list(features),
            exclude=list(self.choice.exclude),
            categorical=list(self.choice.categorical),
            filters=self.source.region.description,
            missing=self.missing,
            csv={name: repr(value) for name, value in self.csv.items()},
            normalize=self.choice.normalize,
            basis=self.basis,
        )

    def recorded(self, ledger: Ledger, files: Iterable[FileRecord] | None) -> Ledger:
        """With the files that were read, or None if the rows came from none."""
        if files is None:
            return replace(ledger, has_unrecorded_rows=True)
        passed_over = self.source.passed_over
        return replace(
            ledger, files=Records.of(files), passed_over=passed_over, options=self.options
        )

    # The columns.

    def choose(self) -> tuple[FeatureMap, Ledger]:
        roles = self.source.roles
        feature_map, left_out = choose_features(self.choice, Candidates.of(self.source))
        left_out |= {name: role for name, role in roles.by_column().items() if role != "label"}
        return feature_map, Ledger(label=roles.label, left_out=left_out)

    def new_columns(self, feature_map: FeatureMap) -> Ledger:
        """Those that later files have brought since the features were chosen."""
        reader = FeatureReader.of_types(feature_map, self.source.types, "The source")
        used = {*reader.columns, self.source.roles.label}
        unused = [name for name in names_in(self.source.types) if name not in used]
        return Ledger(left_out=dict.fromkeys(unused, "new"))

    # The pass.

    def _count_classes(self, features: int) -> int:
        """Those in the first rows, refusing a label that is no such thing."""
        title = label_title(self.source)
        seen = set[Label]()
        rows = 0
        for batch in self.source.peek(()):
            labels = encode_label(batch)
            seen.update(labels.keys)
            rows += batch.rows - labels.unlabelled
            limits.check_distinct(seen, title)
            labels_repeat = rows > 4 * len(seen) + 1000
            if rows >= limits.SCREENED_ROWS or labels_repeat or not rows:
                return len(seen)
        if self.source.rows is not None:  # so these were all of them
            limits.check_repeats(len(seen), rows, features, title)
        return len(seen)

    def check_repeats(self, totals: Totals) -> None:
        """Once all the rows are in."""
        features = len(totals.feature_map.inputs)
        limits.check_repeats(len(totals.classes), totals.rows, features, label_title(self.source))

    def gather(self, feature_map: FeatureMap, scatter: str) -> Gather:
        """The reduction, once all that can be checked without a pass has been."""
        reader = reader_for(feature_map, self.source)
        gap = self.source.known_gap(set(feature_map.numbers))
        if gap and self.missing == "error":
            file, column = gap
            raise InputError(f"{file}: column {column!r} has missing values. {GAP_REMEDY}")
        classes = self._count_classes(len(feature_map.inputs))
        shape = Shape(scatter, len(feature_map.features), classes)
        shape.check_fits_in_memory()
        return Gather(reader, shape, self.missing, has_known_gaps=gap is not None)


def fitting_sizes(engine: Engine, gather: Gather) -> Sizes:
    reader = gather.reader
    sizes = engine.sizes(values_per_row=reader.values_per_row, columns=len(reader.columns))
    return gather.enlarged(sizes)
