"""Drawing random rows from a classifier."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from streamgda.data import arrow
from streamgda.kernels.arrays import Array, Floats, Indices
from streamgda.model.classifier import Classifier
from streamgda.model.covariance import Covariance, DiagonalCovariance
from streamgda.model.gaussians import Gaussians
from streamgda.stats.categories import Categories
from streamgda.threads import ordered_map, thread_count

_PART_VALUES = 1 << 16


def _members(numbers: Indices) -> Iterator[tuple[int, Indices]]:
    """Each number that occurs, with its rows."""
    order = np.argsort(numbers, kind="stable")
    counts = np.bincount(numbers)
    ends = np.cumsum(counts)
    for number in np.flatnonzero(counts).tolist():
        yield number, order[ends[number] - counts[number] : ends[number]]


def _noise_maker(
    covariance: Covariance, groups: Indices
) -> Callable[[Floats, Indices, Generator], None]:
    """What fills rows of some of these groups with noise of their covariance."""
    if isinstance(covariance, DiagonalCovariance):
        deviations = covariance.deviations()

        def scale(rows: Floats, groups: Indices, random: Generator) -> None:
            random.standard_normal(out=rows)
            rows *= deviations[0 if covariance.groups == 1 else groups]

        return scale
    roots = {
        group: covariance.root(group) for group in np.flatnonzero(np.bincount(groups)).tolist()
    }

    def mix(rows: Floats, groups: Indices, random: Generator) -> None:
        for group, members in _members(groups):
            rows[members] = random.standard_normal((len(members), covariance.rank)) @ roots[group].T

    return mix


def _gaussian_rows(gaussians: Gaussians, classes: Indices, random: Generator) -> Floats:
    """The rows don't depend on the number of threads: each part has a generator of its own."""
    width = len(gaussians.centre)
    X = np.empty((len(classes), width))
    groups = classes if gaussians.covariance.groups > 1 else np.zeros_like(classes)
    fill_with_noise = _noise_maker(gaussians.covariance, groups)
    step = _PART_VALUES // (width + 1) + 256

    def fill(work: tuple[int, Generator]) -> None:
        start, own_random = work
        part = slice(start, start + step)
        fill_with_noise(X[part], groups[part], own_random)
        X[part] += gaussians.offsets[classes[part]]
        X[part] += gaussians.centre

    starts = range(0, len(classes), step)
    generators = np.random.default_rng(random.integers(2**63)).spawn(len(starts))
    list(ordered_map(fill, zip(starts, generators, strict=True), thread_count()))
    return X


def _levels(table: Categories, classes: Indices, random: Generator) -> pa.Array:
    if not table.levels:
        return pa.nulls(len(classes))
    chances = np.exp(table.log_probabilities())
    drawn = np.empty_like(classes)
    for number, rows in _members(classes):
        drawn[rows] = random.choice(len(table.levels), len(rows), p=chances[number])
    return table.levels.to_arrow().take(arrow.wrap(drawn))


def sample(classifier: Classifier, n: int, random: Generator) -> tuple[Floats | pa.Table, Array]:
    feature_map = classifier.feature_map
    decision = classifier.decision
    classes = random.choice(len(decision.priors), n, p=decision.priors)
    X = _gaussian_rows(classifier.gaussians, classes, random)
    if not feature_map.categorical:
        return feature_map.as_array(X), decision.labels[classes]
    columns = dict(zip(feature_map.features, map(arrow.wrap, X.T), strict=True))
    for table in classifier.gaussians.categories:
        columns[table.name] = _levels(table, classes, random)
    return pa.table(columns).select(feature_map.names), decision.labels[classes]
