"""Vectors: normalising them, their dead elements, and the relative distance."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.preprocessing import normalize

import streamgda as sg
from tests.helpers import KINDS, assert_close, assert_same_stats, blobs, table_of, write

LAYOUTS = {
    "array": lambda X: X,
    "Fortran": np.asfortranarray,
    "float32": np.float32,
    "columns": lambda X: pd.DataFrame(X).add_prefix("c"),
    "vector": lambda X: pa.table({"v": X.tolist()}),
}


def of_any_length(rows=600, width=11):
    X, y = blobs(rows, width)
    X = np.float32(X * np.random.default_rng(1).lognormal(0, 3, (rows, 1))).astype(float)
    X[5] = 0
    return X, y


@pytest.mark.parametrize("kind", [*KINDS, "fda"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_normalising_equals_scikit_learns(kind, layout, tmp_path):
    X, y = of_any_length()
    given, options = LAYOUTS[layout](X), {"landmarks": 0} if kind == "fda" else {}
    sg.fit(given, y, kind, normalize=True, **options).save(tmp_path / "m.gda")
    model, expected = sg.Model.load(tmp_path / "m.gda"), sg.fit(normalize(X), y, kind, **options)
    assert_same_stats(model.stats, expected.stats, 1e-11)
    assert_close(model.predict_proba(given), expected.predict_proba(normalize(X)), 1e-8)
    assert_close(model.predict_proba(7 * X[:1]), model.predict_proba(given)[:1], 1e-8)


def test_a_length_is_of_the_numbers_that_are_there():
    X, y = of_any_length()
    X[::4, 2] = np.nan
    sides = np.where(X[:, 0] > 0, "up", "down")
    unit = np.where(np.isnan(X), np.nan, normalize(np.nan_to_num(X)))
    tables = table_of(X, y, side=sides), table_of(unit, y, side=sides)
    model = sg.fit(tables[0], "label", categorical="auto", normalize=True)
    expected = sg.fit(tables[1], "label", categorical="auto")
    assert_close(model.predict_proba(tables[0]), expected.predict_proba(tables[1]))


def test_normalising_copies_nothing():
    X, y = of_any_length(40_000, 32)
    before = X.copy()
    sg.fit(X, y, normalize=True).predict(X)
    tracemalloc.start()
    sg.fit(X, y, normalize=True).predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert (before == X).all()


def test_normalised_statistics_keep_to_themselves(tmp_path):
    X, y = of_any_length()
    stats = sg.Stats(normalize=True).update(X[:300], y[:300]) + sg.scan(
        X[300:], y[300:], normalize=True
    )
    assert_same_stats(stats, sg.scan(normalize(X), y))
    with pytest.raises(sg.InputError, match="same normalize"):
        stats + sg.scan(X, y)
    with pytest.raises(sg.InputError, match="can't be cut"):
        stats.select(["x0"])
    with pytest.raises(sg.InputError, match="is infinite"):
        sg.Model(stats).predict(np.full((1, 11), np.inf))
    path, state = write(tmp_path / "a.parquet", table_of(X, y)), tmp_path / "s.gda"
    sg.fit(path, "label", normalize=True, state=state)
    with pytest.raises(sg.InputError, match="normalize was True"):
        sg.fit(path, "label", state=state)


def with_dead_elements():
    X, y = blobs(900, 12)
    X[:, 3] = 2e-7 + 1e-9 * (X[:, 3] + y)
    X[:, 7] *= 1e-30
    return np.float32(X), y


@pytest.mark.parametrize("kind", [*KINDS, "fda"])
@pytest.mark.parametrize("as_column", [False, True])
def test_an_element_that_would_round_away_is_constant(kind, as_column, tmp_path):
    X, y = with_dead_elements()
    sg.fit(pa.table({"v": list(X)}) if as_column else X, y, kind).save(tmp_path / "m.gda")
    model, alive = sg.Model.load(tmp_path / "m.gda"), np.delete(X, [3, 7], axis=1)
    assert_close(
        model.predict_proba(X),
        sg.fit(alive, y, kind).predict_proba(alive),
        0.2 if kind == "fda" else 1e-9,
    )
    assert np.mean(model.predict(np.float16(X)) == model.predict(X)) > 0.99
    if kind != "fda":
        assert_close(model.mahalanobis(X), sg.fit(alive, y, kind).mahalanobis(alive), 1e-6)


def test_separate_columns_keep_their_units_unless_they_are_normalised():
    X, y = with_dead_elements()
    frame = pd.DataFrame(X).add_prefix("c")
    expected = sg.fit(X / X.std(axis=0, dtype=float), y).predict(X / X.std(axis=0, dtype=float))
    for table in (frame, X.astype(float)):
        assert (sg.fit(table, y).predict(table) == expected).all()
    assert "taken as constant: 'c3', 'c7'" in sg.fit(frame, y, normalize=True).summary()


@pytest.mark.parametrize("kind", KINDS)
def test_the_relative_distance_is_against_one_gaussian_of_all_rows(kind):
    X, y = blobs()
    total = np.diag(X.var(axis=0)) if kind == "nb" else np.cov(X.T, ddof=0)
    new = 2 * X[:40]
    new[::2, 1] = np.nan
    model = sg.fit(X, y, kind, priors=[1, 1, 5])
    expected = model.mahalanobis(new).min(axis=1)
    for i, offset in enumerate(new - X.mean(axis=0)):
        seen = ~np.isnan(offset)
        expected[i] -= offset[seen] @ np.linalg.solve(total[np.ix_(seen, seen)], offset[seen])
    assert_close(model.relative_distance(new), expected)
    scores = sg.score_batches(model, new, outputs=["relative"]).read_all()
    assert_close(scores["relative_distance"], expected)


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_redundant_columns_change_no_relative_distance(kind):
    X, y = blobs()
    wider = np.column_stack([X, X.sum(axis=1), np.ones(600)])
    expected = sg.fit(X, y, kind).relative_distance(X)
    assert_close(sg.fit(wider, y, kind).relative_distance(wider), expected, 1e-8)


def test_an_array_and_a_lone_vector_stand_for_each_other():
    X, y = blobs()
    table = pa.table({"id": [f"row {i}" for i in range(600)], "v": X.tolist(), "label": y})
    of_array, of_table = sg.scan(X[:300], y[:300]), sg.scan(table[300:], "label")
    whole = sg.scan(X, y)
    for stats in (
        of_array + of_table,
        of_table + of_array,
        of_array.copy().update(table[300:], "label"),
    ):
        assert_same_stats(stats, whole)
        model = sg.Model(stats)
        assert_close(model.predict_proba(table), sg.Model(whole).predict_proba(X))
        assert sg.evaluate(model, table, "label").accuracy == sg.evaluate(model, X, y).accuracy
    assert_same_stats(whole - of_table, of_array, 1e-12)
    with pytest.raises(sg.InputError, match="4 elements, where 5"):
        sg.Model(whole).predict(pa.table({"v": X[:, :4].tolist()}))
    with pytest.raises(sg.InputError, match="no column 'x0'"):
        sg.Model(whole).predict(table.append_column("w", table["v"]))
