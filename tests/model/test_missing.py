import numpy as np
import pytest

import streamgda as sg
from tests import oracle
from tests.helpers import KINDS, assert_close, blobs


def holed(X, share=0.3):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize(("pooling", "shrinkage"), [(1, 0), (0, 0), (0, 1), (1, 1), (0.5, 0)])
@pytest.mark.parametrize(("width", "classes"), [(3, 2), (19, 11)])
def test_missing_features_are_integrated_out(pooling, shrinkage, width, classes):
    X, y = blobs(2000, width, classes)
    X = X * np.geomspace(0.1, 30, width) + 50
    model, new = sg.fit(X, y, pooling=pooling, shrinkage=shrinkage), holed(X[:40])
    for output in ("predict_proba", "predict_log_proba", "log_density", "mahalanobis"):
        for row, found in zip(new, getattr(model, output)(new), strict=True):
            if (seen := ~np.isnan(row)).any():
                reduced = oracle.Gaussians(X[:, seen], y, pooling, shrinkage)
                assert_close(found, getattr(reduced, output)(row[None, seen])[0])


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_observed_gives_the_priors(kind):
    model, blank = sg.fit(*blobs(), kind, priors=[0.7, 0.2, 0.1]), np.full((1, 5), np.nan)
    assert_close(model.predict_proba(blank), [model.priors], 1e-15)
    assert_close(model.log_density(blank), 0, 1e-15)


@pytest.mark.parametrize("kind", KINDS)
def test_complete_rows_ignore_their_neighbours(kind):
    X, y = blobs()
    model, mixed = sg.fit(X, y, kind), holed(X, 0.1)
    whole = ~np.isnan(mixed).any(axis=1)
    assert_close(model.predict_proba(mixed)[whole], model.predict_proba(X)[whole], 0)


@pytest.mark.parametrize("kind", ["lda", "qda"])
@pytest.mark.parametrize("lost", [[0], [5], [6], [0, 1], [2, 5, 6]])
def test_a_total_stands_in_for_a_missing_part(kind, lost):
    X, y = blobs()
    X = np.column_stack([X, X.sum(axis=1), np.full(len(X), 7.0)])
    new, seen = X.copy(), np.delete(X, lost, axis=1)
    new[:, lost] = np.nan
    assert_close(
        sg.fit(X, y, kind).predict_proba(new), sg.fit(seen, y, kind).predict_proba(seen), 1e-6
    )


def test_missing_features_beside_a_far_class():
    X, y = blobs()
    X[y == 2] += 1e6
    new = np.where(np.arange(5) == 1, np.nan, X)
    seen = np.delete(X, 1, axis=1)
    assert_close(sg.fit(X, y).predict_proba(new), sg.fit(seen, y).predict_proba(seen), 1e-9)


def test_an_incomplete_row_has_no_coordinates():
    X, y = blobs()
    new = holed(X, 0.1)
    assert (np.isnan(sg.fit(X, y).transform(new)).all(axis=1) == np.isnan(new).any(axis=1)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("value", "problem"), [(-np.inf, "is infinite"), (1e308, "overflows")])
def test_an_infinite_value_is_an_error_even_beside_a_missing_one(kind, value, problem):
    X, y = blobs()
    model, X[77, 1], X[77, 3] = sg.fit(X, y, kind), np.nan, value
    with pytest.raises(sg.InputError, match=f"'x3', row 77, .*{problem}"):
        model.predict_proba(X)
