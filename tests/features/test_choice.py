"""Columns that are chosen, or left out, by what their first rows hold."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import streamgda as sg
from streamgda.sklearn import StreamingLDA
from tests.helpers import assert_close, blobs, table_of, write

ROWS = 120
SERIAL = np.arange(ROWS)
X, Y = blobs(ROWS, 2)
COLOURS = np.array(["red", "green", "blue", "red", "red"])[SERIAL % 5]


def counted(stats):
    return [table.name for table in stats.categories]


@pytest.fixture
def mixed():
    return table_of(
        X,
        Y.astype(str),
        colour=COLOURS,
        note=SERIAL.astype(str),
        size=pa.array(SERIAL % 3).dictionary_encode(),
        mass=pa.array(SERIAL / 7).dictionary_encode(),
        town=pa.array(["Rome", None, "York"] * 40).dictionary_encode(),
        floor=SERIAL % 4,
    )


def test_auto_is_the_same_as_naming_the_columns_that_repeat(mixed):
    named = sg.fit(mixed, "label", categorical=["colour", "size", "town"])
    assert named.stats.ledger.left_out == {"note": "not numeric (string)"}
    for model in (
        sg.fit(mixed, "label", categorical="auto"),
        sg.fit(mixed.to_pandas(), "label", categorical="auto"),
        sg.fit(mixed.to_reader(max_chunksize=7), "label", categorical="auto"),
        sg.Model(sg.Stats(categorical="auto").update(mixed, "label")),
        sg.tune(mixed, "label", categorical="auto", grid={"pooling": [1]}, calibrate=False).best,
    ):
        assert_close(model.predict_proba(mixed), named.predict_proba(mixed))
        [(column, reason)] = model.stats.ledger.left_out.items()
        assert (column, "hardly repeats" in reason) == ("note", True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"categorical": ["floor", "auto", "note"]}, ["colour", "note", "size", "town", "floor"]),
        ({"exclude": ["colour"], "weights": "size"}, ["town"]),
        ({"features": ["x0"]}, ["colour", "size", "town"]),
        ({"features": ["note", "x0", "town"]}, ["note", "town"]),
        ({"features": ["town", "mass"]}, ["town"]),
        ({"features": ["town", "size"]}, ["town", "size"]),
    ],
)
def test_auto_beside_other_options(mixed, options, expected):
    assert counted(sg.scan(mixed, "label", **{"categorical": "auto", **options})) == expected


def test_auto_says_that_text_beyond_features_was_not_chosen(mixed):
    stats = sg.scan(mixed, "label", features=["town"], categorical="auto")
    assert stats.ledger.left_out["colour"] == "not chosen"


def test_auto_spares_groups_partition_keys_and_an_index(tmp_path):
    frame = table_of(X, Y, colour=COLOURS, team=COLOURS, who=COLOURS).to_pandas().set_index("who")
    write(tmp_path / "site=wood" / "a.parquet", pa.Table.from_pandas(frame))
    options = {"categorical": "auto", "groups": "team", "folds": 2, "grid": {"pooling": [1]}}
    stats = sg.tune(tmp_path, "label", **options).best.stats
    assert counted(stats) == ["colour"]
    assert stats.ledger.left_out == {
        "site": "partition key",
        "who": "pandas index",
        "team": "groups",
    }


def test_a_column_called_auto_keeps_its_meaning():
    table = table_of(X, Y, auto=SERIAL % 2, colour=COLOURS)
    assert counted(sg.scan(table, "label", categorical="auto")) == ["auto"]
    assert counted(sg.scan(table, "auto", categorical="auto")) == ["colour"]


@pytest.mark.parametrize(
    ("distinct", "present", "repeats"),
    [(20, 20, True), (21, 41, False), (21, 42, True), (60, 120, True), (61, 120, False)],
)
def test_where_repeating_ends(distinct, present, repeats):
    numbers = pa.array(SERIAL % distinct, mask=present <= SERIAL)
    table = table_of(X, Y, word=numbers.cast(pa.string()), user_id=numbers)
    stats = sg.scan(table, "label", categorical="auto", missing="drop")
    assert set(stats.ledger.left_out) == (set() if repeats else {"word", "user_id"})


def test_only_the_first_rows_are_judged_however_they_are_cut(tmp_path):
    numbers = np.arange(60_000) % 15_000  # They repeat in the whole, but too late.
    table = pa.table({"x": numbers / 7, "label": numbers % 2, "id": numbers, "pk": numbers % 30})
    write(tmp_path / "a.parquet", table[:25])
    write(tmp_path / "b.parquet", table[25:])
    for source in (table, tmp_path):
        assert sg.scan(source, "label").features.tolist() == ["x", "pk"]


def test_a_state_goes_on_with_the_columns_that_it_chose(tmp_path, mixed):
    options = {"categorical": "auto", "state": tmp_path / "s.gda"}
    for number, part in enumerate((mixed[:10], mixed[10:])):
        write(tmp_path / "rows" / f"{number}.parquet", part.select(["x0", "label", "note"]))
        stats = sg.scan(tmp_path / "rows", "label", **options)
    assert (counted(stats), stats.rows) == (["note"], ROWS)


def test_a_column_that_cannot_be_judged_is_named(tmp_path):
    write(tmp_path / "a.parquet", table_of(X, Y, colour=COLOURS))
    write(tmp_path / "b.parquet", table_of(X, Y))
    with pytest.raises(sg.InputError, match="b.parquet has no column 'colour'"):
        sg.scan(tmp_path, "label", categorical="auto")
    frame = pd.DataFrame({"x": np.arange(300.0), "odd": ["a"] * 299 + [1]})
    with pytest.raises(sg.InputError, match="'odd' must be mended or excluded.*int and str"):
        sg.scan(frame, np.arange(300) % 2, categorical="auto")


def test_the_names_of_ids():
    ids = [
        *("id", "ID", "Id", "_id", "id2", "user_id", "userId", "userid", "PassengerId", "SKUId"),
        *("customerID", "CUSTOMER_ID", "Loan ID", "id_student", "uid", "index", "idx", "level_0"),
        *("Unnamed: 0", "Unnamed: 0.1", "row_number", "RowNumber", "rownum", "row_index", "row"),
        *("rownames", "order_no", "EmployeeNumber", "Serial No.", "S.No"),
    ]
    others = [
        *("paid", "PAID", "isPaid", "valid", "grid", "fluid", "idle", "width", "heat_index"),
        *("index_price", "atomic_number", "user_id_count", "row_width", "Unnamed: 3", "number"),
    ]
    stats = sg.scan(pa.table(dict.fromkeys(ids + others, SERIAL)), Y, scatter="diagonal")
    assert (set(stats.ledger.left_out), stats.features.tolist()) == (set(ids), others)


@pytest.mark.parametrize(
    ("values", "is_id"),
    [
        (SERIAL + 2**62, True),
        (np.where(SERIAL % 9, SERIAL, np.nan), True),
        ([Decimal(number) for number in range(ROWS)], True),
        (SERIAL / 2, False),
        (SERIAL % 30, False),
        (SERIAL % 2 == 0, False),
    ],
)
def test_an_id_is_whole_numbers_that_hardly_repeat(values, is_id):
    frame = pd.DataFrame({"x": X[:, 0], "id": values})
    for stats in (sg.scan(frame, Y), sg.Stats().update(frame, Y)):
        assert stats.features.tolist() == (["x"] if is_id else ["x", "id"])


def test_an_id_is_kept_if_it_is_asked_for():
    table = table_of(X, Y, id=SERIAL)
    assert "name it in features" in sg.scan(table, "label").ledger.left_out["id"]
    assert sg.scan(table, "label", features=["id"]).features.tolist() == ["id"]
    assert counted(sg.scan(table, "label", categorical=["id"])) == ["id"]
    assert sg.scan(table, "label", exclude=["id"]).ledger.left_out == {"id": "excluded"}


@pytest.mark.parametrize("library", [pd, pl])
def test_estimators_use_every_column(library):
    frame = library.DataFrame({"id": SERIAL, "x0": X[:, 0], "v[1]": X[:, 1]})
    expected = LinearDiscriminantAnalysis().fit(frame, Y)
    in_parts = StreamingLDA().partial_fit(frame[:60], Y[:60]).partial_fit(frame[60:], Y[60:])
    for estimator in (StreamingLDA().fit(frame, Y), in_parts):
        assert estimator.n_features_in_ == estimator.coef_.shape[1] == 3
        assert (estimator.predict(frame) == expected.predict(frame)).all()
