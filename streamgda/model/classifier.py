"""The three stages together, and running rows through them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamgda.data.batch import Batch
from streamgda.data.labels import encode
from streamgda.errors import InputError
from streamgda.features.feature_map import FeatureMap
from streamgda.features.reader import FeatureReader
from streamgda.kernels.arrays import Codes, Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.form import Form, projection_form
from streamgda.kernels.grade_rows import OUT_OF_RANGE, grade_rows
from streamgda.kernels.score import (
    BEST,
    COORDINATES,
    DISTANCES,
    LOG_DENSITY,
    NO_LEVELS,
    PROBA,
    columns_of,
    score,
)
from streamgda.model import forms, linear
from streamgda.model.decision import Decision
from streamgda.model.fisher import Fisher
from streamgda.model.gaussians import Gaussians


class Features(NamedTuple):
    """A batch as the scoring kernel takes it. Several outputs can be made of it."""

    batch: Batch
    reader: FeatureReader
    block: Block
    levels: Codes  # (categorical columns, rows) lines of the form's table


@dataclass(frozen=True, eq=False)
class Classifier:
    """feature map → Gaussians → decision. Scoring, exporting and drawing read only these."""

    feature_map: FeatureMap
    gaussians: Gaussians
    decision: Decision
    refuses_gaps: bool = False  # in predicting and transforming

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
        return self._projection_form if output == COORDINATES else self._posterior_form

    def read(self, batch: Batch, reader: FeatureReader) -> Features:
        block = reader.block(batch)
        tables = self.gaussians.categories
        if not tables:
            return Features(batch, reader, block, NO_LEVELS)
        levels = np.empty((len(tables), batch.rows), np.int32)
        first_line = 1
        for lines, table, values in zip(levels, tables, reader.categories(batch), strict=True):
            slots = table.levels.slots_of(encode(values), f"Column {table.name!r}")
            lines[:] = np.where(slots < 0, 0, slots + first_line)
            first_line += len(table.levels)
        return Features(batch, reader, block, levels)

    def scores(
        self,
        features: Features,
        output: int,
        *,
        out: Floats | None = None,
        best: Indices | None = None,
    ) -> Floats:
        """One output, column by column unless `out` is given."""
        form = self.form_for(output)
        rows = features.batch.rows
        if out is None:
            out = np.empty((rows, columns_of(output, form.classes)), order="F")
        if form.classes:
            done = score(form, features.block, output, out, features.levels, best)
            if done < rows:
                raise _fault(features, done, refuses_gaps=form.for_gaps is None)
        return out

    def decide(self, features: Features, output: int = BEST) -> tuple[Indices, Floats]:
        """Each row's predicted class, by number, and the BEST, PROBA or LOG_PROBA output."""
        best = np.empty(features.batch.rows, np.int64)
        scores = self.scores(features, output, best=best)
        if self.decision.costs:
            proba = scores if output == PROBA else self.scores(features, PROBA)
            best = self.decision.costs.cheapest(proba)
        return best, scores


def _fault(features: Features, row: int, *, refuses_gaps: bool) -> InputError:
    batch, reader, block, _ = features
    _, grade = grade_rows(block.row(row))
    if grade == OUT_OF_RANGE or (grade and refuses_gaps):
        return reader.fault(batch, block, row, 'Fill it, or use missing="drop".')
    return InputError(
        f"{batch.origin}: row {batch.row_numbers()[row]} lies so far from the training rows that "
        "its distance overflows. Check its units."
    )
