import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamgda as sg
from tests.helpers import assert_same_stats, blobs, table_of, write

LABELS = {
    "digits as text": pa.array(["01", "1"]),
    "accents": pa.array(["e", "é"]),
    "large text": pa.array(["", "a'b"], pa.large_string()),
    "bytes": pa.array([b"a", b"\xff"]),
    "booleans": pa.array([False, True]),
    "small integers": pa.array([-3, 7], pa.int8()),
    "huge integers": pa.array([2**53, 2**53 + 1]),
    "unsigned": pa.array([1, 2**64 - 1], pa.uint64()),
    "floats": pa.array([0.5, 1.0], pa.float32()),
    "decimals": pa.array([Decimal("1.10"), Decimal("2.00")]),
    "dates": pa.array([dt.date(1960, 1, 1), dt.date(2024, 2, 29)]),
    "times": pa.array([1, 2], pa.timestamp("ns", "Europe/Paris")),
    "durations": pa.array([1, 2], pa.duration("ms")),
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_come_back_in_their_own_type(tmp_path, name):
    labels = LABELS[name].take([1, 0, None, 1, 0])
    path = write(tmp_path / "a.parquet", {"x": [9.0, 0, 5, 10, 1], "label": labels})
    sg.fit(path, "label").save(tmp_path / "a.gda")
    model = sg.Model.load(tmp_path / "a.gda")
    assert model.stats.counts.tolist() == [2, 2]
    assert model.describe()["unlabelled_rows"] == 1
    assert (model.classes == LABELS[name].to_numpy(zero_copy_only=False)).all()
    sg.score(model, path, tmp_path / "out.parquet")
    predicted = pq.read_table(tmp_path / "out.parquet")["prediction"].chunk(0).take([1, 0])
    assert predicted.equals(
        LABELS[name].cast(pa.string()) if name == "large text" else LABELS[name]
    )
    assert sg.evaluate(model, path, "label").accuracy == 1


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda y: y.astype(object),
        lambda y: y.astype("T"),
        lambda y: y.repeat(2)[::2],
        lambda y: y[:, None],
        pd.Series,
        pd.Categorical,
        lambda y: pd.Series(y, dtype=pd.CategoricalDtype(["unused", "bee", "cat", "ant"])),
        pl.Series,
        lambda y: pl.Series(y, dtype=pl.Categorical),
        lambda y: pa.chunked_array([y[:7], y[7:]]),
    ],
)
def test_every_container_gives_the_same_classes(rows, convert):
    X, y = rows
    assert_same_stats(sg.Stats().update(X, convert(y)), sg.Stats().update(X, y))


@pytest.mark.parametrize(
    "y",
    [
        ["a", None, "b", float("nan")],
        [1.0, np.nan, 2.0, np.nan],
        pd.array([1, None, 2, None], "Int64"),
        np.array(["2020-01-01", "NaT", "2021-01-01", "NaT"], "M8[D]"),
    ],
)
def test_missing_labels_are_skipped_and_counted(y):
    stats = sg.Stats().update([[1.0], [np.nan], [3.0], [4.0]], y)
    assert (stats.means.ravel().tolist(), stats.ledger.unlabelled) == ([1, 3], 2)


@pytest.mark.parametrize("size", [1, 3, 5, 7, 8, 9, 17])
def test_byte_strings_of_any_size_stay_apart(size):
    y = np.array([b"x" * (size - 1) + bytes([65 + i % 4]) for i in range(40)])
    assert sg.Stats().update(np.ones((40, 1)), y).counts.tolist() == [10] * 4


def test_dictionaries_are_matched_by_value(tmp_path):
    X, _ = blobs(4)
    groups = [
        pa.DictionaryArray.from_arrays([0, 1], names) for names in (["ant", "bee"], ["cat", "ant"])
    ]
    path = write(tmp_path / "a.parquet", table_of(X, pa.chunked_array(groups)), row_group_size=2)
    assert_same_stats(sg.scan(path, "label"), sg.Stats().update(X, ["ant", "bee", "cat", "ant"]))


def test_integer_and_float_labels_are_one_kind():
    stats = sg.Stats().update([[0.0], [1.0]], np.int8([0, 1])).update([[2.0]], [1.0])
    assert (stats.classes.tolist(), stats.counts.tolist()) == ([0, 1], [1, 2])
    with pytest.raises(sg.InputError, match="no float holds"):
        stats.update([[0.0]], [2**53 + 1])
