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
_PATIENCE = 3  # steps without progress, once they are no larger than rounding


class Outcome(NamedTuple):
    parameters: Parameters  # of the rows as they were last filled
    model: Parameters  # those, under the rules
    scarce_pairs: Mask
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
    for iteration in range(1, MOST_ITERATIONS + 1):
        precisions, inflations = inverted(guess.covariances)
        expected = expect(Guess(rules.origins, guess.means, precisions))
        pairs = rules.scarce_pairs(expected.absences)
        plain = expected.parameters(guess)
        model = rules.applied(plain, pairs, lender)

        step = anderson.distance(guess, model)
        stalled = 0 if step < shortest else stalled + 1
        shortest = min(shortest, step)
        # A variance that is on its way to 0 takes short steps, but keeps inflating its columns.
        is_settled = np.allclose(inflations[rules.has_gaps], inflation, rtol=1e-3, atol=0)
        inflation = inflations[rules.has_gaps]
        is_rounding = stalled >= _PATIENCE and step < _ROUNDING * inflation.max(initial=1)
        if is_settled and (step < short_enough or is_rounding):
            return Outcome(plain, model, pairs, iteration, has_converged=True)
        guess = model if iteration == 1 else anderson.next(guess, model)
    return Outcome(plain, model, pairs, MOST_ITERATIONS, has_converged=False)
