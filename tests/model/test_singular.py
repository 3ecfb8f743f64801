import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

import streamgda as sg
from tests import oracle
from tests.helpers import KINDS, assert_close, blobs, columns

EXTRAS = {
    "copy": lambda X: X[:, 0],
    "total": lambda X: X.sum(axis=1),
    "constant": lambda X: np.full(len(X), 0.1),
    "last of a one-hot group": lambda X: 1 - X[:, -2] - X[:, -1],
}


def with_extra(name):
    X, y = blobs(3000)
    X = np.column_stack([X, np.eye(3)[np.random.default_rng(1).integers(0, 3, len(X)), :2]])
    return X, np.column_stack([X, EXTRAS[name](X)]), y


@pytest.mark.parametrize("kind", ["lda", "qda"])
@pytest.mark.parametrize("name", EXTRAS)
def test_a_redundant_column_changes_nothing(kind, name):
    X, wider, y = with_extra(name)
    plain, model = sg.fit(X, y, kind), sg.fit(wider, y, kind)
    assert_close(model.predict_proba(wider), plain.predict_proba(X))
    assert_close(model.mahalanobis(wider), plain.mahalanobis(X), 1e-8)
    assert "ignored" in model.summary()
    assert "'x7'" in model.summary()


@pytest.mark.parametrize(("kind", "name"), [("lda", "total"), ("qda", "total"), ("nb", "constant")])
def test_leaving_the_subspace_costs_every_class_the_same(kind, name):
    _, X, y = with_extra(name)
    model, strays = sg.fit(X, y, kind), X[:20] + np.eye(8)[7] * 0.01
    charge = model.mahalanobis(strays) - model.mahalanobis(X[:20])
    assert charge.min() > 500
    assert np.ptp(charge, axis=1).max() < 0.2
    assert (model.log_density(strays) < model.log_density(X).min()).all()


@pytest.mark.parametrize("kind", ["qda", "nb"])
def test_a_class_without_spread_takes_the_pooled_variance(kind):
    model = sg.fit(*columns([2, 2], [4, 6]), kind)
    assert model.predict_proba([[2]])[0, 0] > 0.95
    assert_close(model.covariances.ravel(), [0.5, 1])
    assert "pooled variance" in model.summary()


@pytest.mark.parametrize("kind", KINDS)
def test_points_without_any_spread_are_told_apart(kind):
    with pytest.warns(sg.SeparationWarning, match="'x0'"):
        model = sg.fit(*columns([2, 2], [7, 7]), kind)
    assert model.predict([[2], [7], [4.4], [4.6]]).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_a_leak_is_named_and_the_rest_still_count(kind):
    X, y = blobs()
    leaky = np.column_stack([X, X[:, 1] + (y == 2)])
    with pytest.warns(sg.SeparationWarning, match="by 'x1', 'x5', with"):
        model = sg.fit(leaky, y, kind)
    assert ((model.predict(leaky) == 2) == (y == 2)).all()
    odds = [
        np.diff(m.predict_log_proba(Z[y < 2])[:, :2])
        for m, Z in ((model, leaky), (sg.fit(X, y, kind), X))
    ]
    assert_close(*odds, 1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 3])
def test_a_tiny_class_is_recognised(kind, count):
    X, y = blobs()
    few = 10 + np.random.default_rng(0).standard_normal((count, 5))
    model = sg.fit(np.vstack([X, few]), [*y, *[3] * count], kind)
    assert (model.predict(few) == 3).all()
    assert (model.predict(X) != 3).all()


def test_a_tight_class_of_full_rank_keeps_its_own_covariance():
    X, y = blobs()
    X[y == 0, 0] *= 1e-7
    found, expected = sg.fit(X, y, "qda").covariances[0], oracle.Gaussians(X, y, 0).covariances[0]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::streamgda.SeparationWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [8, 300])
def test_the_rules_ignore_units_and_positions(kind, rows):
    X, y = blobs(rows, 6)
    X[y == 0, 1] = 0.5
    X = np.column_stack([X, X[:, 2] + X[:, 3], np.full(rows, 3.0)])
    new, units = np.random.default_rng(1).standard_normal((50, 8)), 10.0 ** np.arange(-4, 4)
    moved = sg.fit((X * units)[:, ::-1], y, kind).predict_proba((new * units)[:, ::-1])
    assert_close(moved, sg.fit(X, y, kind).predict_proba(new), 1e-8)


def few_digits(seed):
    X, y = load_digits(return_X_y=True)
    random = np.random.default_rng(seed)
    train = np.concatenate([random.choice(np.flatnonzero(y == k), 6, False) for k in range(10)])
    return X[train], y[train], np.delete(X, train, axis=0), np.delete(y, train)


def mean_accuracy(fit):
    return np.mean(
        [np.mean(fit(X, y).predict(T) == t) for X, y, T, t in map(few_digits, range(10))]
    )


def test_six_digits_a_class_are_shrunk_by_default():
    assert mean_accuracy(sg.fit) > 0.8
    assert "shrinkage is automatic" in sg.fit(*few_digits(0)[:2]).summary()


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("lda", LinearDiscriminantAnalysis("lsqr", "auto")),
        ("qda", QuadraticDiscriminantAnalysis(solver="eigen", shrinkage="auto")),
    ],
)
def test_automatic_shrinkage_keeps_up_with_ledoit_wolf(kind, peer):
    ours = mean_accuracy(lambda X, y: sg.fit(X, y, kind, shrinkage="auto"))
    assert ours > mean_accuracy(peer.fit) - 0.02


def test_small_weights_are_not_mistaken_for_few_rows():
    _, X, y = with_extra("total")
    model = sg.fit(X, y, weights=np.full(len(y), 1 / len(y)))
    assert_close(model.predict_proba(X), sg.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("weight", [1e-3, 1.2, 3])
def test_weights_do_not_hide_that_rows_are_few(weight):
    assert mean_accuracy(lambda X, y: sg.fit(X, y, weights=np.full(len(y), weight))) > 0.8


def test_automatic_shrinkage_counts_what_the_weights_are_worth():
    X, y = blobs()
    stats, copies = sg.Stats().update(X, y), sg.Stats().update(np.tile(X, (3, 1)), np.tile(y, 3))

    def amount(stats):
        return sg.Model(stats, shrinkage="auto").shrinkage

    assert_close([amount(stats.decay(factor)) for factor in (0.5, 0.007, 1e-9)], amount(stats))
    assert_close(amount(sg.Stats().update(X, y, np.full(600, 3))), amount(copies))
    assert amount(copies) < amount(stats) < amount(stats.decay(1e-6).update(X[:50], y[:50]))
