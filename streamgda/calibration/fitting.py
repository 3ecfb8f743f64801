"""Fitting a calibration: a small multinomial regression, by Newton's method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import structs

from streamgda.calibration.calibration import Calibration, neutral_evidence, unweighted
from streamgda.data.vocabulary import Vocabulary
from streamgda.kernels.arrays import Codes, Floats
from streamgda.storage.gda.header import Term

# From nearly a temperature to a logarithm, which tames the tails of an overconfident model.
_PLAIN_TERMS = tuple(Term("log_posterior", -1 / knee, -1e100, 0, 0) for knee in (1, 30, 1000))
# A fitted value estimates a probability by least squares, so it may lie beyond 0 and 1.
_FLEXIBLE_TERMS = (
    Term("log_posterior", -1 / 3, -1e100, 0, 0),
    Term("fitted", 0.1, -1, 2, 0),
    Term("fitted", 50, 0, 1, 0),
    Term("fitted", -1 / 1.02, 0, 1, 0),
)

_MOST_ROWS = 10_000
_MOST_CELLS = 1_000_000  # rows times classes
_MOST_BIASES = 1000
_MOST_MIXED = 32  # classes
# The precisions of normal priors, on parameters whose inputs have unit spread.
_TERM_PRECISION = 0.1
_BIAS_PRECISION = 1.0
_MIX_PRECISION = 10.0
_LEAST_MIXED_SPREAD = 0.1  # The mix may be of either sign, so it mustn't magnify mere noise.
_MOST_STEPS = 50
_TOLERANCE = 1e-8  # of the loss a row


def rows_wanted(classes: int) -> int:
    """More would cost time, and hardly change so few parameters."""
    return min(_MOST_ROWS, max(_MOST_CELLS // classes, 200))


@dataclass(frozen=True, eq=False)
class _Regression:
    """scores[i, k] = offsets[k] + Σ_t shared[t, i, k]·w[t] + own[i]·W[k], with w ≥ 0.

    Its parameters are w, and then W line by line.
    """

    shared: Floats  # (T, n, K)
    own: Floats  # (n, Z)
    offsets: Floats  # (K,)
    truth: Codes
    weights: Floats  # (n,)
    precisions: Floats

    def split(self, parameters: Floats) -> tuple[Floats, Floats]:
        terms, _, classes = self.shared.shape
        return parameters[:terms], parameters[terms:].reshape(classes, self.own.shape[1])

    @cached_property
    def _true_cells(self) -> tuple[Codes, Codes]:
        return np.arange(len(self.truth), dtype=np.int32), self.truth

    def loss(self, parameters: Floats) -> tuple[float, Floats]:
        """With the probabilities."""
        shared_weights, own_weights = self.split(parameters)
        scores = np.tensordot(shared_weights, self.shared, 1) + self.own @ own_weights.T
        scores += self.offsets
        scores -= scores.max(axis=1, keepdims=True)
        odds = np.exp(scores)
        totals = odds.sum(axis=1)
        losses = np.log(totals) - scores[self._true_cells]
        loss = self.weights @ losses + self.precisions @ parameters**2 / 2
        return float(loss), odds / totals[:, None]

    def gradient(self, parameters: Floats, proba: Floats) -> Floats:
        errors = proba * self.weights[:, None]
        errors[self._true_cells] -= self.weights
        parts = np.tensordot(self.shared, errors, 2), (errors.T @ self.own).ravel()
        return np.concatenate(parts) + self.precisions * parameters

    def hessian(self, proba: Floats) -> Floats:
        """The covariance, under these probabilities, of what multiplies the parameters."""
        terms, rows, classes = self.shared.shape
        inputs = self.own.shape[1]
        weighted = proba * self.weights[:, None]
        centred = self.shared - np.einsum("tik,ik->ti", self.shared, proba)[:, :, None]
        pulls = centred * weighted
        among_shared = np.tensordot(pulls, centred, ((1, 2), (1, 2)))
        across = (pulls.swapaxes(1, 2) @ self.own).reshape(terms, classes * inputs)

        means = (proba[:, :, None] * self.own[:, None, :]).reshape(rows, classes * inputs)
        rooted = means * np.sqrt(self.weights)[:, None]
        among_own = -(rooted.T @ rooted)
        squares = (means.T @ (self.own * self.weights[:, None])).reshape(classes, inputs, inputs)
        each = np.arange(classes)
        among_own.reshape(classes, inputs, classes, inputs)[each, :, each] += squares
        return np.block([[among_shared, across], [across.T, among_own]]) + np.diag(self.precisions)

    def solve(self) -> Floats:
        parameters = np.zeros(len(self.precisions))
        least = np.where(np.arange(len(parameters)) < len(self.shared), 0, -np.inf)
        loss, proba = self.loss(parameters)
        for _ in range(_MOST_STEPS):
            gradient = self.gradient(parameters, proba)
            step = _bounded_step(self.hessian(proba), gradient, least - parameters)
            if -gradient @ step < _TOLERANCE * len(proba):
                break
            while (trial := self.loss(parameters + step))[0] > loss:
                step /= 2
            parameters = np.maximum(parameters + step, least)
            loss, proba = trial
        return parameters


def _bounded_step(hessian: Floats, gradient: Floats, least: Floats) -> Floats:
    """The minimum of a quadratic over steps of at least `least`, of which only a few are finite."""
    bounded = np.count_nonzero(np.isfinite(least))
    first, rest = slice(bounded), slice(bounded, None)
    known = np.column_stack([gradient[rest], hessian[rest, first]])
    solved = np.linalg.solve(hessian[rest, rest], known)
    curvature = hessian[first, first] - hessian[first, rest] @ solved[:, 1:]
    slope = gradient[first] - hessian[first, rest] @ solved[:, 0]

    def holding(is_held: Floats) -> Floats:
        is_free = is_held == 0
        step = np.where(is_free, 0, least[first])
        pull = (slope + curvature @ step)[is_free]
        step[is_free] = -np.linalg.solve(curvature[np.ix_(is_free, is_free)], pull)
        return step

    steps = (holding(np.array(is_held)) for is_held in np.ndindex((2,) * bounded))
    allowed = (step for step in steps if (step >= least[first]).all())
    best = min(allowed, key=lambda step: slope @ step + step @ curvature @ step / 2)
    return np.concatenate([best, -solved[:, 0] - solved[:, 1:] @ best])


def _spread(values: Floats) -> float:
    """Of what tells one class's score from another's."""
    return float(np.sqrt(values.var(axis=1).mean())) + 1e-3


def fit_calibration(
    evidence: Floats, truth: Codes, weights: Floats, classes: Vocabulary, shares: Floats
) -> Calibration:
    """From rows whose classes are numbered `truth`, and that played no part in their evidence."""
    count = len(classes)
    is_flexible = evidence.shape[1] > count
    terms = _FLEXIBLE_TERMS if is_flexible else _PLAIN_TERMS
    neutral = neutral_evidence(shares)
    shared = [unweighted(t, evidence, count) - unweighted(t, neutral, count) for t in terms]
    spreads = np.array([_spread(values) for values in shared])

    biased = np.ones((len(truth), int(count <= _MOST_BIASES)))
    has_mix = is_flexible and count <= _MOST_MIXED
    mixed = evidence[:, count:] - shares if has_mix else biased[:, :0]
    mixed_spread = max(_spread(mixed), _LEAST_MIXED_SPREAD) if has_mix else 1.0
    own_precisions = [_BIAS_PRECISION] * biased.shape[1] + [_MIX_PRECISION] * mixed.shape[1]
    regression = _Regression(
        shared=np.array(shared) / spreads[:, None, None],
        own=np.column_stack([biased, mixed / mixed_spread]),
        offsets=np.log(shares),
        truth=truth,
        weights=weights * weights.sum() / (weights @ weights),  # They sum to Kish's effective size.
        precisions=np.array([_TERM_PRECISION] * len(terms) + own_precisions * count),
    )
    term_weights, own = regression.split(regression.solve())
    biases, mix = np.split(own, [biased.shape[1]], axis=1)
    pairs = zip(terms, (term_weights / spreads).tolist(), strict=True)
    return Calibration(
        classes=classes,
        terms=tuple(structs.replace(term, weight=weight) for term, weight in pairs),
        biases=biases.sum(axis=1),
        mix=mix / mixed_spread,
        rows=len(truth),
    )
