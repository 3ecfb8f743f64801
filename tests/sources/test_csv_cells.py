"""One CSV file beside its Parquet twin: how it is saved, and what its cells spell."""

import datetime
import gzip
import re

import numpy as np
import pyarrow as pa
import pytest

import streamgda as sg
from streamgda.sources.opening import open_source
from tests.helpers import NAMES, assert_same_bits, blobs, table_of, write

X, Y = blobs(120, 2)
TABLE = table_of(X, NAMES[Y])
HEADER = "x0,x1,label\n"
BODY = "".join(f"{a!r},{b!r},{label}\n" for (a, b), label in zip(X.tolist(), NAMES[Y], strict=True))
TEXT = HEADER + BODY
SHORT_SAMPLE = {"sample_size": 10}


def saved(folder, content, name="rows.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def with_column(folder, cells):
    """With one more column, v, whose last cell is repeated to the end."""
    lines = BODY.splitlines()
    cells = [*cells, *cells[-1:] * (len(lines) - len(cells))]
    rows = (f'{line},"{cell}"\n' for line, cell in zip(lines, cells, strict=True))
    return saved(folder, "x0,x1,label,v\n" + "".join(rows))


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return sg.fit(write(tmp_path_factory.mktemp("twin") / "rows.parquet", TABLE), "label", "qda")


SAVED = {
    "tabs.tsv": (TEXT.replace(",", "\t"), None),
    "spaced.csv": (TEXT.replace(",", ", "), None),
    "two endings.csv": (TEXT.replace("\n", "\r\n", 50), {"strict_mode": False}),
    "pipes.txt": (TEXT.replace(",", "|"), None),
    "zipped.CSV.GZ": (gzip.compress(TEXT.encode()), None),
    "it's [a] *.csv": (TEXT, None),
    "windows.csv": ("\ufeff" + TEXT.replace(",", ";").replace("\n", "\r\n"), None),
    "blank lines.csv": ("\n" + TEXT.replace("\n", "\n\n") + ",,\n", None),
    "title.csv": ("Insects\nSaved on 1 May, by me\n\n" + TEXT, None),
    "skipped.csv": ("Insects\n\n" + TEXT, {"skip": 1}),
    "padded title.csv": ("Insects,,\n,,\n" + TEXT, None),
    "quoted.csv": (re.sub(r"[^,\n]+", r'"\g<0>"', TEXT), None),
    "trailing commas.csv": (TEXT.replace("\n", ",\n"), None),
    "german.csv": (TEXT.replace(",", ";").replace(".", ","), {"decimal_separator": ","}),
    "no header": (BODY.replace(",", " "), {"sep": " ", "names": TABLE.column_names}),
    "wide.csv": (TEXT.encode("utf-16"), {"encoding": "utf-16"}),
    "note.csv": (TEXT + "120 rows\n", {"null_padding": True, "nullstr": "120 rows"}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_its_twins_model(tmp_path, twin, name):
    content, options = SAVED[name]
    model = sg.fit(saved(tmp_path, content, name), "label", "qda", csv=options)
    assert list(model.features) == ["x0", "x1"]
    assert_same_bits(model.stats, twin.stats)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "1,2\n" + BODY, "line 122, '1,2', has fewer cells.*null_padding"),
        (TEXT + "1,5,2,ant\n" * 2, "line 122.*has more cells.*decimal comma"),
        (TEXT + "x0,x1,x2,label\n1,2,3,ant\n", "line 122.*has more cells"),
        (TEXT.replace("\n", "\r\n", 50), "mixes line endings.*strict_mode=false"),
        (TEXT + BODY * 40 + '1,2,"ant\n' + BODY, "stray quote"),
        (TEXT + TEXT, "column 'x0', row 120.*header is repeated"),
        (TEXT + '1,2,"ant\n' + BODY, "stray quote"),
        (TEXT.replace("bee", "bée").encode("latin-1"), "isn't UTF-8.*encoding=latin-1"),
        (TEXT.replace(",", " "), "one cell.*sep= "),
        (TEXT.replace("x1", "x0"), "several columns called 'x0'"),
        (gzip.compress(TEXT.encode())[:-200], "can't be read"),
        (BODY, "looks like a row of data.*names="),
        ("", "is empty"),
    ],
    ids=range(13),
)
def test_a_broken_file_is_refused(tmp_path, content, message):
    name = "rows.csv.gz" if content[:1] == b"\x1f" else "rows.csv"
    with pytest.raises(sg.InputError, match=f"{name}.*{message}"):
        sg.fit(saved(tmp_path, content, name), "label")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "?", "2"], {}, r"row 1, is '\?'.*missing value.*nullstr=\?"),
        (["?"] * 100 + ["2"], SHORT_SAMPLE, r"row 0, is '\?'"),
        (["1"] * 100 + ["x"], SHORT_SAMPLE, "row 100, is 'x'"),
        (["1,5"], {}, "row 0, is '1,5'.*decimal comma.*decimal_separator=,"),
        (["1,234"], {}, "row 0, is '1,234'.*decimal_separator=,.*thousands=,"),
        (["1,5"], {"thousands": ","}, "row 0, is '1,5'"),
        (["12 kg"], {}, "row 0, is '12 kg'.*unit.*exclude"),
        (["12,5 кг"], {}, "row 0, is '12,5 кг'.*unit"),
        (["$1,200.50"], {}, r"row 0, is '\$1,200.50'.*unit"),
        (["true", "maybe", "false"], {}, "row 1, is 'maybe', which isn't true or false"),
    ],
)
def test_a_column_of_mostly_numbers_is_never_left_out(tmp_path, twin, cells, options, message):
    path = with_column(tmp_path, cells)
    with pytest.raises(sg.InputError, match=f"rows.csv: column 'v', {message}"):
        sg.fit(path, "label", csv=options)
    assert_same_bits(sg.scan(path, "label", exclude="v", csv=options), twin.stats)


@pytest.mark.parametrize(
    ("cells", "values", "options"),
    [
        (["1"] * 100 + ["1.5"], [1] * 100 + [1.5], SHORT_SAMPLE),
        ([""] * 50 + ["NA"] * 50 + ["2"], [None] * 100 + [2], SHORT_SAMPLE),
        (["NA", "n/a", "NULL", "#N/A", "nan", " ", " 3 "], [None] * 6 + [3], {}),
        (["?", "-999", "NA", "", "3"], [None] * 4 + [3], {"nullstr": ["?", -999]}),
        (["1,234,567,890.5", "007"], [1234567890.5, 7], {"thousands": ","}),
        (["TRUE", "False"], [True, False], {}),
        (["yes", "no"], [True, False], {"types": {"v": "boolean"}}),
    ],
)
def test_features_have_their_twins_values(tmp_path, cells, values, options):
    padded = pa.array([*values, *values[-1:] * (len(TABLE) - len(values))])
    parquet = write(tmp_path / "twin.parquet", TABLE.append_column("v", padded))
    found = sg.scan(with_column(tmp_path, cells), "label", missing="drop", csv=options)
    assert_same_bits(found, sg.scan(parquet, "label", missing="drop"))


@pytest.mark.parametrize(
    "values",
    [
        ["yes", "no"],
        ["NA", "US", "None", " us", "#1", "'tis", "dogs'"],
        ["007", "12"],
        ["1.1", "1.10"],
        ["1", "2", "?"],
        ["1" * 25, "2"],
        ["01/02/2024", "03/02/2024"],
        [2**53 + 1, -1],
        [0.5, 2.0],
        [True, False],
        [datetime.date(2024, 2, 1)],
        [datetime.datetime(2024, 2, 1, 3, 4, 5, 6)],
        [datetime.datetime(2024, 2, 1, tzinfo=datetime.UTC)],
    ],
    ids=lambda values: str(values[0]),
)
def test_labels_and_kept_columns_lose_nothing(tmp_path, twin, values):
    values = values * len(TABLE)
    expected = pa.array(values[: len(TABLE)])
    path = with_column(tmp_path, values[: len(TABLE)])
    assert sg.score_batches(twin, path, keep="v").read_all()["v"].combine_chunks() == expected
    assert_same_bits(sg.scan(path, "v"), sg.scan(TABLE.append_column("v", expected), "v"))


def test_a_feature_is_kept_as_it_was_written(tmp_path):
    path = with_column(tmp_path, ["007", "012", "100"])
    model = sg.fit(path, "label")
    assert list(model.features) == ["x0", "x1", "v"]
    scores = sg.score_batches(model, path, keep="v", filters=[("v", "<", "20")]).read_all()
    assert scores["v"].to_pylist() == ["007", "012"]


def test_categories_keep_their_text(tmp_path):
    cells = ["1", "2", "NA", "5+"] * 30
    model = sg.fit(with_column(tmp_path, cells), "label", categorical="v")
    table = TABLE.append_column("v", pa.array(cells))
    expected = sg.fit(table, "label", categorical="v").predict_proba(table)
    np.testing.assert_array_equal(model.predict_proba(table), expected)


@pytest.mark.parametrize(("late", "kind"), [("1.5", "DOUBLE"), ("007", "VARCHAR")])
def test_a_late_label_is_never_rounded(tmp_path, late, kind):
    path = with_column(tmp_path, ["1"] * 100 + [late])
    with pytest.raises(sg.InputError, match=f"'v', row 100, is '{late}'.*'v': '{kind}'"):
        sg.scan(path, "v", csv=SHORT_SAMPLE)
    stats = sg.scan(path, "v", csv={**SHORT_SAMPLE, "types": {"v": kind}})
    assert late in map(str, stats.classes)


@pytest.mark.parametrize(
    ("cells", "test", "options"),
    [
        (["1"] * 100 + ["1.5"], (">", 1), SHORT_SAMPLE),
        ([2**53] * 100 + [2**53 + 1], ("=", 2**53 + 1), {}),
        (["2024-01-31"] * 100 + ["2024-02-01"], (">", datetime.date(2024, 1, 31)), {}),
        (["2024-01-31 23:00"] * 100 + ["2024-02-01T00:00:01"], (">", "2024-02-01"), {}),
        (["02/01/2024"] * 100 + ["01/02/2024"], (">", "2024-01-31"), {"dateformat": "%d/%m/%Y"}),
        (["1"] * 100 + ["X"], ("=", "X"), {}),
    ],
)
def test_filters_compare_values(tmp_path, cells, test, options):
    path = with_column(tmp_path, cells)
    assert sg.scan(path, "label", exclude="v", filters=[("v", *test)], csv=options).rows == 20


def test_a_header_alone_has_no_rows(tmp_path):
    with pytest.raises(sg.InputError, match="no rows"):
        sg.fit(saved(tmp_path, "day," + HEADER), "label", filters=[("day", ">", "2024-01-15")])


def test_ambiguous_dates_are_not_guessed(tmp_path):
    with pytest.raises(sg.InputError, match="column 'v'.*'01/02/2024'.*dateformat"):
        sg.scan(with_column(tmp_path, ["01/02/2024"]), "label", filters=[("v", ">", "2024-01-15")])


def test_names_and_types_are_as_pandas_wrote_them(tmp_path):
    frame = TABLE.to_pandas().assign(**{"X0": 1, "a \"b\", 'c'": "1st", "lot": "2024_01"})
    frame.to_csv(tmp_path / "rows.csv")
    types = open_source(tmp_path / "rows.csv").types
    assert list(types) == ["Unnamed: 0", *frame.columns]
    assert " ".join(map(str, types.values())) == "int64 double double string int64 string string"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep = ',') --": 1}, "csv has no option"),
        ({"types": {"x9": "DOUBLE"}}, "no column 'x9'"),
        ({"types": {"x0": "it's"}}, "no type of DuckDB's"),
        ({"types": "DOUBLE"}, "must be a dict"),
        ({"skip": "it's"}, "can't be read as CSV"),
        ({"encoding": "shift_jis"}, "encoding"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(sg.InputError, match=message):
        sg.fit(saved(tmp_path, TEXT), "label", csv=options)
