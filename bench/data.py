"""Generated data, and the batch estimate to check against."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

OUTSIDE_DATA = Path(os.environ.get("STREAMGDA_DATA", Path(__file__).parents[2] / "shared" / "data"))


@lru_cache(maxsize=2)
def gaussians(rows, width, classes):
    """Overlapping classes with integer labels in random order."""
    random = np.random.default_rng(0)
    y = random.permutation(np.arange(rows) % classes)
    X = random.standard_normal((rows, width))
    X += (2 * random.standard_normal((classes, width)) / np.sqrt(width))[y]
    return X, y


def text_labels(y):
    return np.array([f"class_{k:02d}" for k in range(y.max() + 1)])[y]


def table(X, y):
    columns = {f"x{j}": column for j, column in enumerate(np.asfortranarray(X).T)}
    return pa.table({**columns, "label": text_labels(y)})


@lru_cache(maxsize=2)
def batch_estimate(rows, width, classes):
    """Each class's covariance from all its rows at once, and its share of the rows."""
    X, y = gaussians(rows, width, classes)
    return np.array([np.cov(X[y == k].T, ddof=0) for k in range(classes)]), np.bincount(y) / rows


def distance_from_batch(kind, estimate, shape):
    """The largest error in a model's covariance or variances, relative to the deviations."""
    truth, shares = batch_estimate(*shape)
    truth = np.tensordot(shares, truth, 1) if kind == "lda" else truth
    variances = np.einsum("...ii->...i", truth)
    if kind == "nb":
        return float(np.abs(estimate / variances - 1).max())
    scale = np.sqrt(variances[..., :, None] * variances[..., None, :])
    return float(np.abs((np.asarray(estimate) - truth) / scale).max())


def estimate_of(model):
    """What `distance_from_batch` takes, from one of streamgda's models."""
    if model.kind == "nb":
        return model.stats.class_variances()
    return model.covariances[0] if model.kind == "lda" else model.covariances


@lru_cache(maxsize=2)
def curved(rows, classes, seed=0):
    """32 normal columns. The log-odds are waves in eight, and products of eight others."""
    world, random = np.random.default_rng(classes), np.random.default_rng([classes, seed])
    frequencies, phases = world.uniform(1, 2.5, 8), world.uniform(0, 2 * np.pi, 8)
    X = random.standard_normal((rows, 32))
    terms = np.column_stack([np.sin(X[:, :8] * frequencies + phases), X[:, 8:12] * X[:, 12:16] / 2])
    log_odds = terms @ world.standard_normal((12, classes))
    return X, np.argmax(log_odds + random.gumbel(size=log_odds.shape), axis=1)
