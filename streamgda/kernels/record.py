"""The record through which scoring kernels see a model.

Every form gives, for the centred row y and each class k, a number q_k with
    log p(x | k) = −(q_k + normaliser_k) / 2.
It is the squared Mahalanobis distance, except that a LINEAR form leaves out the term that all
classes share.
"""

from typing import Any, TypeAlias

import numpy as np

from streamgda.kernels.compiler import inline
from streamgda.kernels.simd import LANES, WIDE, Pointer, pointer_at

LINEAR = 0  # q = constants + matrix·y
DIAGONAL = 1  # q = |scales·y + shifts|²
WHITENED = 2  # the same, of the row matrix·y; one lower-triangular matrix
PER_CLASS = 3  # q = |matrix_k·(y + shifts_k)|²; lower-triangular matrices

# Rows lie in the vector lanes. A step of a product covers a strip of rows and a panel of outputs.
REGISTERS = 4 if WIDE else 1
STRIP = REGISTERS * LANES
PANEL = 4

# Arrays are held by address, since one record passes into a kernel faster than a dozen arrays.
# K is the class count, rounded up to whole registers.
FORM = np.dtype(
    [
        (name, np.int64)
        for name in (
            "family",
            "width",
            "classes",
            "centre",  # (d,)
            "matrix",  # panels of PANEL rows, each stored column by column
            "constants",  # (K,)
            "scales",  # (K, d)
            "shifts",  # (K, d)
            "normalisers",  # (K,)
            "log_priors",  # (K,)
            "levels",  # (levels, K): log-probabilities of categorical values
            # For incomplete rows only, on features times their units. Classes lie in the lanes.
            "units",  # (2, d): factors, and the logs of their squares; 0 if the rest is not set
            "lane_means",  # (K/8, d, 8)
            "lane_slopes",  # (K/8, d, 8): diagonal precisions, or else precision·means
            "lane_logs",  # (K/8, d, 8): logs of diagonal precisions
            "precision",  # (K/8, d, d, 8) if PER_CLASS, else (d, d); 0 if it is diagonal
        )
    ]
)

Record: TypeAlias = Any  # one element of type FORM, whose fields compiled code reads by name


@inline
def floats_at(address: int) -> Pointer:
    return pointer_at(address, np.float64)
