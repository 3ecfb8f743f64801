import os
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests.helpers import assert_close, assert_same_stats, footers_only, table_of, write


def by_duckdb(table, path, hive):
    duckdb.from_arrow(table).write_parquet(str(path), partition_by=["label"] if hive else None)


WRITERS = {
    "pyarrow": lambda t, path, hive: pq.write_to_dataset(t, path, ["label"] if hive else None),
    "pandas": lambda t, path, hive: t.to_pandas().to_parquet(
        path, partition_cols=["label"] if hive else None
    ),
    "Polars": lambda t, path, hive: pl.from_arrow(t).write_parquet(
        path, partition_by="label" if hive else None
    ),
    "DuckDB": by_duckdb,
}


@pytest.mark.parametrize("hive", [False, True])
@pytest.mark.parametrize("writer", WRITERS)
def test_every_writer_gives_the_same_statistics(tmp_path, rows, writer, hive):
    X, y = rows
    labels = [None, *np.char.add(y, " é/=%").tolist()[1:]]
    table = table_of(X[:, :2], labels, vector=X[:, 2:].tolist())
    WRITERS[writer](table, tmp_path / "data", hive)
    stats = sg.scan(tmp_path / "data", "label")
    assert stats.features.tolist() == ["x0", "x1", "vector[0]", "vector[1]", "vector[2]"]
    assert_same_stats(stats, sg.Stats().update(X, labels))


@pytest.mark.parametrize(
    ("folders", "classes"), [(["2", "10", "-1"], [-1, 2, 10]), (["01", "1", "2"], ["01", "1", "2"])]
)
def test_hive_labels_are_integers_only_if_spelt_so(tmp_path, folders, classes):
    for name in folders:
        write(tmp_path / "year=2024" / f"y={name}" / "0.parquet", {"x": [1.0, 2.0]})
    for source in (tmp_path, tmp_path / "*" / "y=*", tmp_path / "**" / "*.parquet"):
        stats = sg.scan(source, "y")
        assert (stats.classes.tolist(), stats.features.tolist()) == (classes, ["x"])
        assert stats.ledger.left_out == {"year": "partition key"}


def test_a_saved_index_is_no_feature(tmp_path, rows):
    frame = table_of(*rows).to_pandas().query("x0 > 0")
    for name in (None, "row"):
        frame.rename_axis(name).to_parquet(tmp_path / "a.parquet")
        model = sg.fit(tmp_path / "a.parquet", "label")
        assert len(model.features) == 5
        assert "Left out, pandas index" in model.summary()


def test_what_is_no_data_is_passed_over(file, rows):
    folder = file.parent
    for name in ("_SUCCESS", ".rows.parquet.crc", "README.md", "rows.csv", "_temporary/0.parquet"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("a,b")
    (folder / "nothing.parquet").touch()
    write(folder / "empty.parquet", {"other": pa.array([], pa.int8())})
    (folder / "link.parquet").symlink_to(file)
    source = [folder, file, folder / "*.parquet", f"{folder}/./{file.name}", file.as_uri()]
    assert_same_stats(sg.scan(source, "label"), sg.Stats().update(*rows))


@pytest.mark.parametrize(
    "name", ["a[1].parquet", "a b é.parquet", "x[0-9]/*.parquet", "part-0", "0.c000"]
)
def test_odd_paths_are_read_as_they_are(tmp_path, rows, name):
    path = write(tmp_path / "data [old]" / name, table_of(*rows))
    write(tmp_path / "data o" / "a1.parquet", table_of(*rows))
    assert [sg.scan(s, "label").rows for s in (path, path.parent, path.parent / "*")] == [600] * 3


def test_files_are_matched_by_name_and_never_narrowed(tmp_path):
    write(tmp_path / "a.parquet", {"u": np.int32([1, 2]), "v": [5, 6], "label": np.int8([0, 1])})
    write(tmp_path / "b.parquet", {"label": [0, 300], "v": [7.5, 8.0], "u": [0.25, 1e10]})
    stats = sg.scan(tmp_path, "label")
    assert stats.means.tolist() == [[0.625, 6.25], [2, 6], [1e10, 8]]
    kept = sg.score_batches(sg.Model(stats, shrinkage=1), tmp_path, keep=["u"]).read_all()
    assert kept["u"].to_pylist() == [1, 2, 0.25, 1e10]


@pytest.mark.parametrize("odd_one", ["a", "c"])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"label": ["ant"], "x0": [1.0]}, "has no column 'x1'"),
        ({"label": ["ant"], "x0": [1.0], "x1": ["1"]}, "column 'x1' holds string"),
        ({"x0": [1.0], "x1": [1.0]}, "has no column 'label'"),
        (
            {"label": ["ant"], "x0": [1.0], "x1": pa.array([None], pa.float64())},
            "'x1' has missing.*drop",
        ),
    ],
)
def test_footers_are_checked_before_any_row(tmp_path, rows, odd_one, columns, message):
    footers_only(write(tmp_path / "b.parquet", table_of(rows[0][:, :2], rows[1])))
    footers_only(write(tmp_path / f"{odd_one}.parquet", columns))
    with pytest.raises(sg.InputError, match=f"{odd_one}.parquet.*{message}"):
        sg.scan(tmp_path, "label", missing="error")


@pytest.mark.parametrize("option", ["label", "features", "exclude", "categorical", "weights"])
def test_a_misspelt_column_gets_a_suggestion(tmp_path, option):
    path = write(tmp_path / "a.parquet", {"Petal length": [1.0], "label": [0]})
    with pytest.raises(sg.InputError, match="Did you mean 'Petal length'"):
        sg.scan(path, **{"label": "label", option: "petal_lenght"})


def test_every_numeric_type_is_a_feature(tmp_path):
    table = {
        "decimal": [Decimal("0.10"), Decimal("0.10")],
        "half": np.float16([1, 2]),
        "flag": [True, False],
        "unsigned": np.uint64([2**63, 2**63]),
        "coded": pa.array([4, 6]).dictionary_encode(),
        "a.b": [1, 3],
        "a": [{"b": 100}, {"b": 200}],
        "when": pd.to_datetime(["2024-01-01"] * 2),
        "label": [0, 0],
    }
    for source in (
        write(tmp_path / "a.parquet", table),
        pa.table(table),
        pa.table(table).to_pandas(),
    ):
        stats = sg.scan(source, "label")
        assert stats.means.tolist() == [[0.1, 1.5, 0.5, 2**63, 5, 2]]
        assert list(stats.ledger.left_out) == ["a", "when"]


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 5)]
)
def test_lists_may_be_sliced_null_or_hold_nulls(tmp_path, rows, kind):
    X, y = rows
    lists = X.tolist()
    lists[3], lists[4][1] = None, None
    table = pa.table({"v": pa.array(lists, kind), "label": y}).slice(3)
    X[3], X[4, 1] = np.nan, np.nan
    for source in (table, table.to_pandas(), write(tmp_path / "a.parquet", table)):
        model = sg.fit(source, "label", missing="drop")
        assert_same_stats(model.stats, sg.Stats("pooled").update(X[5:], y[5:]))
    assert_close(model.predict_proba(table), model.predict_proba(X[3:]), 0)
    some = sg.scan(source, "label", exclude=["v[1]"], missing="drop")
    assert_same_stats(some, sg.Stats().update(X[4:, [0, 2, 3, 4]], y[4:]))


def test_a_list_that_changes_length_is_named(tmp_path):
    table = {"v": [[1.0, 2.0]] * 250 + [[1.0]], "label": [0] * 251}
    with pytest.raises(sg.InputError, match="a.parquet: column 'v', row 250, has 1 elements"):
        sg.scan(write(tmp_path / "a.parquet", table, row_group_size=100), "label")


def test_incomplete_rows_are_refused_or_counted_by_class(tmp_path, rows):
    X, y = rows
    X[np.flatnonzero(y == "bee")[:7], 2] = np.nan
    path, whole = write(tmp_path / "a.parquet", table_of(X, y)), ~np.isnan(X[:, 2])
    with pytest.raises(
        sg.InputError, match=f"a.parquet: column 'x2', row {np.argmin(whole)}, .*drop"
    ):
        sg.fit(path, "label", missing="error")
    model = sg.fit(path, "label", missing="drop")
    assert_same_stats(model.stats, sg.Stats("pooled").update(X[whole], y[whole]))
    assert "Skipped 7 incomplete rows: 7 of 'bee'" in model.summary()


def test_nulls_in_rows_that_do_not_count_are_no_fault(tmp_path):
    table = {"x": [1.0, 2.0, None], "label": [0, 0, None], "all": [0, 0, 0], "w": [1, 1, 0]}
    path = write(tmp_path / "a.parquet", table)
    assert sg.scan(path, "label").rows == 2
    assert sg.scan(path, "all", features=["x"], weights="w").rows == 2
    assert sg.scan(path, "all", features=["x"], filters=[("w", "=", 1)]).rows == 2


@pytest.mark.parametrize("missing", ["error", "drop"])
def test_an_infinite_value_is_located_even_through_a_filter(tmp_path, rows, missing):
    X, y = rows
    X[431, :2] = 1, np.inf
    path = write(tmp_path / "a.parquet", table_of(X, y), row_group_size=100)
    with pytest.raises(sg.InputError, match="a.parquet: column 'x1', row 431, is infinite"):
        sg.scan(path, "label", missing=missing, filters=[("x0", ">", 0)])


@pytest.mark.parametrize("damage", ["truncated", "checksum"])
def test_a_damaged_file_is_named_and_leaves_no_output(tmp_path, rows, damage):
    model, folder = sg.fit(*rows), tmp_path / "data"
    write(folder / "a.parquet", table_of(*rows))
    path = write(folder / "b.parquet", table_of(*rows), write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content[:-100] if damage == "truncated" else content)
    for job in (lambda: sg.fit(folder, "label"), lambda: sg.score(model, folder, tmp_path / "out")):
        with pytest.raises(sg.InputError, match=f"b.parquet .*{damage}"):
            job()
    assert os.listdir(tmp_path) == ["data"]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.xlsx", "a.xlsx", "a spreadsheet.*read_excel"),
        ("a.xlsx", "b.parquet", "b.parquet doesn't exist"),
        ("a.xlsx", "*.parquet", "no Parquet files"),
        ("_delta_log/0.json", "", "Delta table"),
    ],
)
def test_other_sources_are_named_for_what_they_are(tmp_path, name, source, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"PK\3\4 and so on")
    with pytest.raises(sg.InputError, match=message):
        sg.scan(tmp_path / source, "label")


def test_a_folder_above_the_source_hides_no_column(tmp_path, rows):
    path = write(tmp_path / "x0=1" / "data" / "a.parquet", table_of(*rows))
    assert [len(sg.scan(source, "label").features) for source in (path, path.parent)] == [5, 5]


def test_a_link_to_nothing_is_refused(file):
    file.with_name("absent.parquet").symlink_to("nowhere")
    with pytest.raises(sg.InputError, match="absent.parquet is a link to nothing"):
        sg.scan(file.parent, "label")


def test_a_hidden_link_to_nothing_is_passed_over(file):
    file.with_name(".#rows.parquet").symlink_to("an editor's lock")
    assert sg.scan(file.parent, "label").rows == 600
