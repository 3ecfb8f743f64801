import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit, softmax
from sklearn.covariance import oas
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import streamgda as sg
from tests import oracle
from tests.helpers import KINDS, assert_close, blobs, columns

each_kind = pytest.mark.parametrize("kind", KINDS)
OUTPUTS = ("predict_proba", "predict_log_proba", "log_density", "mahalanobis")


@pytest.mark.parametrize(("width", "classes"), [(1, 2), (3, 9), (8, 4), (13, 17), (70, 3)])
@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("lda", LinearDiscriminantAnalysis()),
        ("qda", QuadraticDiscriminantAnalysis()),
        ("nb", GaussianNB(var_smoothing=0)),
    ],
)
def test_corners_match_scikit_learn(kind, peer, width, classes):
    X, y = blobs(2001, width, classes)
    model = sg.fit(X, y, kind)
    assert_close(model.predict_proba(X), peer.fit(X, y).predict_proba(X))
    assert (model.predict(X) == peer.predict(X)).all()


@pytest.mark.parametrize("pooling", [0, 0.3, 1])
@pytest.mark.parametrize("shrinkage", [0, 0.4, 1])
@pytest.mark.parametrize(("target", "unbiased"), [("diagonal", False), ("identity", True)])
def test_the_family_matches_its_formulas(pooling, shrinkage, target, unbiased):
    X, y = blobs(601, 11)
    X, priors = X * np.arange(1, 12), [0.2, 0.5, 0.3]
    expected = oracle.Gaussians(X, y, pooling, shrinkage, target == "identity", priors, unbiased)
    settings = {
        "pooling": pooling,
        "shrinkage": shrinkage,
        "shrink_to": target,
        "unbiased": unbiased,
    }
    for scatter in (None, "class"):
        model = sg.fit(X, y, priors=priors, scatter=scatter, **settings)
        assert_close(model.covariances, expected.covariances)
        for output in OUTPUTS:
            assert_close(getattr(model, output)(X), getattr(expected, output)(X))


def test_identity_target_is_scikit_learns():
    X, y = blobs()
    peer = LinearDiscriminantAnalysis("lsqr", 0.3).fit(X, y)
    model = sg.fit(X, y, shrinkage=0.3, shrink_to="identity")
    assert_close(model.coef, peer.coef_)
    assert_close(model.intercept, peer.intercept_)


def test_automatic_shrinkage_is_oas_of_the_correlations():
    X, y = blobs(30, 12, 1)
    X[:, 1] += 2 * X[:, 0]
    # With one row less and no centring, scikit-learn's count equals our degrees of freedom.
    residuals = np.linalg.qr(X - X.mean(axis=0), mode="r")
    residuals = np.vstack([residuals, np.zeros((29 - len(residuals), 12))])
    expected = oas(residuals / np.sqrt(np.mean(residuals**2, axis=0)), assume_centered=True)[1]
    assert 0 < expected < 1
    assert sg.fit(X * np.arange(1, 13), y, shrinkage="auto").shrinkage == pytest.approx(expected)


@each_kind
def test_chunks_that_each_hold_one_class(kind):
    chunked = sg.Stats().update([[0.0], [0.0]], [0, 0]).update([[4.0], [6.0]], [1, 1])
    model = sg.Model(chunked, kind)
    assert model.predict([[5]]).tolist() == [1]
    assert_close(
        model.predict_log_proba([[5]]),
        sg.fit(*columns([0, 0], [4, 6]), kind).predict_log_proba([[5]]),
    )


@each_kind
def test_one_class_is_certain(kind):
    model = sg.fit([[1.0], [2.0]], ["only", "only"], kind)
    assert model.predict_proba([[50.0]]).tolist() == [[1.0]]
    assert model.mahalanobis([[2.5]]).item() == pytest.approx(4)
    assert "only" in model.summary()


def test_no_rows_are_refused():
    for attempt in (lambda: sg.Model(sg.Stats()), lambda: sg.fit(np.empty((0, 2)), [])):
        with pytest.raises(sg.InputError, match="no .*rows"):
            attempt()
    assert sg.fit(*blobs()).predict_proba(np.empty((0, 5))).shape == (0, 3)


@pytest.mark.parametrize("offset", [0, 1e9, 1e13])
def test_log_odds_survive_an_offset(offset):
    X, y = columns([0, 1], [4, 5])
    model = sg.fit(X + offset, y)
    near, far = model.predict_log_proba(np.array([[0], [100]]) + offset)
    assert model.covariances[0].item() == pytest.approx(0.25, 1e-14)
    assert near[0] - near[1] == pytest.approx(40, 1e-13)
    assert near[0] == pytest.approx(-np.exp(-40), rel=1e-12, abs=0)
    assert far[0] == pytest.approx(-1560, 1e-13)


@each_kind
def test_scores_use_the_unrounded_mean(kind):
    X, y = blobs()
    X = (X + 1e13) - 1e13
    assert_close(
        sg.fit(X + 1e13, y, kind).predict_proba(X + 1e13), sg.fit(X, y, kind).predict_proba(X)
    )


@each_kind
@pytest.mark.parametrize("unit", [1e-100, 1e-8, 1e10, 1e100])
def test_units_do_not_matter(kind, unit):
    X, y = blobs()
    scaled = X * [unit, 1, unit, 1 / unit, 1]
    assert_close(sg.fit(scaled, y, kind).predict_proba(scaled), sg.fit(X, y, kind).predict_proba(X))


def test_values_too_small_to_square_are_refused():
    X, y = blobs()
    with pytest.raises(sg.InputError, match="'x1' are so small"):
        sg.fit(X * [1, 1e-200, 1, 1, 1], y)


def test_a_narrow_column_decides_beside_a_wide_one():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    X = np.column_stack([y + random.normal(0, 0.05, 200), random.choice([-1e6, 1e6], 200)])
    assert (sg.fit(X, y, "nb").predict(X) == y).all()


@each_kind
@pytest.mark.parametrize("far", [1e6, 1e12])
def test_a_far_class_costs_the_others_nothing(kind, far):
    y = np.arange(400) % 4
    X = np.random.default_rng(0).standard_normal((400, 2))
    X += np.array([[3, -3], [-3, 3], [far, far], [far + 9, far]])[y]
    model = sg.fit(X, y, kind)
    assert (model.predict(X) == y).all()
    expected = oracle.Gaussians(X, y, *{"lda": (1, 0), "qda": (0, 0), "nb": (0, 1)}[kind])
    odds = [np.diff(m.predict_log_proba(X[y == 0])[:, :2]) for m in (model, expected)]
    assert_close(*odds, 1e-16 * far * 1e3)


def test_linear_forms_give_the_posteriors():
    X, y = blobs()
    model = sg.fit(X + 10, np.array(["a", "b", "c"])[y])
    proba = model.predict_proba(X + 10)
    assert_close(softmax((X + 10) @ model.coef.T + model.intercept, axis=1), proba)
    w, bias = model.boundary("c", "a")
    assert_close(expit((X + 10) @ w + bias), proba[:, 2] / (proba[:, 0] + proba[:, 2]))
    with pytest.raises(sg.InputError, match="shared"):
        _ = sg.fit(X, y, "qda").coef


@pytest.mark.parametrize(
    "priors", [[2, 1, 1], {2: 0.25, 0: 0.5, 1: 0.25}, pd.Series([0.25, 0.25, 0.5], [2, 1, 0])]
)
def test_priors_move_only_the_intercepts(priors):
    stats = sg.Stats().update(*blobs())
    plain, moved = sg.Model(stats, priors="uniform"), sg.Model(stats, priors=priors)
    assert moved.priors.tolist() == [0.5, 0.25, 0.25]
    assert_close(moved.covariances, plain.covariances, 0)
    assert_close(moved.coef, plain.coef, 0)
    assert_close(moved.intercept - plain.intercept, np.log([1.5, 0.75, 0.75]))


@each_kind
def test_a_prior_of_zero_is_never_predicted(kind):
    X, y = blobs()
    model = sg.fit(X, y, kind, priors=[0, 1, 1])
    assert not model.predict_proba(X)[:, 0].any()
    assert_close(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"priors": [1, -1, 1]}, "negative.*class '1'"),
        ({"priors": [0.5, 0.5]}, "wrong length: there are 3"),
        ({"priors": {0: 1, 1: 1, 9: 1}}, "unknown class 9"),
        ({"priors": {0: 1, 1: 1}}, "lacks the classes '2'"),
        ({"priors": [0, 0, 0]}, "all 0"),
        ({"priors": "equal"}, "'uniform'"),
        ({"kind": "svm"}, "'lda', 'qda', 'nb'"),
        ({"pooling": 2}, "pooling must be"),
        ({"shrinkage": "much"}, 'or "auto"'),
        ({"n_components": 3}, "only 2"),
        ({"kind": "qda", "n_components": 1}, "shared"),
        ({"costs": np.ones((2, 2))}, r"\(3, 3\)"),
    ],
)
def test_bad_settings_say_what_is_wrong(settings, message):
    with pytest.raises(sg.InputError, match=message):
        sg.Model(sg.Stats().update(*blobs()), **settings)


def test_unbiased_needs_degrees_of_freedom():
    with pytest.raises(sg.InputError, match="no degrees of freedom"):
        sg.Model(sg.Stats().update(*blobs()).decay(1e-3), unbiased=True)


def test_costs_choose_the_cheapest_prediction():
    X, y = blobs()
    costs = np.array([[0, 1, 1], [1, 0, 1], [20, 1, 0]])
    expected = (sg.fit(X, y).predict_proba(X) @ costs).argmin(axis=1)
    assert (expected != sg.fit(X, y).predict(X)).any()
    for given in (costs, {2: {0: 20}}):
        assert (sg.fit(X, y, costs=given).predict(X) == expected).all()


@pytest.mark.parametrize("shrinkage", [0, 1])
def test_n_components_classifies_by_distance_in_those_coordinates(shrinkage):
    X, y = blobs(900, 7, 5)
    model = sg.fit(X[50:], y[50:], n_components=2, shrinkage=shrinkage)
    gaps = model.transform(X)[:, None] - model.transform(model.stats.means)
    assert gaps.shape == (900, 5, 2)
    assert_close(
        model.predict_proba(X), softmax(np.log(model.priors) - (gaps**2).sum(2) / 2, axis=1)
    )


def test_fishers_coordinates_have_a_fixed_sign_and_their_statistics():
    X, y = blobs(classes=4)
    model, peer = sg.fit(X, y), LinearDiscriminantAnalysis().fit(X, y)
    Z, facts = model.transform(X), model.describe()["fisher"]
    assert_close(np.abs(Z), np.abs(peer.transform(X)))
    assert_close(sg.fit(-3 * X[:, ::-1], y).transform(-3 * X[:, ::-1]), Z)
    assert_close(facts["variance_share"], peer.explained_variance_ratio_)
    assert_close(facts["wilks_lambda"][0], oracle.wilks_lambda(X, y))
    fitted = model.transform(model.means)[y]
    assert_close(
        facts["canonical_correlation"], [np.corrcoef(Z[:, i], fitted[:, i])[0, 1] for i in range(3)]
    )


@each_kind
def test_samples_follow_the_model(kind):
    model = sg.fit(*blobs(), kind, priors=[0.6, 0.3, 0.1])
    X, y = model.sample(300_000, seed=1)
    again = sg.Stats().update(X, y)
    assert_close(again.counts / len(y), model.priors, 0.005)
    assert_close(again.means, model.means, 0.03)
    assert_close(again.class_covariances(), model.covariances, 0.05)
    assert_close(model.sample(5, seed=2)[0], model.sample(5, seed=2)[0], 0)


@pytest.mark.parametrize("rows", [7, 100_000])
def test_out_is_filled_and_returned(rows):
    X, y = blobs(rows)
    model = sg.fit(*blobs())
    for out in (
        np.empty((rows, 3)),
        np.empty((rows, 3), "f4"),
        np.empty((rows, 6), order="F")[:, ::2],
    ):
        assert model.predict_proba(X, out=out) is out
        assert_close(out, model.predict_proba(X), 1e-7)
    assert (model.predict(X, out=np.empty_like(y)) == model.predict_proba(X).argmax(axis=1)).all()
    with pytest.raises(sg.InputError, match="shape"):
        model.predict_proba(X, out=np.empty((rows, 2)))


def test_a_model_never_changes():
    X, y = blobs()
    stats = sg.Stats().update(X, y)
    model, expected = sg.Model(stats, "qda"), sg.fit(X, y, "qda")
    stats.update(X + 5, y)
    model.stats.update(X + 5, y)
    assert_close(model.covariances, expected.covariances, 0)
    assert model.stats.rows == len(X)
    with pytest.raises(AttributeError, match="can't change"):
        model.priors = [1, 0, 0]
    with pytest.raises(ValueError, match="read-only"):
        model.priors[0] = 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@each_kind
def test_one_model_serves_threads_pickles_and_forks(kind):
    X, y = blobs(100_000)
    X[::7, 2] = np.nan
    model, expected = (sg.fit(X, y, kind, missing="drop") for _ in range(2))
    expected = expected.predict_proba(X)
    with ThreadPoolExecutor(8) as pool:
        for proba in pool.map(model.predict_proba, [X] * 8):
            assert_close(proba, expected, 0)
    pickled = pickle.dumps(model)
    child = multiprocessing.get_context("fork").Process(
        target=lambda model: assert_close(model.predict_proba(X), expected, 0), args=[model]
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    del model
    assert_close(pickle.loads(pickled).predict_proba(X), expected, 0)


def test_labelled_costs_and_huge_priors():
    costs = pd.DataFrame([[0, 1, 100], [1, 0, 1], [1, 1, 0]], [2, 1, 0], [2, 1, 0])
    model = sg.fit(*blobs(), costs=costs, priors=[1e308] * 3)
    assert model.costs[2, 0] == 100
    assert_close(model.priors, 1 / 3, 1e-16)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda model, X: sg.Model(model), "stats must be a Stats"),
        (lambda model, X: sg.select_features(model.stats, 1.5), "whole number"),
        (lambda model, X: sg.score_batches("model.gda", X), "Model.load"),
        (lambda model, X: sg.evaluate(model.stats, X, X[:, 0]), "must be a Model"),
        (lambda model, X: sg.tune(X, X[:, 0], kind="qda"), "belongs in the grid"),
        (lambda model, X: sg.tune(X, X[:, 0], state="s"), "tune has no option 'state'"),
        (lambda model, X: sg.fit(X, X[:, 0], folds=3), "fit has no option 'folds'"),
        (lambda model, X: sg.fit(object(), "label"), "type object can't be read"),
        (lambda model, X: model.sample(-1), "whole number"),
        (lambda model, X: model.predict_proba(X, out=X), "overlaps"),
    ],
)
def test_slips_are_explained(slip, message):
    X, y = blobs(width=3)
    with pytest.raises(sg.InputError, match=message):
        slip(sg.fit(X, y), X)


def test_a_model_is_named_for_what_it_is():
    stats = sg.Stats().update(*blobs())
    assert repr(sg.Model(stats, pooling=0)) == "<Model: QDA, 3 classes, 5 features, 600 rows>"
    assert sg.Model(stats, pooling=0.25).summary().startswith("QDA with pooling 0.25")


@pytest.mark.parametrize(
    "frame",
    [
        lambda X: pd.DataFrame(X, columns=["x0", "x1", "x2"], copy=False),
        lambda X: pa.table({f"x{j}": X.ravel()[600 * j : 600 * (j + 1)] for j in range(3)}),
    ],
)
def test_out_may_not_share_memory_with_a_frame(frame):
    X, y = blobs(width=3)
    with pytest.raises(sg.InputError, match="overlaps"):
        sg.fit(X, y).predict_proba(frame(X), out=X)


def test_a_few_costs_among_many_classes_take_little_memory(tmp_path):
    X, y = blobs(30_000, 3, 10_000)
    stats, changes = sg.scan(X, y.astype(str)), {str(k): {"7": -9.0} for k in range(3000)}
    tracemalloc.start()
    sg.Model(stats, costs=changes).save(tmp_path / "a.gda")
    model = sg.Model.load(tmp_path / "a.gda")
    predicted = model.predict(X[:100])
    next(sg.leave_one_out(model, X[:50], y[:50].astype(str), threads=1))
    assert tracemalloc.get_traced_memory()[1] < 150e6  # A whole matrix is 800 MB.
    tracemalloc.stop()
    assert set(predicted) == {"7"}


def test_sparse_costs_decide_as_their_matrix_does(tmp_path):
    X, y = blobs(3000, 8, 300)
    random = np.random.default_rng(0)
    changes = {k: dict(enumerate(random.uniform(0, 3, k % 5))) for k in range(300)}
    model = sg.fit(X, y, costs=changes)
    expected = (model.predict_proba(X) @ model.costs).argmin(axis=1)
    assert (expected != model.predict_proba(X).argmax(axis=1)).any()
    assert (model.predict(X) == expected).all()
    tuned = (sg.tune(X, y, grid={"costs": [costs]}).table for costs in (changes, model.costs))
    assert_close(*(table["accuracy"] for table in tuned))
