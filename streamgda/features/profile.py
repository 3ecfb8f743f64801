"""What the numeric inputs were like in fitting, to hold other rows against."""

from typing import NamedTuple

import numpy as np

from streamgda.kernels.arrays import Floats, ratio
from streamgda.kernels.tiles import LARGEST

FEWEST_VALUES = 5  # The mean and deviation of fewer would show them.


class Profile(NamedTuple):
    """Each is (numeric inputs,), and of the values that were there, whatever their class."""

    means: Floats
    deviations: Floats
    gap_shares: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Profile":
        is_seen = np.abs(values) <= LARGEST
        is_told = is_seen & (is_seen.sum(axis=0) >= FEWEST_VALUES)
        seen = weights @ is_told
        # Measured from one of its own values, a constant column comes out exactly so.
        firsts = np.take_along_axis(np.where(is_told, values, 0), is_told.argmax(axis=0)[None], 0)[
            0
        ]
        means = firsts + ratio(weights @ np.where(is_told, values - firsts, 0), seen)
        squares = weights @ np.square(np.where(is_told, values - means, 0))
        gap_shares = weights @ np.isnan(values) / weights.sum()
        return cls(means, np.sqrt(ratio(squares, seen)), gap_shares.clip(0, 1))
