"""clip, exp and log on packs, to about two ulps. Numba's own are scalar."""

import math

from streamgda.kernels.compiler import inline
from streamgda.kernels.simd import Pack, exponent, fma, if_less, power_of_two

_LOG2_E = 1 / math.log(2)
_SQRT_2 = math.sqrt(2)
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10  # n·high is exact
_ROUNDER = 1.5 * 2.0**52
_UNDERFLOW = -708.0
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(11, -1, -1))
_EXP_LEADING = (1 / math.factorial(13), 1 / math.factorial(12))
_ATANH_SERIES = tuple(2 / n for n in range(17, 0, -2))


@inline
def clip(x: Pack, low: float, high: float) -> Pack:
    """NaN stays NaN."""
    raised = if_less(x, low, low, x)
    return if_less(high, raised, high, raised)


@inline
def exp(x: Pack) -> Pack:
    """For x ≤ 0. Results below the smallest normal number are 0."""
    bounded = if_less(x, _UNDERFLOW, _UNDERFLOW, x)
    n = fma(bounded, _LOG2_E, _ROUNDER) - _ROUNDER
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, bounded))
    series = fma(r, _EXP_LEADING[0], _EXP_LEADING[1])
    for coefficient in _EXP_SERIES:
        series = fma(series, r, coefficient)
    return if_less(x, _UNDERFLOW, 0.0, series * power_of_two(n))


@inline
def log(x: Pack) -> Pack:
    """For positive normal x, by log(m) = 2·atanh((m − 1)/(m + 1)) with m near 1."""
    n = exponent(x * _SQRT_2)
    mantissa = x * power_of_two(0.0 - n)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(square, 2 / 21, 2 / 19)
    for coefficient in _ATANH_SERIES:
        series = fma(series, square, coefficient)
    return fma(n, _LN2_HIGH, fma(n, _LN2_LOW, ratio * series))


@inline
def log1p(x: Pack) -> Pack:
    """For x ≥ 0."""
    rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded
