import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests.helpers import assert_same_stats, footers_only, table_of, write

DAYS = [dt.date(2024, 1, 1) + dt.timedelta(i // 100) for i in range(600)]


@pytest.fixture
def folder(tmp_path, rows):
    table = table_of(*rows, day=DAYS, site=np.arange(600) % 3, note=["a", None] * 300)
    pq.write_to_dataset(table, tmp_path / "data", ["site"], row_group_size=40)
    return tmp_path / "data"


@pytest.mark.parametrize(
    "filters",
    [
        [("day", ">=", DAYS[300])],
        [("site", "=", 1), ("x0", "<", 0.5)],
        [[("site", "in", [0, 2])], [("label", "!=", "ant"), ("day", "<", DAYS[200])]],
        [("note", "not in", ["a"])],
        (pc.field("site") > 0) & (pc.field("x1") * 2 > pc.field("x0")),
        pc.field("site") == 2,
    ],
)
def test_filters_choose_the_rows_that_pyarrow_does(folder, filters):
    chosen, whole = pq.read_table(folder, filters=filters), pq.read_table(folder)
    expected = sg.scan(chosen, "label", exclude=["site"])
    for source in (folder, whole, whole.to_reader(64), whole.to_pandas()):
        assert_same_stats(sg.scan(source, "label", exclude=["site"], filters=filters), expected)
    scores = sg.score_batches(sg.Model(expected), folder, keep=["x0"], filters=filters).read_all()
    assert scores["x0"].equals(chosen["x0"])


def test_partitions_that_cannot_match_are_never_opened(folder):
    next((folder / "site=0").iterdir()).write_bytes(b"rubbish")
    assert sg.scan(folder, "label", filters=[("site", ">", 0), ("x0", "<", 99)]).rows == 400


def test_row_groups_that_cannot_match_are_never_read(tmp_path, rows):
    table = table_of(*rows, day=DAYS)
    footers_only(write(tmp_path / "a.parquet", table[:300]))
    write(tmp_path / "b.parquet", table[300:], row_group_size=100)
    assert sg.scan(tmp_path, "label", filters=[("day", ">", "2024-01-04")]).rows == 200


def test_dates_filter_hive_folders(tmp_path, rows):
    pq.write_to_dataset(table_of(*rows, day=DAYS), tmp_path, ["day"])
    assert sg.scan(tmp_path, "label", filters=[("day", "<", DAYS[200])]).rows == 200


def test_a_key_held_in_the_files_is_compared_in_its_own_type(tmp_path):
    for price in (9.5, 10.5):
        write(
            tmp_path / f"price={price}" / "0.parquet",
            {"price": [price], "x": [1.0], "label": [price]},
        )
    assert sg.scan(tmp_path, "label", filters=[("price", "<", "10")]).classes.tolist() == [9.5]


def test_a_filter_that_passes_nothing(folder, rows):
    for term in (("site", "=", 7), ("note", "in", [])):
        with pytest.raises(sg.InputError, match="no rows to fit"):
            sg.fit(folder, "label", filters=[term])
    assert sg.score_batches(sg.fit(*rows), folder, filters=[("site", "=", 7)]).read_all().shape == (
        0,
        4,
    )


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("Day", "=", 1)], "Did you mean 'day'"),
        ([("day", "~", 1)], "operator must be"),
        ([("day", "=", "soon")], "can't be applied"),
        ([("label", ">", 3)], "can't be applied"),
        ("x0 > 0", "can't be applied"),
    ],
)
def test_bad_filters_are_explained(folder, filters, message):
    with pytest.raises(sg.InputError, match=message):
        sg.scan(folder, "label", filters=filters)


def test_a_time_without_an_offset_is_in_the_columns_zone():
    times = pa.array([0, 3600, 7200], pa.timestamp("s", "Europe/Paris"))
    table = pa.table({"x": [1.0, 2, 3], "label": [0] * 3, "time": times})
    assert sg.scan(table, "label", filters=[("time", ">=", "1970-01-01 02:00")]).rows == 2


@pytest.mark.parametrize(
    "filters",
    [
        [("month", "<", 7)],
        [("month", "<", "7")],
        [("month", "in", range(7))],
        pc.field("month") < 7,
    ],
)
def test_padded_keys_are_filtered_as_numbers(tmp_path, filters):
    for month in range(1, 13):
        write(tmp_path / f"month={month:02d}" / "0.parquet", {"x": [1.0]})
    stats = sg.scan(tmp_path, "month", filters=filters)
    assert stats.classes.tolist() == ["01", "02", "03", "04", "05", "06"]


def test_a_file_outside_the_partitions_is_refused_by_a_filter_on_them(folder, rows):
    write(folder / "stray.parquet", table_of(*rows))
    with pytest.raises(sg.InputError, match="no column 'site'"):
        sg.scan(folder, "label", filters=[("site", "=", 7)])
