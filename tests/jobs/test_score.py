import json
import pickle

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests.helpers import assert_close, blobs, proba_of, run_python, table_of, write


@pytest.fixture
def model(rows):
    return sg.fit(*rows)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_rows_keep_their_order(tmp_path, threads):
    X, y = blobs(400_000)
    model, table = sg.fit(X, y), table_of(X, y, id=np.arange(len(y)))
    for i, (start, stop) in enumerate([(0, 7), (7, 300_000), (300_000, 400_000)]):
        write(tmp_path / "data" / f"{i}.parquet", table[start:stop], row_group_size=170_000)
    sg.score(model, tmp_path / "data", tmp_path / "out.parquet", keep=["id"], threads=threads)
    scores = pq.read_table(tmp_path / "out.parquet")
    assert scores.column_names == ["id", "prediction", "proba_0", "proba_1", "proba_2"]
    assert scores["id"].equals(table["id"])
    assert_close(proba_of(scores), model.predict_proba(X), 0)
    assert (scores["prediction"].to_numpy() == model.predict(X)).all()


def test_every_output_is_the_models(model, file, rows):
    X, _ = rows
    distances = model.mahalanobis(X)
    for output, first, expected in (
        ("log_proba", "log_proba_ant", model.predict_log_proba(X)),
        ("log_density", "log_density", model.log_density(X)[:, None]),
        ("mahalanobis", "mahalanobis_ant", distances),
        ("nearest", "nearest_distance", distances.min(axis=1, keepdims=True)),
        ("transform", "ld1", model.transform(X)),
        ("prediction", "prediction", model.predict(X)[:, None]),
    ):
        table = sg.score_batches(model, file, outputs=[output]).read_all()
        assert table.column_names[0] == first
        assert (table.to_pandas().to_numpy() == expected).all()


@pytest.mark.parametrize("k", [2, 20, 99])
def test_top_k_replaces_the_probability_columns(k):
    X, y = blobs(900, classes=30)
    model = sg.fit(X, y)
    table, proba = sg.score_batches(model, X, top_k=k).read_all(), model.predict_proba(X)
    assert table.num_columns == 1 + 2 * min(k, 30)
    assert (np.column_stack(table.columns[1::2]) == np.argsort(-proba, axis=1)[:, :k]).all()
    assert_close(np.column_stack(table.columns[2::2]), -np.sort(-proba, axis=1)[:, :k], 0)


def test_kept_columns_may_be_of_any_type(model, rows, tmp_path):
    extra = {
        "nested": [{"a": [1.5, None]}] * 600,
        "kind": pa.array(["a", None] * 300).dictionary_encode(),
    }
    path = write(tmp_path / "site=7" / "a.parquet", table := table_of(*rows, **extra))
    sg.score(model, path, tmp_path / "out", keep=["nested", "kind", "site", "x0"], outputs=[])
    expected = table.select(["nested", "kind", "x0"]).append_column("site", [[7] * 600])
    assert pq.read_table(tmp_path / "out").to_pylist() == expected.to_pylist()


def test_nulls_are_integrated_out(model, rows, tmp_path):
    X, y = rows
    X[::3, 1], X[:, 4] = np.nan, np.nan
    table = table_of(X[:, :4], y, x4=pa.nulls(600)).set_column(
        1, "x1", pa.array(X[:, 1], from_pandas=True)
    )
    scores = sg.score_batches(model, write(tmp_path / "a.parquet", table)).read_all()
    assert_close(proba_of(scores), model.predict_proba(X), 0)


def test_no_rows_give_the_full_schema(model, rows, tmp_path):
    path = write(tmp_path / "a.parquet", table_of(*rows)[:0])
    assert sg.score(model, path, tmp_path / "out", keep=["label"]) == 0
    assert pq.read_schema(tmp_path / "out").names == [
        "label",
        "prediction",
        "proba_ant",
        "proba_bee",
        "proba_cat",
    ]


def test_a_kept_column_cannot_shadow_an_output(model, rows):
    with pytest.raises(sg.InputError, match="kept column 'prediction'"):
        sg.score_batches(model, table_of(*rows, prediction=rows[1]), keep=["prediction"])


def test_batches_feed_duckdb_and_polars(model, file, rows):
    expected = model.predict_proba(rows[0])[:, 0].sum()
    relation = duckdb.from_arrow(sg.score_batches(model, file))
    assert relation.sum("proba_ant").fetchall()[0][0] == pytest.approx(expected)
    assert pl.DataFrame(sg.score_batches(model, file))["proba_ant"].sum() == pytest.approx(expected)


def test_an_abandoned_reader_does_not_hang_the_exit(large_folder):
    code = f"""
import streamgda as sg
model = sg.fit({str(large_folder / "00.parquet")!r}, "label")
reader = sg.score_batches(model, {str(large_folder)!r})
print(len(reader.read_next_batch()))
"""
    assert int(run_python(code, timeout=120)) > 0


def test_nested_polars_text_passes_a_filter(model, rows):
    frame = pl.from_arrow(table_of(*rows, tags=[["a"]] * 600, who=[{"name": "b"}] * 600))
    scores = sg.score_batches(model, frame, keep=["tags", "who"], filters=[("x0", ">", 0)])
    assert pl.DataFrame(scores)["tags", "who"].equals(frame.filter(pl.col("x0") > 0)["tags", "who"])


def test_a_kept_column_that_no_one_type_holds_is_named(model, rows, tmp_path):
    write(tmp_path / "a.parquet", table_of(*rows, id=np.full(600, 2**53 + 1)))
    write(tmp_path / "b.parquet", table_of(*rows, id=np.full(600, 0.5)))
    with pytest.raises(sg.InputError, match="a.parquet: column 'id'.*one type"):
        sg.score_batches(model, tmp_path.glob("*.parquet"), keep=["id"]).read_all()


def test_kept_ids_and_vectors_take_bounded_memory(tmp_path):
    def peak(rows):
        X, y = blobs(rows, 2)
        vectors = pa.FixedSizeListArray.from_arrays(np.zeros(40 * rows, "f4"), 40)
        table = table_of(X, y, id=np.char.zfill(np.arange(rows).astype(str), 36), v=vectors)
        path = str(write(tmp_path / "a.parquet", table, row_group_size=rows))
        return int(run_python(f"""
import pyarrow as pa, streamgda as sg
model = sg.fit({path!r}, "label", exclude=["v"])
sum(map(len, sg.score_batches(model, {path!r}, keep=["id", "v"], threads=1)))
print(pa.default_memory_pool().max_memory())
"""))  # fmt: skip

    assert peak(1_000_000) < 1.3 * peak(250_000)


@pytest.mark.parametrize("threads", [1, 2])
def test_gaps_and_unseen_values_are_counted_by_column(tmp_path, threads):
    X, y = blobs(900, 3)
    known = {"site": ["wood", "field", None] * 300, "floor": [1, 2] * 450}
    model = sg.fit(table_of(X, y, **known), "label", categorical=list(known))
    X[::7, 0], X[::5, 2] = np.nan, np.nan
    table = table_of(X, y, site=["wood", "moor", None, "fen"] * 225, floor=[1, 2, 3] * 300)
    table = table.set_column(0, "x0", pa.array(X[:, 0], from_pandas=True))  # nulls, not NaN
    for start in (0, 300, 600):
        write(tmp_path / "rows" / f"{start}.parquet", table[start : start + 300])
    frame = table.to_pandas()
    gaps = frame[["x0", "x2"]].isna()
    unseen = {name: (~frame[name].dropna().isin(known[name])).sum() for name in known}
    for source in (tmp_path / "rows", frame):
        scored = sg.score(model, source, tmp_path / "out.parquet", threads=threads)
        assert (scored, scored.incomplete_rows) == (900, gaps.any(axis=1).sum())
        assert list(scored.missing.items()) == list(gaps.sum()[["x2", "x0"]].items())
        assert scored.unseen == unseen


def test_a_vector_is_one_column_and_an_unused_level_is_no_value(tmp_path):
    vectors = [[0.0, 1], [1, 3], [2, 0], [5, 5]]
    model = sg.fit(pa.table({"v": vectors, "c": ["a"] * 4}), [0, 0, 0, 1], categorical="c")
    levels = pa.DictionaryArray.from_arrays([0, 0, 0], ["a", "b"])
    new = pa.table({"v": [None, [1.0, None], [1.0, 2.0]], "c": levels})
    scored = sg.score(model, new, tmp_path / "out.parquet")
    assert scored.describe() == {"rows": 3, "incomplete_rows": 2, "missing": {"v": 2}, "unseen": {}}


def test_the_result_is_still_the_number_of_rows(model, rows, tmp_path):
    X, _ = rows
    X[:2, 1] = np.nan
    scored = sg.score(model, X, tmp_path / "out.parquet")
    assert (str(scored), f"{scored}", f"{scored:5,}") == ("600", "600", "  600")
    assert (json.dumps(scored), scored + 1, 1 + scored, 0.5 + scored) == ("600", 601, 601, 600.5)
    expected = "Scored(rows=600, incomplete_rows=2, missing={'x1': 2}, unseen={})"
    assert repr(scored) == repr(pickle.loads(pickle.dumps(scored))) == expected
    assert sum([scored, scored]).missing == {"x1": 4}
