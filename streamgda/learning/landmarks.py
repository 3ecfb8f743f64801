"""Placing landmarks: each the average of a few neighbouring rows, mostly where classes meet."""

import numpy as np
from numpy.random import Generator

from streamgda.features.basis import squared_distances
from streamgda.kernels.arrays import Floats

NEIGHBOURS = 5  # so that no landmark is anybody's row

_POOL = 6000  # rows among which neighbours are sought, beside the seeds
_EVEN_CHANCE = 0.15  # of the mean error: easy regions need some landmarks too
_SEEDS_AT_ONCE = 256


def place_landmarks(points: Floats, errors: Floats, count: int, random: Generator) -> Floats:
    """At most `count`, around seeds that are drawn in proportion to the rows' errors."""
    chances = errors + _EVEN_CHANCE * errors.mean() + 1e-12
    drawn = np.argsort(random.exponential(size=len(points)) / chances)
    fingerprints = (points[drawn] * random.random(points.shape[1])).sum(axis=1).round(9)
    _, firsts = np.unique(fingerprints, return_index=True)  # Equal rows would give one landmark.
    seeds = drawn[np.sort(firsts)[:count]]
    pool = points[np.union1d(seeds, np.arange(min(len(points), _POOL)))]
    tie_breaks = 1e-7 * random.random(len(pool))  # Rounding must not choose among equal distances.
    found = []
    for start in range(0, len(seeds), _SEEDS_AT_ONCE):
        distances = squared_distances(points[seeds[start : start + _SEEDS_AT_ONCE]], pool)
        distances += tie_breaks
        found.append(np.argpartition(distances, NEIGHBOURS - 1)[:, :NEIGHBOURS].copy())
    neighbourhoods = np.unique(np.sort(np.concatenate(found)), axis=0)
    return pool[neighbourhoods].mean(axis=1)
