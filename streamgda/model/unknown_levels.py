"""Scoring rows that have a value which fitting never saw, by a model without that column.

The kernel can integrate any features out, but at the cube of their number for every row.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamgda.features.one_hot import spans
from streamgda.kernels.arrays import Indices, Mask
from streamgda.kernels.factorize import factorize
from streamgda.model.covariance import Covariance, DenseCovariance, DiagonalCovariance
from streamgda.model.gaussians import Gaussians
from streamgda.stats.categories import one_hot_of

_LEAST_WORK = 5e6  # rows times the cube of their unknown indicators: about a millisecond


class Strangers(NamedTuple):
    """Rows whose values are unknown in the same one-hot columns."""

    columns: tuple[str, ...]
    rows: Indices


def worth_a_model(gaussians: Gaussians, is_unknown: Mask) -> Iterator[Strangers]:
    """From (rows, one-hot columns) marks, the groups that would cost the kernel more."""
    rows = np.flatnonzero(is_unknown.any(axis=1))
    distinct, numbers = factorize(is_unknown[rows].view(f"V{is_unknown.shape[1]}")[:, 0])
    patterns = distinct[:, None].view(bool)
    indicators = patterns @ np.array([len(table.seen) for table in gaussians.encoded], float)
    work = np.bincount(numbers) * indicators**3
    names = np.array([table.name for table in gaussians.encoded], object)
    for number in np.flatnonzero(work > max(_LEAST_WORK, len(gaussians.centre) ** 3 / 2)):
        yield Strangers(tuple(names[patterns[number]]), rows[numbers == number])


def without(gaussians: Gaussians, columns: Collection[str]) -> Gaussians:
    """The marginal Gaussians of all but some one-hot columns."""
    one_hot = one_hot_of(gaussians.encoded)
    stays = np.ones(len(gaussians.centre), bool)
    numeric = len(stays) - sum(map(len, one_hot))
    for levels, span in zip(one_hot, spans(one_hot, numeric), strict=True):
        stays[span] = levels.column not in columns
    encoded = tuple(table for table in gaussians.encoded if table.name not in columns)
    return replace(marginal(gaussians, stays), encoded=encoded)


def marginal(gaussians: Gaussians, stays: Mask) -> Gaussians:
    """Of some features."""
    return replace(
        gaussians,
        centre=gaussians.centre[stays],
        offsets=gaussians.offsets[:, stays],
        covariance=_marginal_covariance(gaussians, stays),
        constant=gaussians.constant[stays],
        reduced_in=None,
    )


def _marginal_covariance(gaussians: Gaussians, stays: Mask) -> Covariance:
    """With the leaving features first, the last block of a factor's triangle whitens the rest."""
    covariance = gaussians.covariance
    leaving = int(np.count_nonzero(~stays))
    if not stays.any():
        nothing = np.empty(0)
        return DiagonalCovariance(nothing[None], np.zeros(1), kept=nothing > 0, scale=nothing)
    in_order = covariance.factors[:, ::-1, np.argsort(stays, kind="stable")]  # largest rows first
    triangles = np.asarray(np.linalg.qr(in_order, mode="r"))
    pivots = np.abs(np.einsum("gii->gi", triangles)[:, :leaving])
    return DenseCovariance(
        factors=triangles[:, leaving:, leaving:],
        log_determinants=covariance.log_determinants + 2 * np.log(pivots).sum(axis=1),
        kept=np.ones(len(stays) - leaving, bool),
        scale=covariance.scale[stays],
    )
