import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import streamgda as sg
from tests.helpers import (
    SCATTERS,
    assert_close,
    assert_same_bits,
    assert_same_stats,
    blobs,
    columns,
)

each_scatter = pytest.mark.parametrize("scatter", SCATTERS)


def test_a_class_may_arrive_late():
    stats = sg.Stats().update(*columns([0, 1], [4, 5])).update([[9.0], [11.0]], [-1, -1])
    assert stats.classes.tolist() == [-1, 0, 1]
    assert stats.means.ravel().tolist() == [10, 0.5, 4.5]
    assert stats.class_variances().ravel().tolist() == [1, 0.25, 0.25]


@each_scatter
@pytest.mark.parametrize("rows", [10, 200_000])
@pytest.mark.parametrize(
    ("value", "problem"), [(np.inf, "infinite"), (np.nan, "missing"), (1e200, "overflows")]
)
def test_a_bad_last_row_changes_nothing(scatter, rows, value, problem):
    stats = sg.Stats(scatter).update(*blobs())
    before, (X, y) = copy.deepcopy(stats), blobs(rows, classes=4)
    X[-1, 3] = value
    with pytest.raises(sg.InputError, match=f"'x3', row {rows - 1}, .*{problem}"):
        stats.update(X, y, missing="error" if problem == "missing" else "use")
    assert_same_bits(stats, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 4)), [0, 1]), "4 columns, but 5"),
        ((np.ones((2, 5)), [0]), "2 rows, but 1"),
        ((np.ones(5), [0]), "reshape"),
        ((np.ones((2, 5)), ["a", "b"]), "string values here, but int64"),
        ((np.ones((2, 5)), ["a", 1]), "int and str"),
        ((np.ones((2, 5)), np.ones((2, 2))), "one value a row"),
        ((np.ones((2, 5), complex), [0, 1]), "not numbers"),
        (([[1.0] * 5, [1.0]], [0, 1]), "differ in length"),
        ((np.ones((2, 5)), [0, 1], [1, -1]), "row 1, is -1.0"),
        ((np.ones((2, 5)), [0, 1], [np.nan, 1]), "finite"),
        ((np.ones((2, 5)), [0, 1], [np.inf, 1]), "finite"),
    ],
)
def test_bad_chunks_are_refused_whole(arguments, message):
    stats = sg.Stats().update(*blobs())
    with pytest.raises(sg.InputError, match=message):
        stats.update(*arguments)
    assert_same_bits(stats, sg.Stats().update(*blobs()))


def test_a_refused_first_chunk_fixes_no_columns():
    stats = sg.Stats()
    with pytest.raises(sg.InputError):
        stats.update([[np.inf, 1.0]], [0])
    assert stats.update(*blobs()).means.shape == (3, 5)


def test_float32_is_summed_in_float64():
    X = np.tile(np.float32([1000.25, 1000.75]), 50_000)[:, None]
    stats = sg.Stats().update(X, np.zeros(len(X), int))
    assert (stats.means.item(), stats.covariance().item()) == (1000.5, pytest.approx(0.0625, 1e-14))


def test_counts_pass_two_to_the_24():
    rows = 2**24 + 3
    X, y = np.broadcast_to(np.float32(1), (rows, 1)), np.broadcast_to(np.int8(0), rows)
    assert sg.Stats("diagonal").update(X, y).counts.tolist() == [rows]


@each_scatter
def test_weights_are_frequencies(scatter):
    X, y = blobs()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    copies = sg.Stats(scatter).update(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    assert_same_stats(sg.Stats(scatter).update(X, y, weights), copies)


def test_a_weight_of_zero_is_no_row():
    X, y = columns([0, 1], [4, 5, 1e6], [np.nan, np.inf])
    stats = sg.Stats().update(X, y, [1, 1, 1, 1, 0, 0, 0])
    assert stats.classes.tolist() == [0, 1]
    assert stats.class_variances().ravel().tolist() == [0.25, 0.25]


def test_masked_values_are_missing():
    X, y = blobs()
    labels, masked = np.ma.array(y, mask=np.arange(600) < 10), np.ma.array(X.copy())
    masked[10:15, 2] = np.ma.masked
    with pytest.raises(sg.InputError, match="'x2', row 10, is missing"):
        sg.Stats().update(masked, labels, missing="error")
    stats = sg.Stats().update(masked, labels, missing="drop")
    assert_same_stats(stats, sg.Stats().update(X[15:], y[15:]))
    assert (stats.ledger.unlabelled, sum(stats.ledger.incomplete.values())) == (10, 5)
    model = sg.Model(stats)
    assert_close(model.predict_proba(masked), model.predict_proba(masked.filled(np.nan)), 0)


@each_scatter
def test_operators_leave_their_operands_alone(scatter):
    X, y = blobs()
    a, b = sg.Stats(scatter).update(X[:200], y[:200]), sg.Stats(scatter).update(X[200:], y[200:])
    before = copy.deepcopy(a)
    for result in (
        a + b,
        a + sg.Stats(scatter),
        sg.Stats(scatter) + a,
        a.decay(1),
        a - sg.Stats(scatter),
        a.select(a.features),
        copy.copy(a),
    ):
        result.update(X, y)
    assert_same_bits(a, before)
    assert_same_stats(a + a, sg.Stats(scatter).update(X[:200], y[:200], np.full(200, 2)))
    assert_same_bits(pickle.loads(pickle.dumps(a)), a)


def test_merging_matches_features_by_name():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcde"))
    first, second = (
        sg.Stats().update(frame[:99], y[:99]),
        sg.Stats().update(frame.iloc[99:, ::-1], y[99:]),
    )
    assert_same_stats(first + second, sg.Stats().update(X, y))
    with pytest.raises(sg.InputError, match="differ in the features 'e'"):
        first + second.select(list("abcd"))
    with pytest.raises(sg.InputError, match="scatter"):
        first + sg.Stats("pooled")


@each_scatter
def test_select_equals_fitting_those_columns(scatter):
    X, y = blobs(width=20)
    chosen = sg.Stats(scatter).update(X, y).select(["x17", "x2", "x9"])
    assert chosen.features.tolist() == ["x17", "x2", "x9"]
    assert_same_stats(chosen, sg.Stats(scatter).update(X[:, [17, 2, 9]], y))
    model = sg.Model(chosen, "nb" if scatter == "diagonal" else "lda")
    assert_close(model.predict_proba(X), model.predict_proba(X[:, [17, 2, 9]]), 0)
    with pytest.raises(sg.InputError, match="Did you mean 'x17'"):
        chosen.select(["X17"])


@each_scatter
def test_subtraction_takes_rows_and_whole_classes_out(scatter):
    X, y = blobs(classes=4)
    out = (np.arange(600) < 200) | (y == 1)
    left = sg.Stats(scatter).update(X + 1e6, y) - sg.Stats(scatter).update(X[out] + 1e6, y[out])
    assert_same_stats(left, sg.Stats(scatter).update(X[~out] + 1e6, y[~out]), 1e-12)
    nothing = left - left
    assert nothing.classes.size == 0
    assert_same_stats(nothing.update(X, y), sg.Stats(scatter).update(X, y))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((9, 2)), [0] * 9, "negative count"),
        ([[0.0, 0.0]], [7], "negative count for class '7'"),
        ([[50.0, 0.0]], [0], "negative variance in 'x0'"),
        ([[1.0, -1.0]], [0], "negative eigenvalue"),
    ],
)
def test_subtracting_what_was_never_added_is_refused(X, y, message):
    line = np.array([[-2, -2.1], [-1, -0.9], [1, 1.1], [2, 1.9]])
    with pytest.raises(sg.InputError, match=message):
        sg.Stats().update(line, [0] * 4) - sg.Stats().update(X, y)


@pytest.mark.parametrize("kind", ["lda", "qda", "nb"])
@pytest.mark.parametrize("constant", [0, 0.1])
def test_a_variance_that_cancels_is_zero(kind, constant):
    X, y = blobs()
    X[300:, 4] = constant
    left = sg.Stats().update(X, y)
    for part in (slice(0, 150), slice(150, 300)):
        left -= sg.Stats().update(X[part], y[part])
    assert not left.class_covariances()[:, 4].any()
    expected = sg.fit(X[300:, :4], y[300:], kind).predict_proba(X[300:, :4])
    assert_close(sg.Model(left, kind).predict_proba(X[300:]), expected)


def test_a_real_variance_lost_to_cancellation_is_refused():
    X, y = columns([0, 1, 1e9], [4, 5, -1e9])
    left = sg.Stats().update(X, y) - sg.Stats().update(X[[2, 5]], y[[2, 5]])
    with pytest.raises(sg.InputError, match="'x0' lost their variance"):
        sg.Model(left)


@each_scatter
def test_decay_is_a_weight(scatter):
    X, y = blobs()
    faded = sg.Stats(scatter).update(X[:300], y[:300]).decay(0.3).update(X[300:], y[300:])
    assert_same_stats(faded, sg.Stats(scatter).update(X, y, np.repeat([0.3, 1], 300)))
    assert faded.decay(0).classes.size == 0
    with pytest.raises(sg.InputError, match="between 0 and 1"):
        faded.decay(1.5)


def test_decay_tracks_a_moving_class():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    following, remembering = sg.Stats(), sg.Stats()
    for angle in np.linspace(0, np.pi, 40):
        X = random.standard_normal((400, 2)) + 4 * np.outer(y, [np.cos(angle), np.sin(angle)])
        following = following.decay(0.5).update(X, y)
        remembering.update(X, y)
    assert np.mean(sg.Model(following).predict(X) == y) > 0.95
    assert np.mean(sg.Model(remembering).predict(X) == y) < 0.7


def test_too_little_scatter_names_the_option():
    pooled, diagonal = (sg.Stats(scatter).update(*blobs()) for scatter in SCATTERS[1:])
    for ask in (pooled.class_variances, diagonal.covariance, lambda: sg.Model(pooled, "qda")):
        with pytest.raises(sg.InputError, match="Gather them with scatter="):
            ask()


@pytest.mark.parametrize("rows", [3, 60_000])
def test_every_row_counts_when_threads_share_the_statistics(rows):
    X, y = blobs(240_000 if rows > 3 else 3000, classes=20)
    stats = sg.Stats()

    def add(start):
        part = X[start : start + rows], y[start : start + rows]
        if start // rows % 2:
            stats.update(*part)
        else:
            stats.__iadd__(sg.Stats().update(*part))
        assert stats.copy().rows % rows == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(0, len(X), rows)))
    assert_same_stats(stats, sg.Stats().update(X, y))


@pytest.mark.parametrize("rows", [600, 100_000])
def test_an_array_keeps_its_columns_when_all_are_selected_in_a_new_order(rows, tmp_path):
    X, y = blobs(rows, 3)
    stats = sg.Stats().update(X, y)
    sg.Model(stats.select(["x2", "x0", "x1"])).save(tmp_path / "a.gda")
    plain, model = sg.Model(stats), sg.Model.load(tmp_path / "a.gda")
    assert_close(model.predict_proba(X), plain.predict_proba(X))
    assert_same_stats(stats + model.stats.update(X, y), stats + stats + stats)
    assert_close(sg.Stats().update(*model.sample(100_000, 0)).means, stats.means, 0.03)
