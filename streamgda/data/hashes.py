"""Seeded random numbers for rows, which stay the same however the rows are chunked."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from streamgda.kernels.arrays import Indices

_GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


def text_hash(seed: int, text: str) -> int:
    digest = hashlib.blake2b(f"{seed} {text}".encode(), digest_size=8).digest()
    return int.from_bytes(digest)


def row_hashes(numbers: Indices, seed: int, purpose: str = "") -> NDArray[np.uint64]:
    """SplitMix64, so distinct numbers get distinct hashes. Each purpose has its own."""
    mixed = numbers.astype(np.uint64) * _GOLDEN_STEP + np.uint64(text_hash(seed, purpose))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
