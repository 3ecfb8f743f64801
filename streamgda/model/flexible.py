"""Flexible discriminant analysis: penalised LDA on a basis, and scoring rows through that basis."""

from functools import cached_property

import numpy as np

from streamgda.data.batch import Batch
from streamgda.features.basis import Functions
from streamgda.features.one_hot import Levels, level_numbers, with_indicators
from streamgda.features.reader import FeatureReader
from streamgda.kernels.arrays import Floats, Indices
from streamgda.kernels.block import Block
from streamgda.kernels.expand import expand
from streamgda.kernels.form import Form, affine_form
from streamgda.kernels.grade_rows import grade_rows
from streamgda.kernels.score import COORDINATES, DISTANCES, LOG_DENSITY, NO_LEVELS, score
from streamgda.model.classifier import Classifier, Features
from streamgda.model.covariance import DenseCovariance
from streamgda.model.estimates import Estimates
from streamgda.model.factors import invert_lower
from streamgda.model.readout import Readout
from streamgda.model.singular import Factored, Singularities

_ROUNDING = 1e-13  # of a variance, for each feature: on very many rows the penalty may be less


def factorise(estimates: Estimates, offsets: Floats) -> Factored:
    """The penalty makes the covariance regular, so it needs none of the rules for singular ones."""
    covariance = estimates.pooled_covariance.copy()
    width = len(covariance)
    noise = estimates.moments.noise[0] / estimates.pooled_divisor
    covariance[np.diag_indices(width)] += width * (_ROUNDING * np.diag(covariance) + noise)
    lower = np.linalg.cholesky(covariance).astype(np.float64)
    none = np.zeros(width, bool)
    factored = DenseCovariance(
        factors=invert_lower(lower)[None],
        log_determinants=2 * np.log(np.diag(lower)).sum(keepdims=True),
        kept=~none,
        scale=np.sqrt(np.diag(covariance)),
    )
    separating = (estimates.pooled_variances < 1e-24) & (np.ptp(offsets, axis=0) > 0.5)
    found = Singularities(none, separating, none, redundant=0, filled=np.zeros(1, np.int64))
    return Factored(factored, offsets, found)


class FlexibleClassifier(Classifier):
    """Its `Features` hold the basis's inputs. The functions exist only within the kernel."""

    @cached_property
    def functions(self) -> Functions:
        assert self.feature_map.basis is not None
        return self.feature_map.basis.functions

    @property
    def indicated(self) -> tuple[Levels, ...]:
        return self.functions.levels

    @cached_property
    def origin(self) -> Floats:
        """(d,) the mean of all rows."""
        return self.gaussians.centre + self.decision.shares @ self.gaussians.offsets

    @cached_property
    def _centred_means(self) -> Floats:
        return self.gaussians.offsets - self.decision.shares @ self.gaussians.offsets

    @cached_property
    def slopes(self) -> Floats:
        """(K, d) of the linear scores."""
        return self.gaussians.precision_times(self._centred_means)[0]

    @cached_property
    def readout(self) -> Readout:
        return Readout(self.decision.shares, products=self.slopes @ self._centred_means.T)

    @cached_property
    def _to_scores(self) -> Form:
        return affine_form(self.slopes, -self.slopes @ self.origin)

    @cached_property
    def _to_coordinates(self) -> Form:
        origin = self.gaussians.centre + self.fisher.origin
        return affine_form(self.scalings.T, -origin @ self.scalings)

    @cached_property
    def _posterior_form(self) -> Form:
        return self.readout.posterior_form(self.decision.log_priors)

    def form_for(self, output: int) -> Form:
        """The one that reads the basis."""
        if output in (LOG_DENSITY, DISTANCES):
            self.feature_map.refuse_basis(
                "A density or a distance", 'Fit kind="lda" or "qda" for it'
            )
        return self._to_coordinates if output == COORDINATES else self._to_scores

    def cost_of(self, output: int) -> int:
        return super().cost_of(output) + self.functions.expansion.cost

    def read(self, batch: Batch, reader: FeatureReader) -> Features:
        block = reader.block(batch)
        if self.refuses_gaps and (faulty := np.flatnonzero(grade_rows(block)[0])).size:
            raise reader.fault(batch, block, int(faulty[0]), 'Fill it, or use missing="use".')
        columns = reader.levels(batch)
        block = with_indicators(block, self.indicated, level_numbers(self.indicated, columns))
        return Features(batch, reader, block, columns, NO_LEVELS)

    def _linear_scores(self, features: Features) -> Floats:
        out = np.empty((features.batch.rows, self._to_scores.classes), order="F")
        return expand(self.functions.expansion, features.block, out, self._to_scores)

    def evidence(self, features: Features) -> Floats:
        return self.readout.evidence(self._linear_scores(features))

    def _fill(self, features: Features, output: int, out: Floats, best: Indices | None) -> None:
        if output != COORDINATES:
            scores = Block.of_matrix(self._linear_scores(features))
            score(self._posterior_form, scores, output, out, best=best)
        elif out.size:
            expand(self.functions.expansion, features.block, out, self._to_coordinates)
