"""An output never replaces an input, and by default only its own kind."""

import os
import shutil

import duckdb
import fsspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from fsspec.implementations.dirfs import DirFileSystem
from pyarrow import fs

import streamgda as sg
from streamgda.cli.commands import streamgda
from streamgda.storage import parts
from streamgda.storage import scores as writing
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location
from tests.helpers import table_of, write


@pytest.fixture
def model(rows):
    return sg.fit(*rows)


@pytest.fixture
def here(tmp_path, rows, model, monkeypatch):
    """The working folder, with the same rows in several forms."""
    monkeypatch.chdir(tmp_path)
    table = table_of(*rows)
    for i in range(3):
        write(tmp_path / "data" / f"{i}.parquet", table[200 * i : 200 * (i + 1)])
    pyarrow.csv.write_csv(table, "rows.txt")
    with open("rows.bin", "wb") as array:
        np.save(array, rows[0])
    (tmp_path / "link").symlink_to("data/1.parquet")
    model.save("model.gda")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(line):
    result = CliRunner().invoke(streamgda, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def wrapped(filesystem):
    return lambda: ds.dataset("data", filesystem=filesystem(os.getcwd()))


READERS = {
    "folder": lambda: "data",
    "glob": lambda: "**/*.parquet",
    "dataset": lambda: ds.dataset("data"),
    "filtered dataset": lambda: ds.dataset("data").filter(ds.field("x0") < 99),
    "union of datasets": lambda: ds.dataset([ds.dataset("data")]),
    "subtree": wrapped(lambda path: fs.SubTreeFileSystem(path, fs.LocalFileSystem())),
    "fsspec": wrapped(lambda path: DirFileSystem(path, fsspec.filesystem("file"))),
    "lazy glob": lambda: pl.scan_parquet("data/*.parquet"),
    "lazy folder": lambda: pl.scan_parquet("data/"),
    "DuckDB": lambda: duckdb.sql("FROM 'data/*.parquet'"),
}
INPUTS = {
    **{name: (reader, "data/1.parquet") for name, reader in READERS.items()},
    "link": (lambda: "data/1.parquet", "link"),
    "lazy file": (lambda: pl.scan_parquet("data/1.parquet"), "data/1.parquet"),
    "lazy CSV": (lambda: pl.scan_csv("rows.txt"), "rows.txt"),
    "DuckDB CSV": (lambda: duckdb.read_csv("rows.txt"), "rows.txt"),
    "CSV stream": (lambda: pyarrow.csv.open_csv("rows.txt"), "rows.txt"),
    "memory map": (lambda: np.asarray(np.load("rows.bin", "r"))[1:], "rows.bin"),
}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", INPUTS)
def test_scores_never_replace_an_input(here, model, name, overwrite):
    source, destination = INPUTS[name]
    before = contents(here)
    with pytest.raises(sg.InputError, match="is, or holds, an input"):
        sg.score(model, source(), destination, overwrite=overwrite)
    assert contents(here) == before


@pytest.mark.parametrize("name", INPUTS)
def test_every_source_may_replace_earlier_scores_or_what_it_is_told_to(here, model, name):
    source = INPUTS[name][0]
    (here / "out").write_text("notes")
    assert sg.score(model, source(), "out", overwrite=True) == sg.score(model, source(), "out")


@pytest.mark.parametrize("name", READERS)
def test_scores_never_land_where_they_would_be_read(here, model, name):
    with pytest.raises(sg.InputError, match="lies within the source"):
        sg.score(model, READERS[name](), "data/scores.parquet")


def test_a_partitioned_dataset_guards_its_whole_folder(here, model, rows):
    pq.write_to_dataset(table_of(*rows, year=[2026] * 600), "hive", ["year", "label"])
    with pytest.raises(sg.InputError, match="lies within the source"):
        sg.score(model, ds.dataset("hive", partitioning="hive"), "hive/scores.parquet")


def test_scores_may_lie_beside_the_source(here, model):
    for source in ("data/[0-9].parquet", ds.dataset(["data/0.parquet", "data/1.parquet"])):
        assert sg.score(model, source, "data/scores.parquet") >= 400


def test_a_query_guards_only_the_files_that_it_reads(here, model):
    relation = duckdb.sql("FROM 'data/0.parquet' WHERE 'data' = 'data' AND 'a' ~ '[a-z]*'")
    assert sg.score(model, relation, "data/scores.parquet") == 200
    pq.write_table(pq.read_table("data/0.parquet"), "other.parquet")
    assert sg.score(model, pl.scan_parquet("data/[012].parquet"), "other.parquet", overwrite=True)


def test_earlier_scores_that_are_an_input_stay(here, model):
    sg.score(model, "data", "scores.parquet", keep=list(model.features))
    for source in ("scores.parquet", pl.scan_parquet("scores.parquet")):
        with pytest.raises(sg.InputError, match="an input"):
            sg.score(model, source, "scores.parquet")


def test_a_table_made_from_scores_is_the_users_own(here, model):
    sg.score(model, "data", "out")
    pq.write_table(pq.ParquetFile("out").read().append_column("checked", [[True] * 600]), "mine")
    with pytest.raises(sg.InputError, match="overwrite=True"):
        sg.score(model, "data", "mine")


COMMANDS = [
    "fit data --label label",
    'tune data --label label --grid {"pooling":[1]}',
    "merge model.gda",
    "score model.gda data",
    "report model.gda",
    "export model.gda",
    "export model.gda --format sql --keep id",
]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_replaces_only_its_own_kind(here, line):
    out = here / "out"
    out.touch()
    for _ in range(2):
        command(f"{line} -o out")
    own = out.read_bytes()
    for foreign in (b"notes", b'{"kind": "mine"}', b"SELECT 1", (here / "link").read_bytes()):
        out.write_bytes(foreign)
        with pytest.raises(sg.InputError, match="would overwrite.*--overwrite"):
            command(f"{line} -o out")
        assert out.read_bytes() == foreign
    command(f"{line} -o out --overwrite")
    assert out.read_bytes() == own


@pytest.mark.parametrize(
    "line",
    [
        "fit data --label label -o link",
        "fit data --label label --costs costs -o costs",
        "fit data --label label --state link --rebuild",
        "merge model.gda -o model.gda",
        "score model.gda data -o model.gda",
        "report model.gda data --label label -o link",
        "export model.gda -o model.gda",
    ],
)
def test_no_command_replaces_an_input(here, line):
    (here / "costs").write_text('{"ant": {"bee": 2}}')
    before = contents(here)
    with pytest.raises(sg.InputError, match="an input"):
        command(f"{line} --overwrite")
    assert contents(here) == before


def test_a_forgotten_output_name_costs_no_file(here):
    with pytest.raises(sg.InputError, match="0.parquet would overwrite a Parquet file"):
        command("score model.gda -o data/0.parquet data/1.parquet data/2.parquet")


def test_saving_never_replaces_the_rows_that_were_fitted(here):
    shutil.copy("data/0.parquet", "part")
    with pytest.raises(sg.InputError, match="an input"):
        sg.fit("part", "label").save("part", overwrite=True)


@pytest.mark.parametrize(
    "line",
    [
        "export model.gda -o m.pmml",
        "export model.gda --format sql -o m.json",
        "report model.gda -o m.pdf",
        "score model.gda data -o m.csv",
        "fit data --label label -o m.parquet",
    ],
)
def test_a_suffix_never_names_another_format(here, line):
    with pytest.raises(sg.InputError, match="is named as a .* Name a"):
        command(line)


def test_a_long_name_is_written(here, model):
    name = "模" * 80 + ".gda"
    assert sg.scan("data", "label", state=name).rows == sg.Stats.load(name).rows == 600


def publish(folder, value):
    table = pa.table({"value": [value]})
    with parts.replacing_folder(Output(Location.of(folder), writing.SCORES)) as staging:
        writing.write_file(parts.part_of(staging, 0), table.schema, table.to_batches())


@pytest.mark.parametrize("renames", range(5))
def test_an_interrupt_leaves_the_old_folder_or_the_new(tmp_path, monkeypatch, renames):
    folder = tmp_path / "scores"
    publish(folder, "old")
    folder.chmod(0o700)
    moments, replace = iter(range(9)), os.replace

    def interrupted(source, target):
        """A signal, just before or just after a rename of the folder."""
        counts = str(folder) in (source, target)
        if counts and next(moments) == renames:
            raise KeyboardInterrupt
        replace(source, target)
        if counts and next(moments) == renames:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    if renames < 4:
        with pytest.raises(KeyboardInterrupt):
            publish(folder, "new")
    else:
        publish(folder, "new")
    assert pq.read_table(folder)["value"].to_pylist() == ["old" if renames < 4 else "new"]
    assert (os.listdir(tmp_path), folder.stat().st_mode & 0o777) == (["scores"], 0o700)


def test_a_folder_is_known_by_its_parts_and_not_their_names(tmp_path):
    write(tmp_path / "scores-202601.parquet", {"value": ["mine"]})
    with pytest.raises(sg.InputError, match="isn't a folder of earlier scores"):
        publish(tmp_path, "new")


class FlatStore(fs.FSSpecHandler):
    """As Azure Blob is without a hierarchical namespace."""

    def move(self, src, dest):
        raise NotImplementedError


def test_a_store_that_cannot_move_is_written(tmp_path, model, rows):
    store = fs.PyFileSystem(FlatStore(fsspec.filesystem("file")))
    for _ in range(2):
        model.save(fs.SubTreeFileSystem(f"{tmp_path}/model.gda", store))
        sg.score(model, rows[0], fs.SubTreeFileSystem(f"{tmp_path}/out", store))
    assert sorted(os.listdir(tmp_path)) == ["model.gda", "out"]
    assert sg.Stats.load(tmp_path / "model.gda").rows == len(pq.read_table(tmp_path / "out"))
