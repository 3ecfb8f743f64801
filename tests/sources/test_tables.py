"""Table formats keep dead rows in their folders."""

import deltalake
import duckdb
import polars as pl
import pyarrow.dataset as ds
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import streamgda as sg
from tests.helpers import assert_same_stats, table_of, write


def assert_refused_by_every_route(folder, message):
    files = sorted(folder.rglob("*.parquet"))
    link = folder.parent / "link.parquet"
    link.symlink_to(files[0])
    routes = [folder, folder.parent, folder / "**" / "*.parquet", files[0].parent, files, link]
    dataset = ds.dataset(files)
    routes += [dataset, dataset.filter(ds.field("x0") > 0), dataset.replace_schema(dataset.schema)]
    glob = f"{folder}/**/*.parquet"
    for source in (*routes, pl.scan_parquet(glob), duckdb.read_parquet(glob)):
        with pytest.raises(sg.InputError, match=message):
            sg.scan(source, "label")


def test_a_delta_table_is_read_through_its_log(tmp_path, rows):
    table, folder = table_of(*rows, site=["a", "b"] * 300), tmp_path / "table"
    for part in (table[:400], table[400:]):
        deltalake.write_deltalake(folder, part, mode="overwrite", partition_by=["site"])
    assert_refused_by_every_route(folder, r"Delta table.*DeltaTable\(path\).to_pyarrow_dataset")
    live = deltalake.DeltaTable(folder).to_pyarrow_dataset()
    for source in (live, pl.scan_delta(str(folder))):
        assert_same_stats(sg.scan(source, "label"), sg.scan(table[400:], "label"))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_iceberg_table_is_read_through_its_catalogue(tmp_path, rows):
    table = table_of(*rows)
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("space")
    iceberg = catalog.create_table("space.rows", table.schema)
    iceberg.append(table[:400])
    iceberg.overwrite(table[400:])
    assert_refused_by_every_route(tmp_path / "space" / "rows", "Iceberg.*to_arrow_batch_reader")
    live = iceberg.scan().to_arrow_batch_reader()
    assert_same_stats(sg.scan(live, "label"), sg.scan(table[400:], "label"))


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("_spark_metadata/0", "Spark stream"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("schema/schema-0", "Paimon"),
        ("metadata/v2.metadata.json", "Iceberg"),
    ],
)
def test_other_formats_are_known_by_their_layout(tmp_path, rows, marker, message):
    folder = tmp_path / "table"
    write(folder / "day=1" / "0.parquet", table_of(*rows))
    (folder / marker).parent.mkdir()
    (folder / marker).touch()
    assert_refused_by_every_route(folder, message)


def test_a_ducklake_is_known_by_its_names(tmp_path, rows):
    name = "ducklake-0197b2a4-6f1e-7c3a-9d52-3b1f0c8e4a77.parquet"
    write(tmp_path / "main" / "rows" / name, table_of(*rows))
    with pytest.raises(sg.InputError, match="DuckLake.*relation"):
        sg.scan(tmp_path, "label")


def test_a_folder_called_metadata_is_no_table(file):
    (file.parent / "metadata").mkdir()
    (file.parent / "metadata" / "rows.metadata.json").write_text("{}")
    assert sg.scan(file.parent, "label").rows == 600
