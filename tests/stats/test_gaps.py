"""Fitting incomplete rows: EM against the textbook, and the algebra of their summary."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import streamgda as sg
from streamgda.sklearn import StreamingLDA, StreamingQDA
from streamgda.stats.em import iteration
from streamgda.stats.gaps import by_pattern
from tests import oracle
from tests.helpers import KINDS, SCATTERS, assert_close, blobs, table_of, write

KIND_OF = dict(zip(SCATTERS, ["qda", "lda", "nb"], strict=True))
each_scatter = pytest.mark.parametrize("scatter", SCATTERS)


def holed(rows=2400, width=4, seed=0):
    """Correlated columns, with one common pattern that depends on a value, and many rare ones."""
    X, y = blobs(rows, width, seed=seed)
    X = X @ (np.eye(width) + 0.5)
    X[X[:, 0] > 0.5, 1] = np.nan
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    return X, y


def assert_same_model(found, expected, tolerance=1e-9):
    assert found.classes.tolist() == expected.classes.tolist()
    assert_close(found.priors, expected.priors, 1e-13)
    assert_close(found.means, expected.means, tolerance)
    assert_close(found.covariances, expected.covariances, tolerance)


@pytest.mark.parametrize("kind", ["lda", "qda"])
@pytest.mark.parametrize("scatter", [None, "class"])
def test_it_is_the_textbooks_em(kind, scatter):
    X, y = holed()
    weights = np.linspace(0.5, 2, len(y))
    means, covariances = oracle.em(X, y, kind == "lda", weights)
    model = sg.fit(X, y, kind, weights=weights, scatter=scatter)
    assert_close(model.means, means)
    assert_close(model.covariances, covariances)
    stats = model.stats
    assert_close(
        stats.covariance() if kind == "lda" else stats.class_covariances(),
        covariances[0] if kind == "lda" else covariances,
    )
    assert (stats.rows, model.describe()["em"]["converged"]) == (len(y), True)


@pytest.mark.parametrize("last_share", [0.5, 0.004])
def test_monotone_gaps_give_the_closed_form(last_share):
    X, y = blobs(30_000, 4, classes=2)
    X[np.arange(len(X)) > last_share * len(X), 3] = np.nan
    X[X[:, 0] > 1, 2:] = np.nan
    model = sg.fit(X, y, "qda")
    for k in range(2):
        mean, covariance = oracle.monotone_estimate(X[y == k])
        assert_close(model.means[k], mean, 1e-9)
        assert_close(model.covariances[k], covariance, 1e-9)


@each_scatter
def test_a_diagonal_covariance_takes_each_column_on_its_own(scatter):
    X, y = holed()
    variances = np.array([np.nanvar(X[y == k], axis=0) for k in range(3)])
    seen = np.array([np.sum(~np.isnan(X[y == k]), axis=0) for k in range(3)])
    stats = sg.scan(X, y, scatter=scatter)
    shared = sg.Model(stats, "lda", shrinkage=1)
    assert_close(shared.means, [np.nanmean(X[y == k], axis=0) for k in range(3)], 1e-13)
    assert_close(np.diag(shared.covariances[0]), np.average(variances, 0, seen), 1e-13)
    if scatter != "pooled":
        assert_close(np.einsum("kii->ki", sg.Model(stats, "nb").covariances), variances, 1e-13)


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_offsets_change_nothing(kind):
    X, y = holed()
    X = np.round(X * 64) / 64  # so that moving it loses no digit
    moved = (X + 2.0**30) * 2.0 ** np.array([-200, 0, 30, 200])
    expected = sg.fit(X, y, kind).predict_proba(X)
    assert_close(sg.fit(moved, y, kind).predict_proba(moved), expected, 1e-9)


@each_scatter
@pytest.mark.filterwarnings("ignore:Every class has one row")  # if only weight is subtracted
def test_the_summary_is_algebra(scatter, tmp_path):
    X, y = holed()
    order = np.argsort(y, kind="stable")
    X, y = X[order], y[order]
    weights = 1.0 + np.arange(len(y)) % 3

    def stats(rows=slice(None), weights=None, columns=slice(None)):
        own = None if weights is None else weights[rows]
        return sg.Stats(scatter).update(X[rows, columns], y[rows], own)

    whole = stats()
    parts = [stats(slice(start, start + 37)) for start in range(0, len(y), 37)]
    whole.save(tmp_path / "a.gda")
    early = np.arange(len(y)) % 2 == 0
    for found, expected in (
        (sum(reversed(parts)), whole),
        (whole - stats(slice(None, 1000)), stats(slice(1000, None))),
        (sum(parts) - stats(early) - stats(slice(1, None, 4)), stats(slice(3, None, 4))),
        (stats(weights=weights) - whole, stats(weights=weights - 1)),
        (stats(early).decay(0.25) + stats(~early), stats(weights=np.where(early, 0.25, 1))),
        (whole.select(["x0", "x1"]), stats(columns=slice(2))),
        (whole.select(["x0"]) - stats(early, columns=slice(1)), stats(~early, columns=slice(1))),
        (stats(np.repeat(np.arange(len(y)), weights.astype(int))), stats(weights=weights)),
        (sg.Stats.load(tmp_path / "a.gda") + whole, stats(weights=np.full(len(y), 2))),
        (pickle.loads(pickle.dumps(whole)), whole),
    ):
        assert_same_model(*(sg.Model(own, KIND_OF[scatter]) for own in (found, expected)))
    assert (whole - whole).rows == whole.decay(0).rows == 0
    assert_same_model(sg.Model(whole, KIND_OF[scatter]), sg.fit(X, y, KIND_OF[scatter]))


@each_scatter
def test_incomplete_rows_that_were_never_added_cannot_leave(scatter):
    X, y = blobs()
    X[:5, 0] = np.nan
    stranger = np.array([[np.nan, 1e3, 0, 0, 0]])
    with pytest.raises(sg.InputError, match="Subtracting leaves a negative"):
        sg.Stats(scatter).update(X, y) - sg.Stats(scatter).update(stranger, y[:1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_may_have_no_complete_row(kind):
    X, y = blobs(1500, 3)
    X[np.flatnonzero(y == 1), np.arange(500) % 3] = np.nan
    model = sg.fit(X, y, kind)
    if kind != "nb":
        assert_close(model.covariances, oracle.em(X, y, kind == "lda")[1])
    assert model.stats.counts.tolist() == [500] * 3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seen", [0, 1, 3])
def test_a_column_that_is_hardly_ever_seen_changes_nothing(kind, seen):
    X, y = holed()
    column = np.random.default_rng(0).normal(5, 1, len(y))
    rows = [np.argmax(y == k) for k in range(seen)]
    hidden = np.where(np.isin(np.arange(len(y)), rows), column, np.nan)
    model = sg.fit(np.column_stack([X, hidden]), y, kind)
    expected = sg.fit(X, y, kind).predict_proba(X)
    assert_close(model.predict_proba(np.column_stack([X, column])), expected, 1e-7)
    assert ("Seen in too few rows" if seen else "Never seen, so ignored: 'x4'") in model.summary()


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_that_a_class_never_sees_is_no_evidence(kind):
    full, y = blobs(4000, 3, classes=2)
    X = full.copy()
    X[y == 1, 2] = np.nan
    X[::5, 0] = np.nan
    model = sg.fit(X, y, kind)
    assert "estimated there from the other classes: 'x2' in '1'" in model.summary()
    if kind == "lda":
        unknown = np.column_stack([full[:, :2], np.full(len(y), np.nan)])
        assert_close(model.predict_proba(full), model.predict_proba(unknown))
    elif kind == "qda":
        assert_close(model.covariances[1, :2, :2], oracle.em(X[:, :2], y, False)[1][1])
    else:
        assert_close(model.means[1, 2], np.nanmean(X[:, 2]))


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_a_pair_never_seen_together_is_independent_given_the_rest(kind):
    X, y = blobs(3000, 4)
    X[::2, 2] = X[1::2, 3] = np.nan
    model = sg.fit(X, y, kind)
    assert_close(np.linalg.inv(model.covariances)[:, 2, 3], 0)
    assert_close(model.covariances[:, :3, :3], oracle.em(X[:, :3], y, kind == "lda")[1])
    assert (
        "seen together, so taken as independent given the other columns: ('x2', 'x3')"
        in model.summary()
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("kind", "rows"), [("lda", 300), ("qda", 600)])
def test_columns_too_seldom_all_seen_together_keep_their_variance(kind, rows):
    random = np.random.default_rng(0)
    y = np.arange(3000) % 3
    mixing = random.standard_normal((30, 30)) / np.sqrt(30) + 0.7 * np.eye(30)
    full = random.standard_normal((3000, 30)) @ mixing + 0.4 * random.standard_normal((3, 30))[y]
    X = np.where(random.random((rows, 30)) < 0.2, np.nan, full[:rows])
    model = sg.fit(X, y[:rows], kind)
    imputed = sg.fit(np.where(np.isnan(X), np.nanmean(X, axis=0), X), y[:rows], kind)
    found, simple = (sg.evaluate(own, full[rows:], y[rows:]) for own in (model, imputed))
    assert found.log_loss < simple.log_loss
    assert "weakens the correlations by a prior" in model.summary()


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_constant_and_collinear_columns_may_have_gaps(kind):
    X, y = blobs(3000, 3)
    wider = np.column_stack([X, X.sum(axis=1), np.full(3000, 0.1)])
    full = wider.copy()
    for column in range(5):  # The others always give a missing one away.
        wider[column::7, column] = np.nan
    model = sg.fit(wider, y, kind)
    assert_close(model.predict_proba(full), sg.fit(X, y, kind).predict_proba(X), 1e-6)
    assert "Constant, so ignored: 'x4'" in model.summary()
    assert "None is dropped; only 1 redundant combination" in model.summary()


def test_the_summary_gives_each_columns_share_of_gaps(monkeypatch):
    X, y = blobs(4000, 3)
    X[:1000, 1] = X[0, 2] = np.nan
    model = sg.fit(X, y)
    assert model.describe()["missing"] == {"x1": 0.25, "x2": 0.00025}
    assert "Missing: x1 25.0%; x2 under 0.1%" in model.summary()
    monkeypatch.setattr(iteration, "MOST_ITERATIONS", 3)
    with pytest.warns(UserWarning, match="EM didn't converge in 3 iterations"):
        assert "didn't converge" in sg.fit(X, y).summary()


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("start", [0, 3, 13])
def test_a_null_is_nan_wherever_its_array_starts(dtype, start):
    X, y = holed(1000)
    X = np.round(X * 8)
    columns = {
        f"x{j}": pa.array(np.nan_to_num(X[:, j], nan=99).astype(dtype), mask=np.isnan(X[:, j]))
        for j in range(4)
    }
    table = pa.table({**columns, "label": y})[start:]
    model = sg.fit(table, "label")
    assert_same_model(model, sg.fit(X[start:], y[start:]))
    assert_close(model.predict_proba(table), model.predict_proba(X[start:]), 0)


@pytest.mark.parametrize("kind", KINDS)
def test_neither_threads_nor_a_resumed_state_change_a_bit(kind, tmp_path):
    X, y = holed(3000)
    table = table_of(X, y, part=(np.arange(3000) // 700).astype(str))
    options = {"categorical": ["part"], "state": tmp_path / "state.gda"}
    for number in range(192):
        write(tmp_path / "rows" / f"{number:03d}.parquet", table[15 * number : 15 * number + 15])
        if number == 63:  # the end of a split
            sg.fit(tmp_path / "rows", "label", kind, **options)
    resumed = sg.fit(tmp_path / "rows", "label", kind, threads=1, **options)
    whole = sg.fit(tmp_path / "rows", "label", kind, threads=3, categorical=["part"])
    assert_same_model(resumed, whole, tolerance=0)


def test_an_infinite_value_beside_a_gap_is_refused():
    X, y = holed()
    X[7] = [np.nan, 1, -np.inf, 0]
    with pytest.raises(sg.InputError, match="'x2', row 7, is infinite"):
        sg.fit(X, y)


def test_gaps_and_levels_together_are_em_on_the_dummies():
    X, y = holed()
    side = blobs(2400, 4)[0][:, 1] > 0
    model = sg.fit(table_of(X, y, side=np.where(side, "up", "down")), "label", categorical="auto")
    means, covariances = oracle.em(np.column_stack([X, ~side]), y, shared=True)
    assert_close(model.means[:, :5], means)
    assert_close(model.covariances[:, :5, :5], covariances)


def test_the_estimators_take_chunks_with_gaps():
    X, y = holed()
    estimator = StreamingQDA()
    for start in range(0, len(y), 100):
        estimator.partial_fit(X[start : start + 100], y[start : start + 100])
    means, covariances = oracle.em(X, y, shared=False)
    assert_close(estimator.means_, means)
    assert_close(estimator.covariance_, covariances)


def test_a_state_goes_on_with_gaps_and_says_what_it_added(tmp_path):
    X, y = holed()
    write(tmp_path / "days" / "1.parquet", table_of(X[:1500], y[:1500]))
    sg.fit(tmp_path / "days", "label", state=tmp_path / "state.gda")
    write(tmp_path / "days" / "2.parquet", table_of(X[1500:], y[1500:]))
    model = sg.fit(tmp_path / "days", "label", state=tmp_path / "state.gda")
    assert_same_model(model, sg.fit(X, y))
    assert "This run added 900 rows from 1 new file" in model.summary()
    again = sg.fit(tmp_path / "days", "label", state=tmp_path / "state.gda")
    assert again.describe()["added"] == {"rows": 0, "files": 0}


def test_tuning_scores_each_fold_by_em_on_the_others():
    X, y = holed()
    groups = np.arange(len(y)) % 2
    tuning = sg.tune(X, y, folds=2, groups=groups, grid={"kind": list(KINDS)}, calibrate=False)
    for kind, found in zip(KINDS, tuning.table["log_loss"].to_pylist(), strict=True):
        models = [sg.fit(X[groups != fold], y[groups != fold], kind) for fold in range(2)]
        losses = [sg.evaluate(models[k], X[groups == k], y[groups == k]).log_loss for k in range(2)]
        assert_close(found, np.mean(losses))


# What a file shows.


def holds(path, values):
    content = path.read_bytes()
    return any(value.tobytes() in content for value in values[~np.isnan(values)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rare", ["gap", "complete"])
def test_a_models_file_holds_no_row(kind, rare, tmp_path):
    X, y = blobs()
    if rare == "gap":
        X[0, 1] = np.nan
    else:
        X[1:, 1][y[1:] == y[0]] = np.nan
    model = sg.fit(X, y, kind)
    model.stats.save(state := tmp_path / "state.gda")
    model.save(path := tmp_path / "model.gda")
    secret = np.delete(X[0], 1)
    assert holds(state, secret)
    assert not holds(path, secret)

    loaded = sg.Model.load(path)
    assert_close(loaded.predict_proba(X), model.predict_proba(X), 0)
    assert loaded.summary() == model.summary()
    more = sg.fit(*blobs(seed=1), kind).stats
    if kind == "nb":  # Its sums by column hide the rows, and still go on.
        assert_same_model(sg.Model(loaded.stats + more, kind), sg.Model(model.stats + more, kind))
        return
    for use in (lambda s: s + more, lambda s: more + s, lambda s: s.update(X, y), lambda s: s - s):
        with pytest.raises(sg.InputError, match="would show single rows.*Keep the statistics"):
            use(loaded.stats)
    with pytest.raises(sg.InputError, match="can't give another kind of model"):
        sg.Model(loaded.stats, kind, shrinkage=1)
    assert_same_model(
        sg.Model(loaded.stats, kind, shrinkage=0.5), sg.Model(model.stats, kind, shrinkage=0.5)
    )


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_models_whose_patterns_are_all_common_merge_exactly(kind, tmp_path):
    X, y = blobs(1200)
    X[::9, 0] = X[1::9, 1:3] = np.nan
    for number in range(2):
        sg.fit(X[number::2], y[number::2], kind).save(tmp_path / f"{number}.gda")
    assert not holds(tmp_path / "0.gda", X[0])
    stats = sum(sg.Model.load(tmp_path / f"{number}.gda").stats for number in range(2))
    assert_same_model(sg.Model(stats, kind), sg.fit(X, y, kind))


def test_a_level_that_is_alone_in_its_pattern_counts_as_rare(tmp_path):
    X, y = blobs()
    X[:60, 0] = np.nan
    side = np.where(np.arange(600) < 59, "up", np.array(["up", "down"])[np.arange(600) % 2])
    sg.fit(table_of(X, y, side=side), "label", categorical="auto").save(tmp_path / "a.gda")
    with pytest.raises(sg.InputError, match="would show single rows"):
        sg.Stats.load(tmp_path / "a.gda").decay(0.5)


# Gaps too scattered for one pass.


@pytest.fixture
def small_budget(monkeypatch):
    return lambda: monkeypatch.setattr(by_pattern, "BUDGET", 100)


@pytest.mark.parametrize("kind", KINDS)
def test_passes_over_the_source_give_the_same_model(kind, small_budget, tmp_path):
    X, y = holed()
    more = {"side": np.where(X[:, 0] > 0, "up", None), "weight": np.arange(len(y)) % 3}
    path = write(
        tmp_path / "a.parquet", table_of(X, pa.array(y, mask=np.arange(len(y)) < 9), **more)
    )
    options = {"categorical": "auto", "weights": "weight", "filters": [("weight", "<", 5)]}
    options["features"] = ["x1", "x2", "x3"]
    expected = sg.fit(path, "label", kind, **options)
    small_budget()
    model = sg.fit(path, "label", kind, **options)
    assert_same_model(model, expected, 1e-8)
    assert ("passes over the source" in model.summary()) == (kind != "nb")
    assert "Skipped 9 unlabelled rows" in model.summary()


def test_tuning_and_the_estimators_pass_again_too(small_budget):
    X, y = holed(900)
    grid = {"kind": list(KINDS)}
    expected = sg.tune(X, y, folds=2, grid=grid), sg.fit(X, y)
    small_budget()
    tuning = sg.tune(X, y, folds=2, grid=grid)
    assert_close(tuning.table["log_loss"], expected[0].table["log_loss"], 1e-8)
    assert_same_model(tuning.best, expected[0].best, 1e-8)
    assert_same_model(StreamingLDA().fit(X, y).model_, expected[1], 1e-8)


def test_what_cannot_be_read_again_is_refused_with_a_remedy(small_budget, tmp_path):
    X, y = holed()
    table = table_of(X, y)
    small_budget()
    with pytest.raises(sg.InputError, match="too scattered.*only once: write it to Parquet"):
        sg.fit(table.to_reader(), "label")
    with pytest.raises(sg.InputError, match=r"too scattered.*fit\(\) without a state"):
        sg.fit(write(tmp_path / "a.parquet", table), "label", state=tmp_path / "state.gda")
    stats = sg.Stats().update(*blobs(100, 4))
    with pytest.raises(sg.InputError, match="too scattered"):
        stats.update(X, y)
    assert stats.rows == 100
    with pytest.raises(sg.InputError, match="that you want on all its rows"):
        sg.fit(X, y).stats + sg.Stats("pooled").update(*blobs(100, 4))


def test_the_real_budget_is_met_by_passes():
    random = np.random.default_rng(0)
    X = random.standard_normal((150_000, 80), np.float32)
    X[:, 1] += X[:, 0]
    X[:, 2:][random.random((150_000, 78)) < 0.04] = np.nan
    y = np.arange(len(X)) % 2
    model = sg.fit(X, y)
    assert model.describe()["em"]["passes"] > 2
    assert_close(model.covariances[0, :2, :2], sg.fit(X[:, :2], y).covariances[0], 1e-12)
    assert_close(model.covariances[0, 2:], np.eye(80)[2:], 0.025)
