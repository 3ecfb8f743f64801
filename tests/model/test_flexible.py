"""Flexible discriminant analysis: its arithmetic, and what it makes of awkward tables."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import softmax

import streamgda as sg
from streamgda.model.model import classifier_of
from tests import oracle
from tests.helpers import assert_close, blobs, rings, table_of

LANDMARKS = [0, 40]


def basis_of(model):
    return classifier_of(model).feature_map.basis


def by_hand(functions, X):
    """The basis, as docs/fda.md defines it."""
    heights = np.column_stack(
        [oracle.curve(curve, X[:, curve.column]) for curve in functions.curves]
    )
    ramps = [np.interp(heights[:, r.curve], [r.low, r.high], [0, 1]) for r in functions.ramps]
    offsets = (heights @ functions.metric)[:, None] - functions.landmarks
    return np.column_stack([*ramps, 1 / (1 + np.square(offsets).sum(axis=2))])


def loss(model, X, y):
    return sg.evaluate(model, X, y).log_loss


@pytest.mark.parametrize("landmarks", LANDMARKS)
def test_it_is_penalised_lda_on_the_basis(landmarks):
    X, y = blobs(900, 4)
    X[::7, 1] = np.nan
    weights = np.linspace(0.5, 2, 900)
    model = sg.fit(X, y, "fda", weights=weights, landmarks=landmarks, calibrate=False)
    basis = basis_of(model)
    Z = by_hand(basis.functions, X)
    means = np.array([np.average(Z[y == k], 0, weights[y == k]) for k in range(3)])
    scatter = (Z - means[y]).T * weights @ (Z - means[y])
    assert_close(model.stats.means, means, 1e-12)
    assert_close(model.stats.covariance(), scatter / weights.sum(), 1e-12)

    covariance = (scatter + basis.penalty * basis.functions.roughness()) / weights.sum()
    slopes = np.linalg.solve(covariance, means.T)
    constants = np.log(np.bincount(y, weights)) - np.sum(means * slopes.T, axis=1) / 2
    new = np.vstack([X[:50], 3 * X[:50]])
    expected = softmax(by_hand(basis.functions, new) @ slopes + constants, axis=1)
    assert_close(model.predict_proba(new), expected, 1e-7)


def test_it_follows_curves_that_lda_cannot():
    (X, y, _), (new, truth, proba) = rings(6000), rings(6000, seed=1)
    bayes = -np.log(proba[np.arange(6000), truth]).mean()
    assert loss(sg.fit(X, y, "fda"), new, truth) < bayes + 0.03
    assert loss(sg.fit(X, y), new, truth) > bayes + 0.3


@pytest.mark.parametrize("landmarks", [0, None])
@pytest.mark.parametrize("seed", range(4))
def test_on_pure_noise_it_is_a_constant(landmarks, seed):
    random = np.random.default_rng(seed)
    X, y = random.standard_normal((3600, 5)), random.integers(3, size=3600)
    model = sg.fit(X[:600], y[:600], "fda", landmarks=landmarks)
    assert loss(model, X[600:], y[600:]) < np.log(3) + 0.01


@pytest.mark.parametrize("copies", [2, 5])
def test_copies_of_a_row_count_as_its_weight(copies):
    X, y = blobs(4500, 8, 2)
    model = sg.fit(np.tile(X[:500], (copies, 1)), np.tile(y[:500], copies), "fda")
    assert (
        loss(model, X[500:], y[500:])
        < loss(sg.fit(X[:500], y[:500], "fda"), X[500:], y[500:]) + 0.03
    )
    functions = basis_of(model).functions
    assert by_hand(functions, X[:500])[:, len(functions.ramps) :].max() < 1 - 1e-6


def test_rows_that_are_equal_by_chance_each_count():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(4000, 6))
    y = random.integers(2, size=64)[X @ 2 ** np.arange(6)]
    assert loss(sg.fit(X[:3000], y[:3000], "fda"), X[3000:], y[3000:]) < 0.05


def test_only_landmarks_see_an_interaction():
    X = np.random.default_rng(0).standard_normal((4000, 5))
    y = X[:, 0] * X[:, 1] > 0
    full, additive = (sg.fit(X[:3000], y[:3000], "fda", landmarks=n) for n in (None, 0))
    assert np.mean(full.predict(X[3000:]) == y[3000:]) > 0.96
    assert loss(additive, X[3000:], y[3000:]) == pytest.approx(np.log(2), abs=0.01)
    influence = full.describe()["basis"]["influence"]
    assert min(influence["x0"], influence["x1"]) > 0.8
    assert max(influence["x2"], influence["x3"], influence["x4"]) < 0.05


@pytest.mark.parametrize("landmarks", LANDMARKS)
def test_units_offsets_and_outliers_hardly_matter(landmarks):
    X, y, _ = rings(3000)
    expected = sg.fit(X, y, "fda", landmarks=landmarks)
    moved = X * [1e-12, 1e9, 1, 1e100] + [0, 1e12, 1e4, 0]
    found = sg.fit(moved, y, "fda", landmarks=landmarks)
    assert_close(found.predict_proba(moved), expected.predict_proba(X), 1e-4)

    wild = X.copy()
    wild[:5, 0] = 1e300, -1e30, 1e6, np.inf, -np.inf
    found = sg.fit(wild, y, "fda", landmarks=landmarks)
    assert loss(found, X, y) == pytest.approx(loss(expected, X, y), abs=0.015)


def test_a_value_beyond_the_range_scores_as_its_end():
    X, y, _ = rings(1000)
    new = np.tile(X[:1], (4, 1))
    new[:, 0] = X[:, 0].max(), 1e3, 1e200, np.inf
    proba = sg.fit(X, y, "fda").predict_proba(new)
    assert_close(proba, proba[[0, 0, 0, 0]], 1e-12)


def _monday_plus(hours):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")


TELLING_COLUMNS = {
    "boolean": lambda y, noise: y,
    "text": lambda y, noise: np.where(y, "a", np.where(noise < 0.5, "b", None)),
    "bins": lambda y, noise: pd.cut(y + noise, [0, 0.5, 1, 2]),
    "gap": lambda y, noise: np.where(y, np.nan, noise),
    "vector": lambda y, noise: np.column_stack([noise, y + noise / 2]).tolist(),
    "hour": lambda y, noise: _monday_plus(24 * (noise * 700 // 1) + 12 * y + 3),
    "weekday": lambda y, noise: _monday_plus(168 * (noise * 100 // 1) + 120 * y).date,
    "season": lambda y, noise: _monday_plus(24 * (180 * y + 170 * noise)).tz_localize("UTC"),
    "time": lambda y, noise: [dt.time(int(hour)) for hour in 12 * y + 11 * noise],
}


@pytest.mark.filterwarnings("ignore::streamgda.SeparationWarning")
@pytest.mark.parametrize("kind", TELLING_COLUMNS)
def test_every_type_of_column_is_used_and_ids_are_not(kind):
    random = np.random.default_rng(0)
    y = random.random(1500) < 0.4
    frame = pd.DataFrame({"telling": TELLING_COLUMNS[kind](y, random.random(1500)), "label": y})
    frame["user_id"] = np.argsort(np.argsort(y))
    frame["note"] = [f"note {i}" for i in range(1500)]
    model = sg.fit(frame[:1000], "label", "fda", landmarks=30)
    assert sg.evaluate(model, frame[1000:]).accuracy > 0.99
    assert set(model.stats.ledger.left_out) == {"user_id", "note"}


def test_an_instant_scores_alike_in_any_zone_and_unit():
    hours = np.random.default_rng(0).uniform(0, 5000, 800).round(1)
    times = pd.Series(_monday_plus(hours).round("s")).dt.tz_localize("Asia/Tokyo")
    frame = pd.DataFrame({"time": times})
    model = sg.fit(frame, hours % 24 + hours % 7 < 12, "fda", landmarks=20)
    elsewhere = frame.assign(time=times.dt.tz_convert("America/Lima").dt.as_unit("s"))
    assert_close(model.predict_proba(elsewhere), model.predict_proba(frame))
    with pytest.raises(sg.InputError, match="'time' holds .* where times were fitted"):
        model.predict(frame.assign(time=hours))


def test_a_level_that_was_never_seen_has_no_indicator():
    X, y = blobs()
    sides = np.where(X[:, 0] > 0, "up", "down").astype(object)
    sides[0] = "only once"
    model = sg.fit(table_of(X[:, 1:], y, side=sides), "label", "fda")
    new = table_of(X[[1, 1], 1:], y[:2], side=["aside", "only once"])
    assert_close(*model.predict_proba(new))
    assert not any("once" in name for name in model.features)


def test_priors_and_costs_act_on_the_calibrated_probabilities():
    X, y, _ = rings(2000)
    model = sg.fit(X, y, "fda", landmarks=30)
    proba = model.predict_proba(X)
    tilted = proba / model.priors * [0.7, 0.2, 0.1]
    costs = np.array([[0, 1, 1], [9, 0, 1], [1, 4, 0]])
    other = sg.Model(model.stats, "fda", priors=[7, 2, 1], costs=costs)
    assert_close(other.predict_proba(X), tilted / tilted.sum(axis=1, keepdims=True))
    assert (other.predict(X) == (tilted @ costs).argmin(axis=1)).all()


def test_bases_that_differ_only_in_their_labels_are_kept_apart():
    X, y = blobs()
    first, second = (sg.fit(X, labels, "fda", landmarks=0) for labels in (y, y.astype(str)))
    assert_close(first.predict_proba(X), second.predict_proba(X))
    noise = sg.fit(X, np.arange(600) % 3, "fda", landmarks=0)
    assert np.ptp(noise.predict_proba(X)) < 0.3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("rows", "width", "classes"), [(2, 1, 2), (12, 90, 6)])
def test_the_smallest_tables_fit(rows, width, classes):
    X, y = blobs(rows, width, classes)
    X = np.vstack([X, X[-1:] + 1])
    proba = sg.fit(X, np.append(y, y[-1]), "fda").predict_proba(X)
    assert_close(proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda m, X, y: sg.fit(X, y, "fda", shrinkage=0.1), "shrinkage doesn't apply"),
        (lambda m, X, y: sg.fit(X, y, "fda", scatter="class"), "is not for this model"),
        (lambda m, X, y: sg.fit(X, y, landmarks=5), 'option of kind="fda"'),
        (lambda m, X, y: sg.fit(X, y, "fda", landmarks=5000), "at most 4,096"),
        (lambda m, X, y: sg.fit(X, 0 * y, "fda"), "only one class"),
        (lambda m, X, y: sg.fit(X, y, "fda", calibrate="no"), "True or False"),
        (lambda m, X, y: sg.fit(0 * X, y, "fda"), "No column varies"),
        (lambda m, X, y: sg.fit(table_of(X, y).to_reader(), "label", "fda"), "only once"),
        (lambda m, X, y: sg.fit(np.tile(X, 1000), y, "fda"), "at most 4,096 inputs"),
        (lambda m, X, y: sg.tune(X, y, grid={"kind": ["fda"]}), "tunes itself"),
        (lambda m, X, y: sg.Model(m.stats, "qda"), 'Pass kind="fda"'),
        (lambda m, X, y: sg.Model(sg.scan(X, y), "fda"), "needs statistics of a basis"),
        (lambda m, X, y: m.stats + sg.scan(X, y, scatter="pooled"), "bas[ei]s"),
        (lambda m, X, y: m.stats + sg.fit(X, y, "fda", landmarks=9, seed=1).stats, "bas[ei]s"),
        (lambda m, X, y: m.stats.select("x0"), "Selecting features"),
        (lambda m, X, y: sg.select_features(m.stats, 1), "fda"),
        (lambda m, X, y: sg.leave_one_out(m, X, y), "closed form"),
        (lambda m, X, y: m.mahalanobis(X), "distance"),
        (lambda m, X, y: sg.score_batches(m, X, outputs=["log_density"]), "density"),
        (lambda m, X, y: m.sample(3), "Drawing rows"),
        (lambda m, X, y: m.boundary(0, 1), "straight boundary"),
    ],
)
def test_what_does_not_apply_is_refused(attempt, message):
    X, y = blobs(100)
    with pytest.raises(sg.InputError, match=message):
        attempt(sg.fit(X, y, "fda", landmarks=9), X, y)


def test_gaps_can_still_be_refused_or_dropped():
    X, y = blobs()
    X[3, 2] = np.nan
    assert sg.fit(X, y, "fda", missing="drop", landmarks=9).stats.rows == 599
    with pytest.raises(sg.InputError, match="'x2', row 3, is missing"):
        sg.fit(X, y, "fda", missing="error")


def test_its_file_holds_no_row(tmp_path):
    X, y = blobs(300, 3)
    model = sg.fit(pa.table({"v": X.tolist(), "label": y}), "label", "fda")
    model.save(path := tmp_path / "model.gda")
    assert_close(sg.Model.load(path).predict_proba(X), model.predict_proba(X), 0)

    content = path.read_bytes()
    assert not any(v.tobytes() in content or repr(float(v)).encode() in content for v in X.ravel())
    functions = basis_of(model).functions
    bumps = by_hand(functions, X)[:, len(functions.ramps) :]
    assert bumps.max() < 1 - 1e-6  # A row at a landmark would give 1.


def test_its_file_holds_no_text_of_a_single_row(tmp_path):
    X, y = blobs()
    emails = [f"{i}@example.com" if i % 3 == 0 else "none" for i in range(600)]
    sg.fit(table_of(X, y, who=emails), "label", "fda").save(path := tmp_path / "model.gda")
    assert b"none" in path.read_bytes()
    assert b"example.com" not in path.read_bytes()


def test_ids_are_left_out_even_if_the_first_rows_lack_them():
    X, y, _ = rings(30_000)
    numbers = pa.array(np.arange(30_000), mask=np.arange(30_000) < 21_000)
    table = table_of(X, np.sort(y), row_id=numbers, email=numbers.cast(pa.string()))
    model = sg.fit(table, "label", "fda", landmarks=0)
    assert set(model.stats.ledger.left_out) == {"row_id", "email"}
    assert all("hardly repeats" in reason for reason in model.stats.ledger.left_out.values())
