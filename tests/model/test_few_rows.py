import numpy as np
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests import oracle
from tests.helpers import KINDS, assert_close, blobs


def correlated(sizes, width, seed=0):
    """Train and test rows of classes that share a covariance, and that LDA tells apart."""
    random = np.random.default_rng(seed)
    mixing = np.linalg.cholesky(0.5 * np.eye(width) + 0.5).T
    means = random.standard_normal((len(sizes), width)) * 4 / np.sqrt(width)
    for y in (np.repeat(range(len(sizes)), counts) for counts in (sizes, 300)):
        yield (random.standard_normal((len(y), width)) + means[y]) @ mixing, y


@pytest.mark.parametrize(("rows", "fade"), [(12, 1), (42, 1), (62, 0.5), (81, 0.025), (82, 0)])
def test_lda_fades_in_the_automatic_shrinkage(rows, fade):
    (X, y), _ = correlated([rows - 6, 6], 20)
    model = sg.fit(X, y)
    assert model.shrinkage == pytest.approx(fade * sg.fit(X, y, shrinkage="auto").shrinkage)
    assert_close(model.covariances, oracle.Gaussians(X, y, 1, model.shrinkage).covariances)
    assert ("shrinkage=0 gives the plain" in model.summary()) == (fade > 0)


def test_qda_pools_each_class_by_its_own_rows():
    (X, y), _ = correlated([10, 31, 35], 10)
    model, pooled = sg.fit(X, y, "qda"), oracle.Gaussians(X, y, 1).covariances[0]
    assert_close(model.pooling, [10 / 20, 0.5 * 10 / 41, 0.3 * 10 / 45])
    for k, share in enumerate(model.pooling):
        own = np.cov(X[y == k].T, ddof=0)
        assert_close(model.covariances[k], (1 - share) * own + share * pooled)
    assert "'0', '1', '2' are pooled by 0.0667 to 0.5" in model.summary()


def test_qda_pools_towards_what_lda_would_use():
    (X, y), _ = correlated([10, 10], 20)
    own = np.cov(X[y == 0].T, ddof=0)
    expected = own / 3 + 2 / 3 * sg.fit(X, y).covariances[0]
    assert_close(sg.fit(X, y, "qda").covariances[0], expected)


@pytest.mark.parametrize(("kind", "pooling"), [("lda", 1), ("qda", 0)])
@pytest.mark.parametrize(
    ("sizes", "width", "options"),
    [([81, 81], 20, {}), ([10, 10], 8, {}), ([25, 25], 20, {"shrinkage": 0})],
)
def test_otherwise_the_model_is_the_textbooks(kind, pooling, sizes, width, options):
    (X, y), _ = correlated(sizes, width)
    expected = oracle.Gaussians(X, y, pooling).covariances
    assert_close(sg.fit(X, y, kind, **options).covariances, expected)


def test_noise_gives_no_confidence():
    random = np.random.default_rng(0)
    model = sg.fit(random.standard_normal((30, 27)), np.arange(30) % 2)
    assert model.predict_proba(random.standard_normal((1000, 27))).max(axis=1).mean() < 0.95


@pytest.mark.parametrize("shrinkage", [None, "auto"])
@pytest.mark.parametrize("smallest", [40, 140, 400])
@pytest.mark.parametrize("rivals", [400, 700, 3000])
def test_qda_still_predicts_a_small_class(rivals, smallest, shrinkage):
    (X, y), (new, truth) = correlated([rivals, rivals, smallest], 150)
    predicted = sg.fit(X, y, "qda", shrinkage=shrinkage).predict(new)
    assert min(np.mean(predicted[truth == k] == k) for k in range(3)) >= 0.6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("classes", [50, 993])
def test_one_row_a_class_is_fitted_and_explained(kind, classes):
    random = np.random.default_rng(0)
    X = random.standard_normal((classes, 32)) * np.geomspace(1, 1000, 32)
    with pytest.warns(UserWarning, match="Every class has one row") as caught:
        model = sg.fit(X, np.arange(classes), kind)
    assert "leak" not in f"{caught[0].message} {model.summary()}"
    assert (model.predict(X * random.normal(1, 0.3, X.shape)) == np.arange(classes)).all()
    assert model.predict_proba(random.permuted(X, axis=0)).max(axis=1).mean() < 0.95


def test_one_repeated_row_makes_no_leak():
    X = np.random.default_rng(0).integers(0, 3, (51, 40))
    assert (sg.fit(X, np.arange(51) % 50).predict(X[1:50]) == np.arange(1, 50)).all()


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_a_saved_model_keeps_its_amounts_but_a_new_one_chooses_again(tmp_path, kind):
    X, y = blobs(40, 20)
    (model := sg.fit(X, y, kind)).save(tmp_path / "a.gda")
    loaded = sg.Model.load(tmp_path / "a.gda")
    assert_close(loaded.predict_proba(X), model.predict_proba(X), 0)
    assert loaded.summary() == model.summary()
    assert sg.Model(loaded.stats.update(*blobs(600, 20)), kind).describe()["notes"] == []


@pytest.mark.external
def test_embeddings_are_safe_at_every_size(outside):
    table = pq.read_table(outside / "sections.parquet")
    X, y = np.stack(table["embedding"].to_numpy()), table["section"].to_numpy()
    is_test = table["split"].to_numpy() == "test"
    train = np.random.default_rng(0).permutation(np.flatnonzero(~is_test))

    def accuracy(rows, *kind, **options):
        model = sg.fit(X[train[:rows]], y[train[:rows]], *kind, **options)
        return np.mean(model.predict(X[is_test]) == y[is_test])

    for rows in (420, 440, 1000, 1600):
        assert accuracy(rows) > accuracy(rows, shrinkage="auto") - 0.03
    assert accuracy(len(train), "qda") >= 0.58
