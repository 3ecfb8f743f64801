"""Summarised rows as a few weighted ones with the same moments, so that one E-step serves both."""

from functools import reduce

import numpy as np

from streamgda.engine.sizes import BATCH_VALUES
from streamgda.kernels.arrays import Floats
from streamgda.kernels.fill_gaps import Guess
from streamgda.stats.em.expectation import Expected
from streamgda.stats.gaps.by_pattern import ByPattern
from streamgda.stats.gaps.loose import LooseRows, Pattern
from streamgda.stats.moments import Moments
from streamgda.stats.regression import correlations
from streamgda.threads import ordered_map, thread_count


def _root(scatter: Floats) -> Floats:
    """Rows R with RᵀR = scatter, which are exactly 0 where it has no spread."""
    correlation, deviations = correlations(scatter)
    values, vectors = np.linalg.eigh(correlation)
    is_real = values > 1e-15 * values.max(initial=0)
    return (vectors[:, is_real] * np.sqrt(values[is_real])).T * deviations


def _about(mean: Floats, slot: int, weight: float, scatter: Floats) -> LooseRows:
    """Pairs of rows either side of a mean."""
    root = _root(scatter)
    steps = root * np.sqrt(len(root) / weight) if len(root) else np.zeros((1, len(mean)))
    count = 2 * len(steps)
    values = mean + np.vstack([steps, -steps])
    return LooseRows(values, np.full(count, slot, np.int32), np.full(count, weight / count))


def _standing_for(
    moments: Moments, missing: Pattern, origins: Floats, *, is_shared: bool
) -> list[LooseRows]:
    slots = np.flatnonzero(moments.weights(np.arange(moments.room)))
    if not len(slots):
        return []
    weights = moments.weights(slots)
    high, low = moments.state.means[slots, :, : moments.width].swapaxes(0, 1)
    means = (high - origins[slots]) + low
    means[:, missing] = np.nan
    if not is_shared:
        scatters = (moments.matrices(slot)[0] for slot in slots[:, None])
        return list(map(_about, means, slots.tolist(), weights, scatters))
    # The pooled scatter may lie about any class's mean.
    heaviest = np.argmax(weights)
    scatter = moments.pooled_covariance(slots) * weights.sum()
    centres = LooseRows(means, slots.astype(np.int32), weights)
    spread = _about(means[heaviest], slots[heaviest], weights[heaviest], scatter)
    return [centres.where(slots != slots[heaviest]), spread]


class StandingRows:
    """All the rows of some statistics, measured from their origins."""

    def __init__(self, complete: Moments, gaps: ByPattern, origins: Floats, *, is_shared: bool):
        parts = []
        for pattern, moments in sorted({(): complete, **gaps.summaries}.items()):
            parts += _standing_for(moments, pattern, origins, is_shared=is_shared)
        if len(loose := gaps.loose):
            in_runs = loose.in_runs()
            in_runs.values[:] -= origins[in_runs.classes]
            parts.append(in_runs)
        self._rows = LooseRows.joined(parts)
        groups = 1 if is_shared else len(origins)
        self._part_rows = max(BATCH_VALUES // gaps.width, 8 * groups * gaps.width)

    def expect(self, guess: Guess) -> Expected:
        guess = guess._replace(origins=np.zeros_like(guess.origins))

        def of_part(start: int) -> Expected:
            rows = self._rows.in_place(slice(start, start + self._part_rows))
            return Expected.zero(guess).add(rows, guess)

        starts = range(0, len(self._rows), self._part_rows)
        return reduce(Expected.merge, ordered_map(of_part, starts, thread_count()))
