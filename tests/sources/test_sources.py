import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests.helpers import assert_close, assert_same_stats, proba_of, run_python, table_of, write

SOURCES = {
    "path": lambda file: file,
    "list": lambda file: [str(file)],
    "table": pq.read_table,
    "batch": lambda file: pq.read_table(file).combine_chunks().to_batches()[0],
    "reader": lambda file: pq.read_table(file).to_reader(70),
    "pandas": lambda file: pq.read_table(file).to_pandas(),
    "Polars": pl.read_parquet,
    "lazy Polars": pl.scan_parquet,
    "DuckDB": lambda file: duckdb.read_parquet(str(file)),
    "dataset": ds.dataset,
    "filtered dataset": lambda file: ds.dataset(file).filter(ds.field("x0") < 99),
    "dataset in memory": lambda file: ds.dataset(pq.read_table(file)),
}


@pytest.mark.parametrize("kind", [*SOURCES, "array", "memory map"])
def test_every_source_works_in_every_job(file, rows, tmp_path, kind):
    X, y = rows
    np.save(tmp_path / "X.npy", X)
    arrays = {"array": lambda _: X, "memory map": lambda _: np.load(tmp_path / "X.npy", "r")}
    source, label = lambda: {**SOURCES, **arrays}[kind](file), y if kind in arrays else "label"
    model = sg.fit(X, y, "qda")

    assert_same_stats(sg.scan(source(), label), model.stats)
    assert sg.score(model, source(), tmp_path / "out.parquet") == 600
    assert_close(proba_of(pq.read_table(tmp_path / "out.parquet")), model.predict_proba(X), 0)
    assert sg.evaluate(model, source(), label).accuracy == np.mean(model.predict(X) == y)
    found, expected = sg.leave_one_out(model, source(), label), sg.leave_one_out(model, X, y)
    assert found.read_all().equals(expected.read_all())
    grid = {"kind": ["lda", "nb"]}
    if kind == "reader":
        with pytest.raises(sg.InputError, match="only once"):
            sg.tune(source(), label)
    else:
        losses = [sg.tune(*data, grid=grid).table["log_loss"] for data in ((source(), label), rows)]
        assert_close(*losses)


def test_frames_are_matched_by_name(rows):
    X, y = rows
    table, model = table_of(X, y), sg.fit(table_of(X, y), "label")
    shuffled = table.select(table.column_names[::-1])
    for frame in (shuffled, shuffled.to_pandas(), pl.from_arrow(shuffled)):
        assert_close(model.predict_proba(frame), model.predict_proba(X), 0)
    with pytest.raises(sg.InputError, match="no column 'x3'"):
        model.predict(table.drop_columns("x3"))


def test_a_dataset_keeps_its_own_partitioning_and_row_groups(tmp_path, rows):
    by_folder = ds.partitioning(pa.schema([("label", pa.string())]))
    ds.write_dataset(
        table_of(*rows), tmp_path, format="parquet", partitioning=by_folder, max_rows_per_group=50
    )
    dataset = ds.dataset(tmp_path, partitioning=by_folder)
    assert_same_stats(sg.scan(dataset, "label"), sg.Stats().update(*rows))
    some = [fragment.subset(row_group_ids=[1]) for fragment in dataset.get_fragments()]
    part = ds.FileSystemDataset(some, dataset.schema, dataset.format, dataset.filesystem)
    assert sg.scan(part, "label").rows == len(part.to_table()) < 600


def test_a_datasets_first_file_narrows_nothing(tmp_path):
    write(tmp_path / "a.parquet", {"x": np.int32([1]), "label": [0]})
    write(tmp_path / "b.parquet", {"x": [0.5], "label": [0]})
    assert sg.scan(ds.dataset(tmp_path), "label").means.item() == 0.75


def test_the_summary_names_every_column_left_out(rows):
    table = table_of(*rows, id=np.arange(600), note=["a"] * 600, w=np.ones(600))
    model = sg.fit(table, "label", features=["x3", "x0", "id"], exclude=["id"], weights="w")
    assert model.features.tolist() == ["x3", "x0"]
    assert set(model.describe()["left_out"]) == {"x1", "x2", "x4", "id", "note", "w"}
    with pytest.raises(sg.InputError, match="'label' is the label"):
        sg.fit(table, "label", features=["label"])


def test_fit_keeps_the_least_scatter(file):
    kept = [sg.fit(file, "label", kind).stats.scatter for kind in ("lda", "qda", "nb")]
    assert kept == ["pooled", "class", "diagonal"]
    with pytest.raises(sg.InputError, match='scatter="class"'):
        sg.fit(file, "label", "qda", scatter="pooled")


def test_memory_does_not_grow_with_the_rows(large_folder, tmp_path):
    def peak(pattern):
        source = str(large_folder / pattern)
        return int(run_python(f"""
import pyarrow as pa, streamgda as sg, sys
sg.score(sg.fit({source!r}, "label", threads=2), {source!r}, {str(tmp_path / "out")!r}, threads=2)
assert not {{"pandas", "sklearn", "matplotlib"}} & set(sys.modules)
print(pa.default_memory_pool().max_memory())
"""))  # fmt: skip

    assert peak("*.parquet") < 1.5 * peak("0[01].parquet")


def test_an_arrays_columns_keep_their_names_in_any_order(rows):
    X, y = rows
    stats = sg.scan(X[:, :3], y, features=["x2", "x0", "x1"])
    assert_same_stats(stats.select(["x0", "x1", "x2"]), sg.Stats().update(X[:, :3], y))


def test_update_passes_over_a_saved_index(rows):
    frame = table_of(*rows).to_pandas().query("x0 > 0").rename_axis("row")
    assert len(sg.Stats().update(pa.Table.from_pandas(frame), "label").features) == 5


def test_tune_notices_a_stream_that_ran_dry(rows):
    class Once:
        reader = table_of(*rows).to_reader()

        def __arrow_c_stream__(self, requested_schema=None):
            return self.reader.__arrow_c_stream__()

    with pytest.raises(sg.InputError, match="only once"):
        sg.tune(Once(), "label")
