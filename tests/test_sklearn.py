import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamgda as sg
from streamgda.sklearn import StreamingFDA, StreamingLDA, StreamingNB, StreamingQDA
from tests.helpers import assert_close, blobs

ESTIMATORS = [StreamingLDA, StreamingQDA, StreamingNB]
each_estimator = pytest.mark.parametrize("make", ESTIMATORS)


@pytest.mark.filterwarnings("ignore::streamgda.SeparationWarning")
@parametrize_with_checks([*(make() for make in ESTIMATORS), StreamingLDA(missing="drop")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


WEIGHTS_ARE_NOT_COPIES = {
    "check_sample_weight_equivalence_on_dense_data": "The basis is learnt from rows, not weights."
}


@pytest.mark.filterwarnings("ignore::streamgda.SeparationWarning")
@parametrize_with_checks(
    [StreamingFDA(landmarks=20)], expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_COPIES
)
def test_scikit_learns_checks_of_fda(estimator, check):
    check(estimator)


def test_fda_takes_a_frame_as_it_is_and_goes_on_in_chunks(rows):
    X, y = rows
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(
        id=np.arange(600),
        side=np.where(X[:, 2] > 0, "up", "down"),
        time=pd.Timestamp("2026-01-01") + pd.to_timedelta(X[:, 3], "h"),
    )
    estimator = StreamingFDA(seed=3).partial_fit(frame[:400], y[:400])
    stats = sg.fit(frame[:400], y[:400], "fda", seed=3).stats.update(frame[400:], y[400:])
    estimator.partial_fit(frame[400:], y[400:])
    assert_close(estimator.predict_proba(frame), sg.Model(stats, "fda").predict_proba(frame))
    assert list(estimator.stats_.ledger.left_out) == ["id"]
    assert estimator.feature_names_in_.tolist() == list(frame)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "peer", "attributes"),
    [
        (StreamingLDA(), LDA(store_covariance=True), "coef_ intercept_ covariance_ means_ priors_"),
        (StreamingLDA(shrinkage=0.3), LDA("lsqr", 0.3), "covariance_"),
        (StreamingLDA(n_components=1), LDA(n_components=1), "xbar_ explained_variance_ratio_"),
        (StreamingQDA(), QDA(store_covariance=True), "covariance_ means_ priors_ scalings_"),
        (StreamingQDA(shrinkage=0.3), QDA(solver="eigen", shrinkage=0.3), "means_"),
        (StreamingLDA("lsqr", 0.3, tol=1), LDA("lsqr", 0.3), "covariance_"),
        (StreamingQDA(reg_param=0.2), QDA(reg_param=0.2, store_covariance=True), "covariance_"),
        (StreamingNB(var_smoothing=0.01), GaussianNB(var_smoothing=0.01), "var_ epsilon_"),
        (StreamingNB(), GaussianNB(var_smoothing=0), "theta_ var_ class_prior_ class_count_"),
    ],
)
def test_names_and_meanings_are_scikit_learns(ours, peer, attributes, classes):
    X, y = blobs(601, classes=classes)
    X *= np.arange(1, 6)
    assert_close(ours.fit(X, y).predict_proba(X), peer.fit(X, y).predict_proba(X))
    for name in attributes.split():
        assert np.shape(getattr(ours, name)) == np.shape(getattr(peer, name))
        assert_close(getattr(ours, name), getattr(peer, name))
    if classes == 2 and hasattr(peer, "decision_function"):
        assert_close(ours.decision_function(X), peer.decision_function(X))
    if getattr(peer, "n_components", None):
        assert_close(np.abs(ours.transform(X)), np.abs(peer.transform(X)))


@each_estimator
def test_partial_fit_equals_fit(make, rows):
    X, y = rows
    frame, weights, chunked = pd.DataFrame(X, columns=list("abcde")), np.linspace(0, 2, 600), make()
    for part in np.array_split(np.argsort(y), 7):
        chunked.partial_fit(frame.iloc[part], y[part], sample_weight=weights[part])
    assert_close(chunked.predict_proba(frame), make().fit(X, y, weights).predict_proba(X))
    assert chunked.predict(frame).dtype == chunked.classes_.dtype == y.dtype
    assert chunked.feature_names_in_.tolist() == list("abcde")


@each_estimator
def test_declared_classes_have_columns_before_they_have_rows(make):
    X, y = blobs()
    estimator = make(priors=[0.2, 0.6, 0.2]).partial_fit(X[y != 1], y[y != 1], classes=[2, 1, 0])
    expected = make().fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_close(estimator.predict_proba(X), np.insert(expected, 1, 0, axis=1))
    with pytest.raises(ValueError, match="y has 5, which classes lacks"):
        estimator.partial_fit(X[:1], [5])


def test_partial_fit_solves_nothing():
    estimator = StreamingLDA().partial_fit([[1.0], [1.0], [2.0]], [0, 0, 1])
    with pytest.warns(
        sg.SeparationWarning
    ):  # Solving warns, and a warning above would be an error.
        estimator.predict([[1.0]])


def test_missing_values_are_by_choice():
    X, y = blobs()
    X[0, 0] = np.nan
    expected = sg.fit(X[1:], y[1:]).predict_proba(X)
    assert_close(StreamingLDA(missing="drop").fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (StreamingLDA(), LDA()),
        (StreamingQDA(), QDA()),
        (StreamingNB(), GaussianNB(var_smoothing=0)),
    ],
)
def test_they_work_inside_scikit_learn(ours, peer, rows):
    def search(reducer, classifier):
        steps = [("scale", StandardScaler()), ("reduce", reducer), ("classify", classifier)]
        grid = {"reduce__n_components": [1, 2]}
        searcher = GridSearchCV(Pipeline(steps), grid, scoring="neg_log_loss", n_jobs=2, cv=3)
        return searcher.fit(*rows).cv_results_["mean_test_score"]

    assert_close(search(StreamingLDA(), ours), search(LDA(), peer))
    X, y = blobs(classes=2)
    calibrated = (CalibratedClassifierCV(e, cv=3).fit(X, y).predict_proba(X) for e in (ours, peer))
    assert_close(*calibrated, 1e-6)


@pytest.mark.parametrize("priors", [{2: 7, 1: 2, 0: 1}, pd.Series({2: 0.7, 1: 0.2, 0: 0.1})])
def test_keyed_priors_follow_declared_classes(priors):
    X, y = blobs()
    estimator = StreamingLDA(priors=priors).partial_fit(X[y < 2], y[y < 2], classes=[0, 1, 2])
    assert_close(estimator.priors_, [1 / 3, 2 / 3, 0])
    assert_close(estimator.partial_fit(X, y).priors_, [0.1, 0.2, 0.7])


def test_masked_labels_and_late_classes():
    X, y = blobs()
    estimator = StreamingNB().fit(X, np.ma.array(y * 1.0, mask=y == 2))
    peer = GaussianNB(var_smoothing=0).fit(X[y < 2], y[y < 2])
    assert_close(estimator.predict_joint_log_proba(X), peer.predict_joint_log_proba(X))
    with pytest.raises(ValueError, match="learnt already"):
        estimator.partial_fit(X[y == 0], y[y == 0], classes=[0])


@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_feature_elimination_ignores_offsets(shrinkage):
    X, y = blobs(900, 2)
    X = np.column_stack([X, np.random.default_rng(0).normal(37, 1, (900, 3))])
    estimator = StreamingLDA(shrinkage=shrinkage)
    ours, peer = (RFE(e, n_features_to_select=2).fit(X, y) for e in (estimator, LDA()))
    assert ours.support_.tolist() == peer.support_.tolist() == [True, True, False, False, False]


def test_a_ridge_is_scikit_learns_on_few_rows_too_and_is_saved(tmp_path):
    X, y = blobs(90, 20)
    ours = StreamingQDA(reg_param=0.3).fit(X, y)
    ours.model_.save(tmp_path / "m.gda")
    expected = QDA(reg_param=0.3).fit(X, y).predict_proba(X)
    assert_close(sg.Model.load(tmp_path / "m.gda").predict_proba(X), expected)
