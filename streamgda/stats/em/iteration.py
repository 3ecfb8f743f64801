"""Expecting and maximising in turn, until nothing moves."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from streamgda.kernels.arrays import Floats, Mask
from streamgda.kernels.fill_gaps import Guess
from streamgda.stats.em.acceleration import Anderson
from streamgda.stats.em.expectation import Expected, Parameters
from streamgda.stats.em.rules import Lender, Rules
from streamgda.stats.em.visibility import Visibility
from streamgda.stats.em.whitening import Whitening

Expect: TypeAlias = Callable[[Guess], Expected]  # the E-step, over all the rows

MOST_ITERATIONS = 500
_ROUNDING = 1e-13  # of a step, where no column is nearly explained by the others
_PATIENCE = 3  # iterations for which a sign must last, since a leap may give it by chance


class Outcome(NamedTuple):
    parameters: Parameters  # of the rows as they were last filled
    model: Parameters  # those, under the rules
    scarce_pairs: Mask
    has_prior: Mask  # (G,)
    iterations: int
    has_converged: bool


class _Convergence:
    """Judges the steps, in the deviations of the first guess."""

    def __init__(self, rules: Rules, tolerance: float) -> None:
        deviations = np.sqrt(np.einsum("gii->gi", rules.start.covariances))
        self._standardising = np.eye(rules.width) / np.where(deviations > 0, deviations, 1)[:, None]
        self._has_gaps = rules.has_gaps
        self._short_enough = max(tolerance * rules.rarest_share, _ROUNDING)
        self._inflations: Floats = np.zeros(np.count_nonzero(rules.has_gaps))
        self._shortest = np.inf
        self._stalled = 0

    def is_reached(self, step: Parameters, whitening: Whitening) -> bool:
        length = max(np.abs(own).max() for own in step.transformed(self._standardising))
        self._stalled = 0 if length < self._shortest else self._stalled + 1
        self._shortest = min(self._shortest, length)
        # A variance that is on its way to 0 takes short steps, but keeps inflating its columns.
        inflations = whitening.inflations[self._has_gaps]
        is_settled = np.allclose(inflations, self._inflations, rtol=1e-3, atol=0)
        self._inflations = inflations
        is_rounding = self._stalled >= _PATIENCE and length < _ROUNDING * inflations.max(initial=1)
        return bool(is_settled and (length < self._short_enough or is_rounding))


def _visibility(
    rules: Rules, guess: Parameters, whitening: Whitening, unseen: Floats
) -> Visibility:
    """Of the columns that the rules don't see to."""
    if rules.is_scarce.any():
        whitening = Whitening.of(rules.without_scarce(guess.covariances))
    return Visibility.of(whitening, rules.without_scarce(unseen))


def iterate(
    expect: Expect, rules: Rules, tolerance: float, lender: Lender | None = None
) -> Outcome:
    """Until the parameters lie within about `tolerance` standard deviations of their limit."""
    guess = rules.start
    convergence = _Convergence(rules, tolerance)
    anderson = Anderson(like=guess)
    starved = np.zeros(len(guess.covariances), int)  # for so many iterations in a row
    for iteration in range(1, MOST_ITERATIONS + 1):
        whitening = Whitening.of(guess.covariances)
        expected = expect(Guess(rules.origins, guess.means, whitening.precisions))
        visibility = _visibility(rules, guess, whitening, expected.unseen_part(guess))
        is_starving = visibility.shares.min(axis=1) < rules.least_shares
        starved = (starved + 1) * (is_starving | (starved >= _PATIENCE))
        has_prior = starved >= _PATIENCE

        pairs = rules.scarce_pairs(expected.absences)
        plain = expected.parameters(guess)
        model = rules.applied(rules.with_prior(plain, has_prior), pairs, lender)
        if convergence.is_reached(model.less(guess), whitening):
            return Outcome(plain, model, pairs, has_prior, iteration, has_converged=True)
        if iteration == 1:  # A step from independent columns tells nothing of the next.
            guess = model
            continue
        stretched = visibility.stretched(guess, model, rules.least_shares)
        anderson.remember(guess, rules.applied(stretched, pairs, lender))
        anderson.forget(starved == _PATIENCE)
        guess = anderson.leap(model, whitening, climbs=pairs.sum(axis=(1, 2)) == 0)
    return Outcome(plain, model, pairs, has_prior, MOST_ITERATIONS, has_converged=False)
