"""Types and conventions that other tools put into files and frames."""

import base64
import datetime as dt
import json
import uuid

import deltalake
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe
import pytest

import streamgda as sg
from tests.helpers import assert_close, assert_same_stats, table_of, write

SPARK = {"use_deprecated_int96_timestamps": True, "store_schema": False}


@pytest.fixture
def model(rows):
    return sg.fit(*rows)


@pytest.mark.parametrize("route", [lambda path: path, ds.dataset])
@pytest.mark.parametrize(
    "times",
    [
        pa.array([dt.datetime(2026, 1, 1), dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1)] * 200),
        pa.array([1767225600 * 10**9, 1767225600 * 10**9 + 1, None] * 200, pa.timestamp("ns")),
    ],
)
def test_int96_gives_the_stored_instant(tmp_path, rows, model, times, route):
    path = write(tmp_path / "data" / "a.parquet", table_of(*rows, until=times), **SPARK)
    later = [("until", ">", "2026-01-01")]
    assert sg.score(model, route(path), tmp_path / "out", keep=["until"], filters=later) == 200
    assert pq.read_table(tmp_path / "out")["until"].combine_chunks().equals(times[1::3])


def test_a_dataset_that_would_misread_int96_is_refused(tmp_path, rows, model):
    path = write(
        tmp_path / "data" / "a.parquet",
        table_of(*rows, until=[dt.datetime(9999, 1, 1)] * 600),
        **SPARK,
    )
    filtered = ds.dataset(path).filter(ds.field("x0") < 99)
    with pytest.raises(sg.InputError, match="INT96 times outside"):
        sg.score(model, filtered, tmp_path / "out", keep=["until"])
    assert sg.score(model, filtered, tmp_path / "out") == 600


def test_a_filtered_datasets_partition_keys_are_no_features(tmp_path, rows):
    pq.write_to_dataset(table_of(*rows, year=[2025, 2026] * 300), tmp_path, ["year"])
    filtered = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("x0") < 99)
    assert sg.scan(filtered, "label").features.tolist() == sg.scan(*rows).features.tolist()


def test_a_key_beyond_int64_is_filtered_like_a_column(tmp_path):
    for key in (5, 2**63 + 5, 2**63 + 6):
        write(tmp_path / f"k={key}" / "0.parquet", {"x": [1.0], "label": [key % 10]})
    for test, rows in (("=", 1), ("<=", 2), (">", 1)):
        assert sg.scan(tmp_path, "label", filters=[("k", test, 2**63 + 5)]).rows == rows


@pytest.mark.parametrize(
    ("others", "writer", "classes"),
    [(["1", "2"], "pyarrow", [1, 2]), (["a"], "DuckDB", ["a"]), (["a"], "pyarrow", ["NULL", "a"])],
)
def test_a_folder_called_null(tmp_path, others, writer, classes):
    for value in [*others, "NULL"]:
        path = write(tmp_path / f"k={value}" / "0.parquet", {"x": [1.0]})
        if writer == "DuckDB":
            duckdb.sql("SELECT 1.0 AS x").write_parquet(str(path))
    assert sg.scan(tmp_path, "k").classes.tolist() == classes


def test_hugging_face_marks_an_unlabelled_row_with_minus_one(tmp_path):
    info = {"info": {"features": {"label": {"names": ["a", "b"], "_type": "ClassLabel"}}}}
    plain = pa.table({"x": [0.0, 1, 5, 6, None], "label": [0, 0, 1, 1, -1]})
    table = plain.replace_schema_metadata({"huggingface": json.dumps(info)})
    path = write(tmp_path / "a.parquet", table)
    model = sg.Model(sg.Stats().update(table, "label"))
    for source in (lambda: path, lambda: ds.dataset(path), lambda: table, table.to_reader):
        assert_same_stats(sg.scan(source(), "label"), model.stats)
        assert sg.evaluate(model, source(), "label").unlabelled_rows == 1
    assert model.classes.tolist() == [0, 1]
    assert sg.score_batches(model, path, keep=["label"]).read_all()["label"][4].as_py() == -1
    assert sg.scan(plain, "label", features=[], categorical=["x"]).classes.tolist() == [-1, 0, 1]


@pytest.mark.parametrize("text", ["{", "[]", '{"index_columns": 3}', b"\xff"])
def test_broken_metadata_says_nothing(tmp_path, rows, text):
    table = table_of(*rows).replace_schema_metadata({"pandas": text, "huggingface": text})
    for source in (table, write(tmp_path / "a.parquet", table)):
        assert_same_stats(sg.scan(source, "label"), sg.scan(*rows))


def test_uuid_and_json_columns_keep_their_types(tmp_path, rows, model):
    path, table = str(tmp_path / "a.parquet"), table_of(*rows, n=np.arange(600))
    extra = """md5(label)::UUID AS kind, md5((n % 7)::TEXT)::UUID AS site, '{"a": 1}'::JSON AS j"""
    duckdb.from_arrow(table).select(f"* EXCLUDE (n), {extra}").write_parquet(path)
    for source in (path, ds.dataset(path)):
        sg.score(model, source, tmp_path / "out", keep=["kind", "j"], outputs=[])
        assert duckdb.read_parquet(str(tmp_path / "out")).types == ["UUID", "JSON"]
        assert pq.read_table(tmp_path / "out").to_pylist()[0]["j"] == '{"a": 1}'
    tuning = sg.tune(path, "kind", groups="site", grid={"kind": "lda"}, calibrate=False)
    tuning.best.save(tmp_path / "a.gda")
    by_uuid = sg.Model.load(tmp_path / "a.gda")
    assert isinstance(by_uuid.classes[0], uuid.UUID)
    assert sg.evaluate(by_uuid, path, "kind").accuracy == sg.evaluate(model, path, "label").accuracy
    assert sg.score_batches(by_uuid, path).schema.field("prediction").type == pa.uuid()


def test_a_nan_label_excuses_an_incomplete_row(tmp_path):
    table = {"x": [1.0, 2.0, None], "label": [0.0, 0.0, np.nan]}
    assert sg.scan(write(tmp_path / "a.parquet", table), "label").rows == 2


def test_a_label_that_is_not_utf8_is_named(tmp_path):
    labels = pa.array([b"caf\xe9", b"tea"]).view(pa.string())
    path = write(tmp_path / "a.parquet", {"x": [1.0, 2.0], "label": labels})
    X, escaped = [[1.0], [2.0]], ["caf\udce9", "tea"]
    for data in ((path, "label"), (X, escaped), (X, np.array(escaped))):
        with pytest.raises(sg.InputError, match="caf.*isn't UTF-8"):
            sg.scan(*data)


def test_whole_numbers_name_a_frames_columns(rows):
    X, y = rows
    frame = pd.DataFrame(X[:, :4]).assign(label=y, w=2).set_axis(range(6), axis=1)
    expected = sg.scan(X[:, :4], y, weights=np.full(600, 2))
    assert_same_stats(sg.scan(frame, 4, weights=5, filters=[(5, "=", 2)]), expected)
    assert_same_stats(sg.Stats().update(frame, 4, 5), expected)
    assert sg.fit(frame, 4, exclude=5).features.tolist() == ["0", "1", "2", "3"]


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_types_that_arrow_lacks(rows, model, lazy):
    frame = pl.from_arrow(table_of(*rows)).with_columns(
        hash=pl.lit(2**126, pl.Int128), pair=pl.concat_arr("label", "label")
    )
    source = frame.lazy() if lazy else frame
    assert_same_stats(sg.scan(source, "label"), sg.scan(*rows))
    assert_close(model.predict_proba(frame), model.predict_proba(rows[0]), 0)
    scores = sg.score_batches(model, source, keep=["hash", "pair"], filters=[("x0", ">", 0)])
    kept = pl.DataFrame(scores)
    assert kept["pair"].equals(frame.filter(pl.col("x0") > 0)["pair"])
    assert int(kept["hash"][0]) == 2**126


def test_an_old_polars_is_told_the_least_version(rows, monkeypatch):
    monkeypatch.delattr(pl.LazyFrame, "collect_batches")
    with pytest.raises(sg.InputError, match="Polars 1.34 or later"):
        sg.scan(pl.from_arrow(table_of(*rows)).lazy(), "label")


@pytest.mark.parametrize("form", ["csv", "feather"])
def test_a_dataset_of_another_format(tmp_path, rows, form):
    by_label = {"partitioning": ["label"], "partitioning_flavor": "hive"}
    ds.write_dataset(table_of(*rows), tmp_path, format=form, **by_label)
    dataset = ds.dataset(tmp_path, format=form, partitioning="hive")
    assert_same_stats(sg.scan(dataset, "label"), sg.scan(*rows))


def test_a_datasets_own_schema_decides(tmp_path, rows):
    X, y = rows
    old = table_of(X[:300, :2], y[:300], text=X[:300, 2].astype(str), gone=X[:300, 4])
    write(tmp_path / "a.parquet", old)
    write(tmp_path / "b.parquet", table_of(X[300:, :4], y[300:], text=X[300:, 2].astype(str)))
    kinds = {"x1": "f4", "x0": "f8", "text": "f8", "x3": "f8", "label": "string"}
    dataset = ds.dataset(tmp_path, schema=pa.schema(kinds.items()))
    for filters in (None, [("text", "<", -1)], [("x3", "not in", [1.0])]):
        options = {"missing": "drop", "filters": filters}
        found, expected = (sg.fit(d, "label", **options) for d in (dataset, dataset.to_table()))
        assert found.features.tolist() == ["x1", "x0", "text", "x3"]
        assert found.describe()["incomplete_rows"] == expected.describe()["incomplete_rows"]
        assert_same_stats(found.stats, expected.stats)


def test_a_delta_table_with_an_empty_column_and_a_new_one(tmp_path, rows):
    X, y = rows
    first = table_of(X[:300, :2], y[:300], x2=pa.nulls(300, pa.float64()), same=np.ones(300))
    deltalake.write_deltalake(tmp_path, first, partition_by=["label"])
    second = table_of(X[300:], y[300:], same=np.ones(300))
    deltalake.write_deltalake(tmp_path, second, mode="append", schema_mode="merge")
    found = sg.scan(deltalake.DeltaTable(tmp_path).to_pyarrow_dataset(), "label", missing="drop")
    assert len(found.features) == 6
    assert_same_stats(found, sg.scan(second, "label").select(found.features))


class _KeysInTheClear(pe.KmsClient):
    def wrap_key(self, key, master):
        return base64.b64encode(key)

    def unwrap_key(self, wrapped, master):
        return base64.b64decode(wrapped)


@pytest.mark.parametrize("plain_footer", [False, True])
def test_encrypted_files(tmp_path, rows, plain_footer):
    table = table_of(*rows, secret=np.arange(600.0))
    factory, kms = pe.CryptoFactory(lambda _: _KeysInTheClear()), pe.KmsConnectionConfig()
    config = pe.EncryptionConfiguration(
        "footer", column_keys={"key": ["secret"]}, plaintext_footer=plain_footer
    )
    properties = factory.file_encryption_properties(kms, config)
    path = write(tmp_path / "a.parquet", table, encryption_properties=properties)
    keys = ds.ParquetDecryptionConfig(factory, kms, pe.DecryptionConfiguration())
    options = ds.ParquetFragmentScanOptions(decryption_config=keys)
    dataset = ds.dataset(path, format=ds.ParquetFileFormat(default_fragment_scan_options=options))
    assert_same_stats(sg.scan(dataset, "label"), sg.scan(table, "label"))
    for filters in (None, [("secret", "<", 9)]):
        with pytest.raises(sg.InputError, match="(?i)crypt"):
            sg.scan(path, "label", filters=filters)
    for filters in (None, [("x0", "<", 99)]) if plain_footer else ():
        found = sg.scan(path, "label", exclude=["secret"], filters=filters)
        assert_same_stats(found, sg.scan(*rows))
