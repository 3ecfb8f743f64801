"""Choosing the cheapest form of the scoring kernel that gives a model's scores in full."""

from dataclasses import replace
from functools import partial

import numpy as np

from streamgda.kernels import form
from streamgda.kernels.arrays import Floats
from streamgda.kernels.form import Arrays, Form, Mixture, Units
from streamgda.model.covariance import DenseCovariance
from streamgda.model.gaussians import Gaussians

# A linear score cancels terms the size of a class's squared distance from the centre.
_FARTHEST_LINEAR = 1e5


def _marginals(gaussians: Gaussians, *, ignores_constants: bool) -> Arrays:
    covariance = gaussians.covariance
    inverse = np.where(gaussians.constant & ignores_constants, 0.0, 1 / covariance.scale)
    units = Units(covariance.scale, inverse, gaussians.offsets * inverse)
    factors = covariance.factors * covariance.scale
    if not isinstance(covariance, DenseCovariance):
        with np.errstate(over="ignore"):  # The kernel refuses a row that this spoils.
            return form.diagonal_marginals(units, factors)
    precisions = factors.swapaxes(1, 2) @ factors
    if covariance.groups == 1:
        return form.shared_marginals(units, precisions[0])
    return form.per_class_marginals(units, precisions)


def _mixture(gaussians: Gaussians, log_priors: Floats, *, ignores_constants: bool) -> Mixture:
    width = len(gaussians.centre)
    tables = [table.log_probabilities().T for table in gaussians.categories]
    return Mixture(
        centre=gaussians.centre,
        normalisers=gaussians.covariance.log_determinants + width * np.log(2 * np.pi),
        log_priors=log_priors,
        levels=np.vstack([np.zeros(len(log_priors)), *tables]),  # Line 0 is for unknown values.
        for_gaps=partial(_marginals, gaussians, ignores_constants=ignores_constants),
    )


def _quadratic_form(gaussians: Gaussians, mixture: Mixture) -> Form:
    covariance = gaussians.covariance
    means = gaussians.offsets
    if not isinstance(covariance, DenseCovariance):
        return form.diagonal_form(mixture, scales=covariance.kept_factors(), means=means)
    lowers = covariance.triangular_factors()
    if covariance.groups == 1:
        return form.whitened_form(mixture, lower=next(lowers), means=means)
    return form.per_class_form(mixture, lowers=lowers, means=means)


def linear_terms(gaussians: Gaussians) -> tuple[Floats, Floats] | None:
    """Σ⁻¹·μ and μᵀ·Σ⁻¹·μ for each centred mean, if linear scores would keep their digits."""
    if gaussians.covariance.groups > 1 or not len(gaussians.centre):
        return None
    slopes, lengths = gaussians.precision_times(gaussians.offsets)
    return (slopes, lengths) if lengths.max() < _FARTHEST_LINEAR else None


def posterior_form(gaussians: Gaussians, log_priors: Floats) -> Form:
    """It may drop whatever all classes share."""
    mixture = _mixture(gaussians, log_priors, ignores_constants=True)
    if terms := linear_terms(gaussians):
        slopes, lengths = terms
        return form.linear_form(mixture, slopes=-2 * slopes, constants=lengths)
    return _quadratic_form(gaussians, mixture)


def distance_form(gaussians: Gaussians, log_priors: Floats) -> Form:
    """It gives whole squared distances, along the redundant directions too."""
    mixture = _mixture(gaussians, log_priors, ignores_constants=False)
    every_direction = replace(gaussians.covariance, kept=np.ones(len(gaussians.centre), bool))
    return _quadratic_form(replace(gaussians, covariance=every_direction), mixture)
