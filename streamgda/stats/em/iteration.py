"""Expecting and maximising in turn, until nothing moves."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from streamgda.kernels.arrays import Mask
from streamgda.kernels.fill_gaps import Guess
from streamgda.stats.em.acceleration import Anderson
from streamgda.stats.em.expectation import Expected, Parameters, inverted
from streamgda.stats.em.rules import Lender, Rules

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


def iterate(
    expect: Expect, rules: Rules, tolerance: float, lender: Lender | None = None
) -> Outcome:
    """Until the parameters lie within about `tolerance` standard deviations of their limit."""
    short_enough = max(tolerance * rules.least_share, _ROUNDING)
    anderson = Anderson(like=rules.start)
    guess = rules.start
    inflation = np.zeros(np.count_nonzero(rules.has_gaps))
    shortest = np.inf
    stalled = 0
    starved = np.zeros(len(guess.covariances), int)  # for so many iterations in a row
    for iteration in range(1, MOST_ITERATIONS + 1):
        precisions, inflations = inverted(guess.covariances)
        expected = expect(Guess(rules.origins, guess.means, precisions))
        pairs = rules.scarce_pairs(expected.absences)
        plain = expected.parameters(guess)
        had_prior = starved >= _PATIENCE
        is_starving = had_prior | rules.are_starving(guess, expected.unseen_part(guess))
        starved = (starved + 1) * is_starving
        has_prior = starved >= _PATIENCE
        if (has_prior != had_prior).any():  # The steps so far led elsewhere.
            anderson.forget()
            shortest = np.inf
        model = rules.applied(rules.with_prior(plain, has_prior), pairs, lender)

        step = anderson.distance(guess, model)
        stalled = 0 if step < shortest else stalled + 1
        shortest = min(shortest, step)
        # A variance that is on its way to 0 takes short steps, but keeps inflating its columns.
        is_settled = np.allclose(inflations[rules.has_gaps], inflation, rtol=1e-3, atol=0)
        inflation = inflations[rules.has_gaps]
        is_rounding = stalled >= _PATIENCE and step < _ROUNDING * inflation.max(initial=1)
        if is_settled and (step < short_enough or is_rounding):
            return Outcome(plain, model, pairs, has_prior, iteration, has_converged=True)
        guess = model if iteration == 1 else anderson.next(guess, model)
    return Outcome(plain, model, pairs, has_prior, MOST_ITERATIONS, has_converged=False)
