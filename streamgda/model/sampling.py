"""Drawing random rows from a classifier."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from streamgda.data import arrow
from streamgda.features.one_hot import spans
from streamgda.kernels.arrays import Array, Floats, Indices
from streamgda.model.classifier import Classifier
from streamgda.model.covariance import Covariance, DiagonalCovariance
from streamgda.model.gaussians import Gaussians
from streamgda.stats.categories import Categories
from streamgda.stats.regression import Regression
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


def _level_numbers(table: Categories, classes: Indices, random: Generator) -> Indices:
    chances = np.exp(table.log_probabilities())
    drawn = np.zeros_like(classes)
    for number, rows in _members(classes) if len(table.seen) else ():
        drawn[rows] = random.choice(len(table.seen), len(rows), p=chances[number])
    return drawn


def _values(table: Categories, numbers: Indices) -> pa.Array:
    values = table.levels.to_arrow()
    return pa.concat_arrays([values, pa.nulls(1, values.type)]).take(arrow.wrap(numbers))


def _given_levels(classifier: Classifier, X: Floats, drawn: Mapping[str, Indices]) -> Floats:
    """The numbers of Gaussian rows, moved as far as their indicators must be to show the levels."""
    numeric = len(classifier.feature_map.features)
    for levels, own in zip(classifier.one_hot, spans(classifier.one_hot, numeric), strict=True):
        X[np.arange(len(X)), own.start + drawn[levels.column]] -= 1
    root = classifier.gaussians.covariance.root(0)
    slopes = Regression(root @ root.T, on=np.arange(X.shape[1]) >= numeric).slopes
    return X[:, :numeric] - X[:, numeric:] @ slopes.T


def sample(classifier: Classifier, n: int, random: Generator) -> tuple[Floats | pa.Table, Array]:
    feature_map = classifier.feature_map
    gaussians = classifier.gaussians
    decision = classifier.decision
    classes = random.choice(len(decision.priors), n, p=decision.priors)
    X = _gaussian_rows(gaussians, classes, random)
    if not feature_map.categorical:
        return feature_map.as_array(X), decision.labels[classes]
    tables = *gaussians.categories, *gaussians.encoded
    drawn = {table.name: _level_numbers(table, classes, random) for table in tables}
    if classifier.one_hot:
        X = _given_levels(classifier, X, drawn)
    columns = dict(zip(feature_map.features, map(arrow.wrap, X.T), strict=True))
    columns |= {table.name: _values(table, drawn[table.name]) for table in tables}
    return pa.table(columns).select(feature_map.names), decision.labels[classes]
