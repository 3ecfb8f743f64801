import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

import streamgda as sg
from tests.helpers import KINDS, assert_close, assert_same_stats, blobs, proba_of, table_of, write


def echoes(rows, seed=0):
    """One weak signal twelve times over, of which naive Bayes is far too sure."""
    random = np.random.default_rng(seed)
    y = random.choice(3, rows, p=[0.6, 0.3, 0.1])
    signal = random.standard_normal(rows) + 0.7 * y
    return signal[:, None] + 0.05 * random.standard_normal((rows, 12)), y


def loss(model, rows):
    return sg.evaluate(model, *rows).log_loss


@pytest.fixture(scope="module")
def calibrated():
    return sg.fit(*echoes(4000), "nb", calibrate=True)


def test_it_cures_overconfidence_and_evaluate_says_when_to(calibrated):
    plain, new = sg.fit(*echoes(4000), "nb"), echoes(20_000, seed=1)
    result = sg.evaluate(plain, *new)
    assert result.loses_to_a_constant
    assert "calibrate=True" in repr(result)

    right = loss(sg.fit(*echoes(4000)), new)  # LDA is the true model.
    for model in (calibrated, sg.calibrate(plain, *echoes(3000, seed=2))):
        assert loss(model, new) < right + 0.01
        assert "calibrate=True" not in repr(sg.evaluate(model, *new))
        assert_same_stats(model.stats, plain.stats)
        assert (model.calibrated, plain.calibrated) == (True, False)


def test_it_is_at_least_as_good_as_the_best_temperature():
    model, (X, y) = sg.fit(*echoes(4000), "nb"), echoes(5000, seed=1)
    logs = model.predict_log_proba(X)
    best = minimize_scalar(lambda t: -log_softmax(t * logs, axis=1)[np.arange(5000), y].mean())
    assert loss(sg.calibrate(model, X, y), (X, y)) < best.fun


@pytest.mark.parametrize("kind", [*KINDS, "fda"])
def test_rows_are_left_out_so_that_noise_is_not_believed(kind):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((3300, 40)), random.integers(2, size=3300)
    model = sg.fit(X[:300], y[:300], kind, calibrate=True)
    assert loss(model, (X[300:], y[300:])) < np.log(2) + 0.03


def test_every_output_agrees(calibrated, tmp_path):
    X, y = echoes(500, seed=1)
    X[::9, 0] = np.nan
    proba = calibrated.predict_proba(X)
    assert_close(np.exp(calibrated.predict_log_proba(X)), proba)
    assert_close(calibrated.predict_proba(X[1:2]), proba[1:2])
    assert (calibrated.predict(X) == proba.argmax(axis=1)).all()
    assert_close(loss(calibrated, (X, y)), -np.log(proba[np.arange(500), y]).mean())

    calibrated.save(tmp_path / "model.gda")
    loaded = sg.Model.load(tmp_path / "model.gda")
    sg.score(loaded, X, tmp_path / "out.parquet", outputs=["prediction", "proba"], top_k=1)
    scores = pq.read_table(tmp_path / "out.parquet")
    assert_close(proba_of(scores), proba)
    assert_close(scores["top1_proba"], proba.max(axis=1))
    assert (scores["prediction"].to_numpy() == proba.argmax(axis=1)).all()
    assert_close(loaded.log_density(X), sg.fit(*echoes(4000), "nb").log_density(X))


def test_priors_and_costs_come_after_it(calibrated):
    X, y = echoes(4000)
    costs = np.array([[0, 1, 1], [3, 0, 1], [9, 1, 0]])
    model = sg.fit(X, y, "nb", calibrate=True, priors="uniform", costs=costs)
    tilted = calibrated.predict_proba(X) / calibrated.priors
    assert_close(model.predict_proba(X), tilted / tilted.sum(axis=1, keepdims=True))
    assert (model.predict(X) == (tilted @ costs).argmin(axis=1)).all()


def test_weights_count_as_copies():
    model, (X, y) = sg.fit(*echoes(4000), "nb"), echoes(3000, seed=1)
    weights = np.where(y == 2, 3, 1)
    weighted = sg.calibrate(model, X, y, weights=weights)
    copied = sg.calibrate(model, X.repeat(weights, axis=0), y.repeat(weights))
    assert_close(weighted.predict_proba(X), copied.predict_proba(X), 0.01)


def test_tune_ranks_calibrated_candidates():
    X, y = echoes(3000)
    tuning, plain = (sg.tune(X, y, grid={"kind": list(KINDS)}, calibrate=c) for c in (True, False))
    lda, qda, nb = tuning.table["log_loss"].to_pylist()
    assert nb < min(lda, qda) + 0.01 < plain.table["log_loss"][2].as_py() - 0.5
    best = sg.fit(X, y, KINDS[tuning.best_index], calibrate=True)
    assert_close(tuning.best.predict_proba(X), best.predict_proba(X), 1e-8)


def test_a_stream_is_calibrated_in_its_one_pass(calibrated):
    table = table_of(*echoes(4000))
    model = sg.fit(table.to_reader(max_chunksize=300), "label", "nb", calibrate=True)
    assert_close(model.predict_proba(table), calibrated.predict_proba(table), 1e-8)


def test_what_would_mislead_is_refused(tmp_path):
    X, y = blobs()
    path = write(tmp_path / "a.parquet", table_of(X, y))
    model = sg.fit(path, "label")
    with pytest.raises(sg.InputError, match="fitted on these rows"):
        sg.calibrate(model, path)
    with pytest.raises(sg.InputError, match="lack the classes '2'"):
        sg.calibrate(model, X[y < 2], y[y < 2])
    with pytest.raises(sg.InputError, match="No row is left"):
        sg.calibrate(model, X, y + 5)
    with pytest.raises(sg.InputError, match="calibrate=True needs rows"):
        sg.fit(path, "label", calibrate=True, state=tmp_path / "state.gda")
    with pytest.raises(sg.InputError, match="closed form"):
        sg.leave_one_out(sg.fit(path, "label", calibrate=True), path, "label")
