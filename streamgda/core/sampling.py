"""Drawing random rows of known classes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.random import Generator
from numpy.typing import NDArray

from streamgda.core import whitening
from streamgda.core.categories import Categories
from streamgda.core.whitening import Whitening
from streamgda.data import arrow
from streamgda.features.feature_map import Inputs
from streamgda.kernels.moments import Floats
from streamgda.threads import ordered_map, thread_count

Numbers = NDArray[np.int64]
_PART_VALUES = 1 << 16


def _members(classes: Numbers) -> Iterator[tuple[int, Numbers]]:
    """Each class that occurs, with its rows."""
    order = np.argsort(classes, kind="stable")
    counts = np.bincount(classes)
    ends = np.cumsum(counts)
    return ((k, order[ends[k] - counts[k] : ends[k]]) for k in np.flatnonzero(counts).tolist())


def gaussian_rows(solved: Whitening, centre: Floats, classes: Numbers, random: Generator) -> Floats:
    """The rows don't depend on the number of threads: each part has a generator of its own."""
    X = np.empty((len(classes), len(centre)))
    step = _PART_VALUES // (len(centre) + 1) + 256
    is_diagonal = solved.factors.ndim == 2
    is_shared = len(solved.factors) == 1
    groups = [0] if is_shared else np.unique(classes).tolist()
    if not is_diagonal:
        roots = {g: whitening.root(solved.factors[g], solved.kept, solved.scale) for g in groups}

    def fill(part: tuple[int, Generator]) -> None:
        start, own = part
        drawn = classes[start : start + step]
        rows = X[start : start + step]
        if is_diagonal:
            own.standard_normal(out=rows)
            rows *= solved.kept / solved.factors[0 if is_shared else drawn]
        else:
            for group, members in _members(drawn * (not is_shared)):
                noise = own.standard_normal((len(members), roots[group].shape[1]))
                rows[members] = noise @ roots[group].T
        rows += solved.means[drawn]
        rows += centre

    starts = range(0, len(classes), step)
    generators = np.random.default_rng(random.integers(2**63)).spawn(len(starts))
    list(ordered_map(fill, zip(starts, generators, strict=True), thread_count()))
    return X


def with_categories(
    X: Floats, inputs: Inputs, tables: Sequence[Categories], classes: Numbers, random: Generator
) -> pa.Table:
    columns = dict(zip(inputs.features, map(arrow.wrap, X.T), strict=True))
    for table in tables:
        chances = np.exp(table.log_probabilities())
        drawn = np.empty_like(classes)
        for k, rows in _members(classes) if table.levels else ():
            drawn[rows] = random.choice(len(table.levels), len(rows), p=chances[k])
        levels = table.levels.to_arrow()
        columns[table.name] = levels.take(arrow.wrap(drawn)) if len(levels) else pa.nulls(len(X))
    return pa.table(columns).select(inputs.names)
