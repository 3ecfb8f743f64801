"""CSV files in every job, beside their Parquet twins."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from distributed import Client

import streamgda as sg
from streamgda.cli.commands import streamgda
from streamgda.sources.opening import open_source
from tests.helpers import (
    NAMES,
    assert_same_bits,
    assert_same_stats,
    blobs,
    run_python,
    table_of,
    write,
)


def write_csv(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.output_stream(path) as stream:
        pyarrow.csv.write_csv(table, stream)
    return path


def day(number):
    X, y = blobs(300, 3, seed=number)
    return table_of(X, y, w=1 + np.arange(300) % 3)


@pytest.fixture
def twins(tmp_path):
    """Files that differ in their order of columns, their types and their compression."""
    first = day(1).set_column(0, "x0", pa.array(np.arange(300) % 7))
    tables = {"a.csv": first, "b.csv.gz": day(2).select([4, 3, 2, 1, 0]), "c.csv": day(3)}
    for number, (name, table) in enumerate(tables.items(), 1):
        write_csv(tmp_path / "csv" / f"day={number}" / name, table)
        write(tmp_path / "parquet" / f"day={number}" / "a.parquet", table)
    (tmp_path / "csv" / "README.txt").write_text("Insects, by day")
    (tmp_path / "csv" / "LICENSE").write_text("None")
    return tmp_path / "csv", tmp_path / "parquet"


def test_every_job_gives_its_twins_result(twins, tmp_path):
    csv, parquet = twins
    options = {"weights": "w", "filters": [("day", "<", 3), ("x1", ">", -1)]}
    assert_same_bits(sg.scan(csv, "label", **options), sg.scan(parquet, "label", **options))
    models = {source: sg.fit(source, "label") for source in twins}
    assert "README.txt" in models[csv].summary()

    def results(source):
        model = models[source]
        sg.score(model, source, tmp_path / "scores.parquet", keep=["day", "label", "x0"])
        yield pq.read_table(tmp_path / "scores.parquet")
        yield sg.leave_one_out(model, source, "label").read_all()
        yield sg.evaluate(model, source, "label").describe()
        yield sg.tune(source, "label", groups="w", folds=3, grid={"pooling": [0, 1]}).table
        yield sg.tune(source, "label", grid={"pooling": [0, 1]}).table

    assert list(results(csv)) == list(results(parquet))


def test_rows_can_be_numbered_as_in_the_twin(twins):
    numbers = (
        [batch.before for batch in open_source(source).numbered(threads=2).peek(["x0"])]
        for source in twins
    )
    assert list(numbers) == [[0, 300, 600]] * 2


def test_threads_change_no_bits(tmp_path):
    X, y = blobs(150_000, 4)
    table = table_of(X, NAMES[y], row=np.arange(len(y)))
    path = write_csv(tmp_path / "rows.csv", table)
    with path.open("a") as file:  # It is met only after some batches are out.
        file.write("NA,0,0,0,,150000\n")
    one, three = (sg.fit(path, "label", exclude="row", threads=count) for count in (1, 3))
    assert_same_bits(one.stats, three.stats)
    assert_same_stats(one.stats, sg.scan(table, "label", exclude="row", scatter="pooled"))
    scores = sg.score_batches(one, path, keep="row", threads=3).read_all()
    np.testing.assert_array_equal(scores["row"], np.arange(150_001))


def test_a_label_has_one_type_in_all_files(tmp_path):
    (tmp_path / "a.txt").write_text("x,label\n1,NA\n2,1\n")
    (tmp_path / "b.txt").write_text("x,label\n,US\n3,US\n")
    (tmp_path / "c.txt").write_text("x,label\n")
    stats = sg.scan(tmp_path / "*.txt", "label", missing="drop")
    assert stats.classes.tolist() == ["1", "NA", "US"]


def test_a_state_goes_on_with_new_files(twins, tmp_path):
    csv, parquet = twins
    state = tmp_path / "state.gda"
    shutil.move(csv / "day=3", tmp_path)
    assert sg.scan(csv, "label", state=state).rows == 600
    shutil.move(tmp_path / "day=3", csv)
    for _ in range(2):
        assert_same_stats(sg.scan(csv, "label", state=state), sg.scan(parquet, "label"))
    with pytest.raises(sg.InputError, match="different options: csv"):
        sg.scan(csv, "label", state=state, csv={"nullstr": "?"})
    with (csv / "day=3" / "c.csv").open("a") as file:
        file.write("1,2,3,0,1\n")
    with pytest.raises(sg.InputError, match="c.csv was rewritten"):
        sg.scan(csv, "label", state=state)


def test_no_row_counts_twice(tmp_path):
    path = write_csv(tmp_path / "a.csv", day(1))
    copy = shutil.copy(path, tmp_path / "b.csv")
    with pytest.raises(sg.InputError, match="b.csv looks like a copy"):
        sg.scan(tmp_path, "label")
    assert sg.scan(tmp_path, "label", copies="skip").rows == 300
    with pytest.raises(sg.InputError, match="twice"):
        sg.scan(path, "label") + sg.scan(copy, "label")


def test_a_cluster_reads_the_files(twins, tmp_path):
    csv, parquet = twins
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        model = sg.fit(csv, "label", client=client)
        assert sg.score(model, csv, tmp_path / "scores", client=client) == 900
    assert_same_stats(model.stats, sg.fit(parquet, "label").stats)


def test_the_command_line_takes_options_and_spares_its_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    content = "A title\nx;label\n1,5;a\n-999;a\n2,5;a\n4;b\n6;b\n"
    for name in ("a.txt", "b.txt"):
        (tmp_path / "data" / name).write_text(content)
    options = "--csv skip=1 --csv nullstr=-999 --csv decimal_separator=, --csv header=true"

    def fit(output):
        command = f"fit data --label label --missing drop {options} -o {output} --overwrite"
        return CliRunner().invoke(streamgda, command.split(), catch_exceptions=False)

    fit("model.gda")
    model = sg.Model.load("model.gda")
    assert model.stats.means.tolist() == [[2], [5]]
    with pytest.raises(sg.InputError, match="is, or holds, an input"):
        fit("data/b.txt")
    with pytest.raises(sg.InputError, match="within the source"):
        sg.score(model, "data", "data/scores.parquet")


def test_without_duckdb_the_extra_is_named(tmp_path):
    path = write_csv(tmp_path / "a.csv", day(1))
    code = f"""import sys
sys.modules["duckdb"] = None
import streamgda as sg
try: sg.fit({str(path)!r}, "label")
except sg.InputError as error: print(error)"""
    assert "pip install '.[csv]'" in run_python(code)
