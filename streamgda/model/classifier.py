"""The three stages together, and running rows through them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamgda.calibration.calibration import Calibration, Calibrator
from streamgda.data.batch import Batch
from streamgda.data.labels import Encoded
from streamgda.errors import InputError
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import Levels, feature_names, level_numbers, with_indicators
from streamgda.features.reader import FeatureReader
from streamgda.features.records import Record, RecordReader
from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.form import Form, projection_form
from streamgda.kernels.grade_rows import OUT_OF_RANGE, grade_rows
from streamgda.kernels.score import (
    BEST,
    COORDINATES,
    DISTANCES,
    LOG_DENSITY,
    LOG_PROBA,
    NO_LEVELS,
    PROBA,
    columns_of,
    score,
)
from streamgda.model import forms, linear
from streamgda.model.decision import Decision
from streamgda.model.fisher import Fisher
from streamgda.model.gaussians import Gaussians
from streamgda.model.unknown_levels import Strangers, without, worth_a_model
from streamgda.stats.categories import one_hot_of

_MOST_MARGINALS = 8  # to keep, since each may be as large as the model


class Features(NamedTuple):
    """A batch as the scoring kernel takes it. Several outputs can be made of it."""

    batch: Batch
    reader: FeatureReader
    block: Block
    values: Mapping[str, Encoded]  # of the categorical columns
    levels: Codes  # (counted columns, rows) lines of the form's table
    strangers: Sequence[Strangers] = ()  # rows that are scored without some one-hot columns


@dataclass(frozen=True, eq=False)
class Classifier:
    """feature map → Gaussians → decision. Scoring, exporting and drawing read only these."""

    feature_map: FeatureMap
    gaussians: Gaussians
    decision: Decision
    refuses_gaps: bool = False  # in predicting and transforming

    @cached_property
    def one_hot(self) -> tuple[Levels, ...]:
        return one_hot_of(self.gaussians.encoded)

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The names of the Gaussians' features: the numbers, then the indicators."""
        return feature_names(self.feature_map.features, self.one_hot)

    @cached_property
    def fisher(self) -> Fisher:
        return self.gaussians.fisher(self.decision.priors)

    @property
    def scalings(self) -> Floats:
        """(d, r) loadings of the coordinates that are in use."""
        return self.fisher.scalings[:, : self.gaussians.n_components].copy()

    @cached_property
    def linear_scores(self) -> linear.LinearScores:
        return linear.textbook_scores(self.gaussians, self.decision)

    @cached_property
    def _posterior_form(self) -> Form:
        form = forms.posterior_form(self.gaussians, self.decision.log_priors)
        return form.refusing_gaps() if self.refuses_gaps else form

    @cached_property
    def _distance_form(self) -> Form:
        covariance = self.gaussians.covariance
        if covariance.kept.all() and covariance.groups > 1 and not self.refuses_gaps:
            return self._posterior_form  # It drops nothing, and may be large.
        return forms.distance_form(self.gaussians, self.decision.log_priors)

    @cached_property
    def _projection_form(self) -> Form:
        centre = self.gaussians.centre
        form = projection_form(centre=centre, matrix=self.scalings.T, origin=self.fisher.origin)
        return form.refusing_gaps() if self.refuses_gaps else form

    def form_for(self, output: int) -> Form:
        """`output` is one of those of `kernels.score`."""
        if output in (LOG_DENSITY, DISTANCES):
            return self._distance_form
        if output == COORDINATES:
            return self._projection_form
        return (self._for_evidence if self.decision.calibration else self)._posterior_form

    def cost_of(self, output: int) -> int:
        """As `Form.cost`."""
        calibrating = 8 * len(self.decision.classes) if self.calibrator_for(output) else 0
        return self.form_for(output).cost + calibrating

    def calibrated(self, calibration: Calibration | None) -> "Classifier":
        return replace(self, decision=self.decision.calibrated(calibration))

    def calibrator_for(self, output: int) -> Calibrator | None:
        return self.decision.calibrator if output in (PROBA, LOG_PROBA, BEST) else None

    @cached_property
    def _for_evidence(self) -> "Classifier":
        return replace(self, decision=self.decision.for_evidence())

    def evidence(self, features: Features) -> Floats:
        """What a calibration reads."""
        return self._for_evidence.scores(features, LOG_PROBA)

    @property
    def indicated(self) -> tuple[Levels, ...]:
        """The levels whose indicators follow the numbers in a block of `Features`."""
        return self.one_hot

    @cached_property
    def counted(self) -> list[Levels]:
        """Those of the categorical columns that have likelihoods of their own."""
        return [table.seen for table in self.gaussians.categories]

    def _level_lines(self, numbers: Sequence[Codes] | Codes, rows: int) -> Codes:
        """From each counted column's level numbers."""
        levels = np.empty((len(self.counted), rows), np.int32)
        first_line = 1
        for lines, own, seen in zip(levels, numbers, self.counted, strict=True):
            lines[:] = np.where(own < 0, 0, own + first_line)
            first_line += len(seen)
        return levels

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self.feature_map, self.indicated, self.counted)

    def read_records(self, records: Sequence[Record]) -> Features | None:
        """None if they must be read as a batch."""
        found = self._record_reader.read(records)
        if found is None:
            return None
        block, numbers = found
        levels = self._level_lines(numbers, block.rows) if self.counted else NO_LEVELS
        reader = FeatureReader.by_name(self.feature_map)
        return Features(Batch({}, block.rows), reader, block, {}, levels)

    def read(self, batch: Batch, reader: FeatureReader) -> Features:
        block = reader.block(batch)
        if not self.feature_map.categorical:
            return Features(batch, reader, block, {}, NO_LEVELS)
        columns = reader.levels(batch)
        numbers = level_numbers(self.one_hot, columns)
        strangers = []
        if any(own.min(initial=0) < 0 for own in numbers):
            strangers = list(worth_a_model(self.gaussians, np.column_stack(numbers) < 0))
        block = with_indicators(block, self.one_hot, numbers)
        levels = self._level_lines(level_numbers(self.counted, columns), batch.rows)
        return Features(batch, reader, block, columns, levels, strangers)

    @cached_property
    def _marginals(self) -> dict[tuple[str, ...], "Classifier"]:
        return {}

    def _without(self, columns: tuple[str, ...]) -> "Classifier":
        if len(self._marginals) > _MOST_MARGINALS:
            self._marginals.clear()
        marginal = self._marginals.get(columns)
        if marginal is None:
            marginal = replace(self, gaussians=without(self.gaussians, columns))
            self._marginals[columns] = marginal
        return marginal

    def _score_apart(
        self, features: Features, output: int, out: Floats, best: Indices | None
    ) -> None:
        """Each group of strangers by its own model, and the other rows by this one."""
        strangers = np.concatenate([rows for _, rows in features.strangers])
        others = np.delete(np.arange(features.batch.rows), strangers)
        groups = [(self._without(columns), rows) for columns, rows in features.strangers]
        for classifier, rows in [*groups, (self, others)] if len(others) else groups:
            own = classifier.read(features.batch.take(rows), features.reader)
            own_best = np.empty(len(rows), np.int64)
            out[rows] = classifier.scores(own, output, best=own_best)
            if best is not None:
                best[rows] = own_best

    def scores(
        self,
        features: Features,
        output: int,
        *,
        out: Floats | None = None,
        best: Indices | None = None,
    ) -> Floats:
        """One output, column by column unless `out` is given."""
        columns = columns_of(output, self.form_for(output).classes)
        if out is None:
            out = np.empty((features.batch.rows, columns), order="F")
        if calibrator := self.calibrator_for(output):
            calibrator.fill(self.evidence(features), output, out, best)
        else:
            self._fill(features, output, out, best)
        return out

    def _fill(self, features: Features, output: int, out: Floats, best: Indices | None) -> None:
        """From the Gaussians alone."""
        form = self.form_for(output)
        if features.strangers and output != COORDINATES:
            self._score_apart(features, output, out, best)
        elif form.classes:
            done = score(form, features.block, output, out, features.levels, best)
            if done < features.batch.rows:
                raise _fault(features, done, refuses_gaps=form.for_gaps is None)

    def decide(self, features: Features, output: int = BEST) -> tuple[Indices, Floats]:
        """Each row's predicted class, by number, and the BEST, PROBA or LOG_PROBA output."""
        best = np.empty(features.batch.rows, np.int64)
        scores = self.scores(features, output, best=best)
        if self.decision.costs:
            proba = scores if output == PROBA else self.scores(features, PROBA)
            best = self.decision.costs.cheapest(proba)
        return best, scores


def _fault(features: Features, row: int, *, refuses_gaps: bool) -> InputError:
    batch = features.batch
    reader = features.reader
    block = features.block
    _, grade = grade_rows(block.row(row))
    if grade == OUT_OF_RANGE or (grade and refuses_gaps):
        return reader.fault(batch, block, row, 'Fill it, or use missing="use".')
    return InputError(
        f"{batch.origin}: row {batch.row_numbers()[row]} lies so far from the training rows that "
        "its distance overflows. Check its units."
    )
