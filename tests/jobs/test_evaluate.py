import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier

import streamgda as sg
from tests.helpers import assert_close, blobs, table_of


@pytest.mark.parametrize("classes", [2, 4, 15])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_are_scikit_learns(classes, weighted):
    X, y = blobs(120_000, 6, classes)
    model, w = sg.fit(X[:900], y[:900], "qda"), np.linspace(0, 2, len(y)) if weighted else None
    X[:5] *= 100  # Confident errors, whose loss is clipped.
    result, proba, predicted = (
        sg.evaluate(model, X, y, weights=w),
        model.predict_proba(X),
        model.predict(X),
    )
    precision, recall, _, _ = metrics.precision_recall_fscore_support(y, predicted, sample_weight=w)
    constant = DummyClassifier().fit(X, y, w).predict_proba(X)
    for found, expected in (
        (result.accuracy, metrics.accuracy_score(y, predicted, sample_weight=w)),
        (result.balanced_accuracy, metrics.balanced_accuracy_score(y, predicted, sample_weight=w)),
        (result.log_loss, metrics.log_loss(y, proba, sample_weight=w)),
        (result.confusion, metrics.confusion_matrix(y, predicted, sample_weight=w)),
        (result.baseline, np.bincount(y, w).max() / np.bincount(y, w).sum()),
        (result.baseline_log_loss, metrics.log_loss(y, constant, sample_weight=w)),
        (result.precision, precision),
        (result.recall, recall),
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-11)
    assert result.describe()["baseline_log_loss"] == result.baseline_log_loss
    if not weighted:
        event = (y, proba[:, 1]) if classes == 2 else (predicted == y, proba.max(axis=1))
        assert_close(
            [result.calibration[c] for c in ("observed", "predicted")],
            calibration_curve(*event, n_bins=10),
        )
    assert "majority-class baseline" in repr(result)
    assert json.loads(json.dumps(result.describe()))["accuracy"] == result.accuracy


@pytest.mark.parametrize("gap", [0.01, 2.3, 6, 300])
@pytest.mark.parametrize("positive", [None, 0])
def test_ranking_metrics_hold_with_rare_positives(gap, positive):
    random = np.random.default_rng(0)
    y = (random.random(400_000) < 0.001).astype(int)
    X = random.standard_normal((len(y), 1)) + gap * y[:, None]
    model = sg.fit(X, y)
    result, truth = sg.evaluate(model, X, y, positive=positive), y == (positive is None)
    odds = np.diff(model.predict_log_proba(X)).ravel() * (1 if positive is None else -1)
    assert_close(result.roc_auc, metrics.roc_auc_score(truth, odds), 1e-3)
    assert_close(result.average_precision, metrics.average_precision_score(truth, odds), 1e-3)
    proba = model.predict_proba(X)[:, int(positive is None)]
    for line in result.thresholds.to_pylist():
        flagged = proba >= line["threshold"]
        assert (line["flagged"], line["recall"]) == (flagged.sum(), flagged[truth].mean())
        assert line["precision"] == (truth[flagged].mean() if flagged.any() else 0)


def test_unseen_labels_are_errors_and_are_named(rows):
    X, y = rows
    model, labels = sg.fit(X[y != "bee"], y[y != "bee"]), [None, *y[1:].tolist()]
    result, predicted = sg.evaluate(model, table_of(X, labels), "label"), model.predict(X[1:])
    assert (result.unseen, result.rows, result.unlabelled_rows) == (["bee"], 599, 1)
    assert (result.confusion == metrics.confusion_matrix(y[1:], predicted)).all()
    assert_close(
        result.log_loss,
        metrics.log_loss(y[1:], np.insert(model.predict_proba(X[1:]), 1, 0, axis=1)),
    )
    assert "never saw, counted as errors: 'bee'" in repr(result)


def test_a_label_of_another_type_is_refused(rows):
    with pytest.raises(sg.InputError, match="int64 values here, but string"):
        sg.evaluate(sg.fit(*rows), rows[0], np.zeros(600, int))


@pytest.mark.parametrize("drift", [100, 1e6])
def test_ranking_metrics_hold_when_all_scores_lie_far_off(drift):
    X, y = blobs(200_000, 1, 2)
    model = sg.fit(X, y)
    result, odds = sg.evaluate(model, X + drift, y), np.diff(model.predict_log_proba(X)).ravel()
    assert_close(result.roc_auc, metrics.roc_auc_score(y, odds), 1e-4)
    assert_close(result.average_precision, metrics.average_precision_score(y, odds), 1e-4)


def test_a_count_of_one_is_printed_whole():
    model = sg.fit([[0.0], [1], [5], [6]], [0, 0, 1, 1])
    printed = repr(sg.evaluate(model, [[0.0], [6]], [0, 1], weights=[1, 1])).split("\n\n")
    assert printed[1].splitlines()[1].split() == ["0", "1", "1.0000", "1.0000"]
    assert printed[2].splitlines()[1].split() == ["0", "1", "0"]
    assert printed[3].splitlines()[2].split()[2] == printed[4].splitlines()[1].split()[1] == "1"


def test_the_label_is_the_models_unless_it_has_none(file, rows):
    model = sg.fit(file, "label")
    assert sg.evaluate(model, file).accuracy == np.mean(model.predict(rows[0]) == rows[1])
    with pytest.raises(sg.InputError, match="model doesn't record"):
        sg.evaluate(sg.fit(*rows), file)


@pytest.mark.parametrize(
    ("fitted", "positive"),
    [
        ([True, True, False], True),
        ([1, 1, 2], 1),
        ([1.0, 1.0, -1.0], 1.0),
        (["true", "true", "false"], "true"),
        (["ham", "ham", "fraud"], "fraud"),
        (["spam", "ham", "ham"], "spam"),
        (["b", "a"], "b"),
    ],
)
def test_the_default_positive_class(fitted, positive):
    X = np.arange(2.0 * len(fitted))[:, None]
    model = sg.fit(X, fitted * 2)
    result = sg.evaluate(model, X, [positive] * len(X))  # These rows' shares play no part.
    assert result.positive == positive
    assert "(class-share baseline 0.0000)" in repr(result)


def test_top_k_accuracy_and_the_expected_calibration_error():
    X, y = blobs(3000, 5, 12)
    model, weights = sg.fit(X[:300], y[:300], "qda"), np.linspace(0, 2, 3000)
    result, proba = sg.evaluate(model, X, y, weights=weights), model.predict_proba(X)
    for k in range(1, 11):
        expected = metrics.top_k_accuracy_score(y, proba, k=k, sample_weight=weights)
        assert_close(result.top_k_accuracy[k], expected)
    confidence, is_right = proba.max(axis=1), proba.argmax(axis=1) == y
    gaps = np.bincount((confidence * 10).astype(int), weights * (confidence - is_right))
    assert_close(result.expected_calibration_error, np.abs(gaps).sum() / weights.sum())

    blank = sg.evaluate(sg.fit(X, y), np.full_like(X, np.nan), y)  # All the classes tie.
    assert_close([blank.top_k_accuracy[1], blank.top_k_accuracy[3]], [blank.accuracy, 0.25])
