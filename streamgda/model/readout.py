"""What a flexible model reads from its K linear scores, which are all that it needs of a row.

With y a row's basis functions and m the class means, both less the mean of all rows, the scores are
s = m·Σ⁻¹·y. They give LDA's posteriors, and also the *fitted values* of the penalised regression of
the classes on the basis, which estimate the same probabilities without assuming Gaussians.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamgda.kernels.arrays import Floats
from streamgda.kernels.block import Block
from streamgda.kernels.form import Form, affine_form, softmax_form
from streamgda.kernels.score import COORDINATES, LOG_PROBA, score


@dataclass(frozen=True, eq=False)
class Readout:
    shares: Floats  # (K,) of the fitted rows
    products: Floats  # (K, K) m·Σ⁻¹·mᵀ

    @property
    def constants(self) -> Floats:
        """(K,) what turns the scores into log-likelihoods."""
        return -np.diag(self.products) / 2

    def posterior_form(self, log_priors: Floats) -> Form:
        return softmax_form(np.eye(len(log_priors)), log_priors + self.constants)

    @cached_property
    def _from_fitted(self) -> Floats:
        """s = (fitted − shares) times this, by Woodbury's identity."""
        return np.diag(1 / self.shares) + self.products

    def scores_giving(self, fitted: Floats) -> Floats:
        return (fitted - self.shares) @ self._from_fitted

    @cached_property
    def to_fitted(self) -> Floats:
        """(K, K) the fitted values are the shares plus s times this."""
        return np.linalg.pinv(self._from_fitted).astype(np.float64)

    @cached_property
    def _evidence_forms(self) -> tuple[Form, Form]:
        return self.posterior_form(np.log(self.shares)), affine_form(self.to_fitted.T, self.shares)

    def evidence(self, scores: Floats) -> Floats:
        """(n, 2·K) the log-posteriors, and then the fitted values."""
        rows, classes = scores.shape
        block = Block.of_matrix(scores)
        posterior, fitted = self._evidence_forms
        evidence = np.empty((rows, 2 * classes), order="F")
        score(posterior, block, LOG_PROBA, evidence[:, :classes])
        score(fitted, block, COORDINATES, evidence[:, classes:])
        return evidence
