"""No row counts twice or leaves twice, by whatever route its file is reached."""

import datetime as dt
import os
import shutil

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset as ds
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import fs

import streamgda as sg
from streamgda.data.regions import TESTS, Region
from tests.helpers import assert_same_stats, blobs, proba_of, read_gda, run, table_of, write

X, y = blobs(1000, 3)
TABLE = table_of(X, y, t=[dt.datetime(2026, 1, 1 + row % 4) for row in range(1000)])


@pytest.fixture
def files(tmp_path):
    parts = [TABLE[200 * i : 200 * (i + 1)] for i in range(5)]
    return [write(tmp_path / "data" / f"k={i}" / "a.parquet", t) for i, t in enumerate(parts)]


def scan(source, *filters, **options):
    return sg.scan(source, "label", filters=list(filters) or None, **options)


@pytest.mark.parametrize("name", ["a (1).parquet", "a.parquet.orig", "old/a.parquet"])
@pytest.mark.parametrize("duplicate", [shutil.copy, os.link])
def test_a_copy_is_refused_skipped_or_counted(files, name, duplicate, tmp_path):
    folder, model = files[0].parent, sg.fit(X, y)
    (folder / "old").mkdir()
    scan(folder, state=(state := tmp_path / "state.gda"))
    duplicate(files[0], folder / name)
    for job in (
        lambda **options: scan(folder, **options).rows,
        lambda **options: scan(ds.dataset(folder), **options).rows,
        lambda **options: sg.tune(folder, "label", grid={"kind": "nb"}, **options).best.stats.rows,
        lambda **options: sg.evaluate(model, folder, "label", **options).rows,
        lambda **options: sg.score(model, folder, tmp_path / "out", **options),
        lambda **options: scan(folder, state=state, **options).rows,
    ):
        with pytest.raises(sg.InputError, match="copies=") as caught:
            job()
        assert str(folder / name) in str(caught.value)
        assert str(caught.value).count(str(folder)) == 2
        assert (job(copies="skip"), job(copies="count")) == (200, 400)
    assert "Passed over, a copy of" in sg.fit(folder, "label", copies="skip").summary()


def test_the_command_line_takes_copies(files, tmp_path):
    shutil.copy(files[0], files[0].with_name("b.parquet"))
    line = ["fit", files[0].parent, "--label", "label", "-o", tmp_path / "m.gda"]
    assert "--copies" in run(*line).stderr
    assert "on 200 rows" in run(*line, "--copies", "skip").stdout


def test_a_state_knows_a_copy_of_a_file_that_it_is_not_given(files, tmp_path):
    scan(files[0], state=(state := tmp_path / "state.gda"))
    copy = shutil.copy(files[0], tmp_path / "copy.parquet")
    with pytest.raises(sg.InputError, match="copy.parquet looks like a copy of .*a.parquet"):
        scan(copy, state=state)
    assert scan(copy, state=state, copies="skip").rows == 200
    with pytest.raises(sg.InputError, match="looks like a copy"):
        scan(files[0], state=state)


@pytest.mark.parametrize(("rows", "folders"), [(99, ["a", "b"]), (200, ["k=1", "k=2"])])
def test_small_files_and_other_partitions_are_no_copies(tmp_path, rows, folders):
    paths = [write(tmp_path / folder / "a.parquet", TABLE[:rows]) for folder in folders]
    assert scan(tmp_path).rows == sum(map(scan, paths)).rows == 2 * rows
    with pytest.raises(sg.InputError, match="count twice"):
        scan(paths[0]) + scan(tmp_path)


def test_files_that_differ_only_between_the_samples_are_both_read(tmp_path):
    values = np.random.default_rng(0).random(100_000)
    for name in "ab":
        values[20_000] += 1e-9
        table = {"x": values, "label": np.zeros(len(values), "i1")}
        write(tmp_path / name, table, compression="none", use_dictionary=False)
    assert scan(tmp_path).rows == scan(tmp_path, copies="skip").rows == 200_000


def test_the_summary_names_the_files_passed_over(files, tmp_path):
    folder = files[0].parent
    (folder / "b.parquet").touch()
    (folder / "_SUCCESS").touch()
    (folder / "more.csv").write_text("a,b")
    for name in ("_2025.parquet", "a.parquet.bak"):
        shutil.copy(files[1], folder / name)
    model = sg.fit(folder, "label")
    names = {"b.parquet", "more.csv", "_2025.parquet", "a.parquet.bak"}
    assert set(model.describe()["passed_over"]) == names
    assert "Passed over, empty: 'b.parquet'" in model.summary()
    with pytest.warns(UserWarning, match="Empty files are passed over: 'b.parquet'"):
        sg.score(model, folder, tmp_path / "out")


def saved(stats, path):
    sg.Model(stats).save(path)
    return sg.Stats.load(path)


def linked(link, target):
    link.symlink_to(target)
    return link


ROUTES = {
    "link": lambda file, spare: scan(linked(spare, file)),
    "linked folder": lambda file, spare: scan(linked(spare, file.parent)),
    "copy": lambda file, spare: scan(shutil.copy(file, spare)),
    "dataset": lambda file, spare: scan(ds.dataset(file)),
    "union": lambda file, spare: scan(ds.dataset([ds.dataset(file)])),
    "subtree": lambda file, spare: scan(
        ds.dataset(
            file.name, filesystem=fs.SubTreeFileSystem(str(file.parent), fs.LocalFileSystem())
        )
    ),
    "scanner": lambda file, spare: scan(
        ds.dataset(file, format=ds.ParquetFileFormat(dictionary_columns=["t"]))
    ),
    "tune": lambda file, spare: sg.tune(file, "label", grid={"kind": "qda"}).best.stats,
    "model's file": lambda file, spare: saved(scan(file), spare),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_leads_to_the_same_file(files, tmp_path, route):
    whole, first = scan(tmp_path / "data"), ROUTES[route](files[0], tmp_path / "spare")
    with pytest.raises(sg.InputError, match="count twice"):
        whole + first
    assert_same_stats(whole - first, scan(files[1:]), 1e-12)
    assert_same_stats(whole - first + first, whole, 1e-12)


def test_a_csv_dataset_is_recorded_too(tmp_path):
    pyarrow.csv.write_csv(TABLE, tmp_path / "a.csv")
    with pytest.raises(sg.InputError, match="count twice"):
        sum(scan(ds.dataset(tmp_path, format="csv")) for _ in range(2))


LOW, HIGH = ("x0", "<", -1), ("x0", ">", 1)
WRONG = {
    "twice": (lambda A, d: A - d(0) - d(0), "don't hold them"),
    "never held": (lambda A, d: A - d(4), "don't hold them"),
    "decayed": (lambda A, d: A.decay(0.5) - d(0), "weight of 0.5, not 1"),
    "less than its weight": (lambda A, d: A - d(0).decay(0.5), "weight of 1, not 0.5"),
    "other weights": (lambda A, d: A - d(0, weights="k"), "weights=None, not 'k'"),
    "a part twice": (lambda A, d: A - d(0, LOW) - d(0, LOW), "subtracted already"),
    "the whole after a part": (lambda A, d: A - d(0, LOW) - d(0), "subtracted already"),
    "more than was added": (lambda A, d: A + d(4, HIGH) - d(4), "added only some"),
    "nulls that weren't added": (
        lambda A, d: A + d(4, ("x0", "!=", 3)) - d(4, ("x0", "not in", [2, 3])),
        "added only some",
    ),
    "twice, beside arrays": (lambda A, d: A.update(X, y) - d(0) - d(0), "subtracted already"),
}
RIGHT = {
    "decayed alike": (lambda A, d: (A.decay(0.5) + d(4)).decay(0.9) - d(0).decay(0.45), 800),
    "two parts": (lambda A, d: A - d(0, LOW) - d(0, HIGH), 800 - np.sum(abs(X[:200, 0]) > 1)),
    "a part, and back": (lambda A, d: d(0, LOW) + (A - d(0, LOW)) - d(0), 600),
    "less what lacks a part": (lambda A, d: A - (d(0) - d(0, LOW)) - d(0, LOW), 600),
    "itself": (lambda A, d: (A - d(0, LOW)) - (A - d(0, LOW)) + d(0), 200),
    "rows from an array": (lambda A, d: A.update(X[800:], y[800:]) - d(4) + d(4) - d(4), 800),
}


def four_days_and_each(files, tmp_path):
    def day(number, *filters, **options):
        return scan(files[number], *filters, **options)

    return saved(scan(files[:4]), tmp_path / "A.gda"), day


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_subtraction_is_refused(files, tmp_path, case):
    attempt, message = WRONG[case]
    with pytest.raises(sg.InputError, match=f"a.parquet can't be subtracted.*{message}"):
        attempt(*four_days_and_each(files, tmp_path))


@pytest.mark.parametrize("case", RIGHT)
def test_a_right_subtraction_is_not(files, tmp_path, case):
    attempt, rows = RIGHT[case]
    assert attempt(*four_days_and_each(files, tmp_path)).rows == rows


def test_decay_and_subtraction_are_remembered_by_a_file(files, tmp_path):
    left = saved((scan(files) - scan(files[0], LOW)).decay(0.5), tmp_path / "left.gda")
    for part in (scan(files[1]), scan(files[0], LOW).decay(0.5)):
        with pytest.raises(sg.InputError, match="can't be subtracted"):
            left - part


@pytest.mark.parametrize(
    ("kind", "value", "first", "second"),
    [
        (pa.timestamp("s"), 86400, ("<=", dt.date(1970, 1, 2)), (">=", "1970-01-02")),
        (pa.timestamp("s", "UTC"), 86400, ("=", dt.date(1970, 1, 2)), ("=", "1970-01-02")),
        (pa.date32(), dt.date(2026, 1, 2), ("=", dt.datetime(2026, 1, 2)), ("in", ["2026-01-02"])),
        (pa.float32(), 0.1, ("in", [0.1]), (">=", "0.1")),
        (pa.binary(), b"b", ("<", b"\xff"), (">=", b"a")),
        (pa.float64(), np.nan, ("!=", 1), ("not in", [2])),
    ],
)  # fmt: skip
def test_filters_overlap_however_their_values_are_spelt(tmp_path, kind, value, first, second):
    path = write(tmp_path / "a.parquet", {"x": [1.0], "label": [0], "t": pa.array([value], kind)})
    parts = [scan(path, ("t", *term), features=["x"]) for term in (first, second)]
    assert [part.rows for part in parts] == [1, 1]
    with pytest.raises(sg.InputError, match="overlap"):
        sum(parts)


@pytest.mark.parametrize("codes", [("01", "1"), ("1.1", "1.10"), ("true", "True")])
def test_text_that_looks_like_one_value_is_that_only_in_a_folders_name(tmp_path, codes):
    column = write(tmp_path / "a.parquet", table_of(X, y, code=codes * 500))
    assert_same_stats(sum(scan(column, ("code", "=", code)) for code in codes), scan(column))
    write(tmp_path / "hive" / f"code={codes[0]}" / "a.parquet", TABLE)
    parts = [scan(tmp_path / "hive", ("code", "=", code)) for code in codes]
    assert [part.rows for part in parts] == [1000, 1000]
    with pytest.raises(sg.InputError, match="overlap"):
        sum(parts)


def test_a_window_slides_over_many_files(tmp_path):
    paths = [write(tmp_path / f"{i:02}.parquet", TABLE[25 * i : 25 * (i + 1)]) for i in range(40)]
    days = [scan(path) for path in paths]
    window = earlier = scan(paths[:10])
    for gone, new in zip(days, days[10:], strict=False):
        window = window - gone + new
    assert (window.rows, len(window.ledger.files)) == (250, 10)
    assert (saved(window, tmp_path / "w.gda") - days[-1] + days[0]).rows == 250
    assert (earlier - days[0]).rows == 225
    for attempt in (lambda: window - days[29], lambda: window + days[30]):
        with pytest.raises(sg.InputError):
            attempt()


def test_a_small_file_is_itself_through_another_filesystem(tmp_path):
    path = write(tmp_path / "a.parquet", TABLE[:50])
    wrapped = ds.dataset(str(path), filesystem=fsspec.filesystem("file"))
    with pytest.raises(sg.InputError, match="overlap"):
        scan(path) + scan(wrapped)


def test_many_days_of_one_file_add_up(tmp_path):
    path = write(tmp_path / "a.parquet", table_of(X, y, day=np.arange(1000) % 40))
    days = [scan(path, ("day", "=", day), exclude=["day"]) for day in range(40)]
    assert_same_stats(total := sum(days), scan(path, exclude=["day"]))
    for day in days:
        with pytest.raises(sg.InputError, match="overlap"):
            total + day


TERMS = st.one_of(
    st.tuples(st.sampled_from("ab"), st.sampled_from(list(TESTS)[:7]), st.integers(0, 3)),
    st.tuples(st.sampled_from("ab"), st.sampled_from(list(TESTS)[7:]), st.lists(st.integers(0, 3))),
)
FILTERS = st.lists(st.lists(TERMS, min_size=1, max_size=3), min_size=1, max_size=2)


@given(st.lists(FILTERS, min_size=8, max_size=8))
def test_regions_agree_with_trying_every_point(descriptions):
    grid = [{"a": a / 2, "b": b / 2} for a in range(-1, 8) for b in range(-1, 8)]

    def points(description):
        return {
            number
            for number, point in enumerate(grid)
            if any(all(TESTS[t](point[c], v) for c, t, v in terms) for terms in description)
        }

    regions = {Region(description): points(description) for description in descriptions}
    box = Region.around(list(regions)[:2])
    in_box = set.union(*list(regions.values())[:2])
    for first, mine in regions.items():
        assert not box.excludes(first) or not mine & in_box
        for second, theirs in regions.items():
            assert first.excludes(second) == (not mine & theirs)
            assert not first.contains(second) or mine >= theirs


def test_leave_one_out_takes_only_fitted_rows(files, tmp_path):
    model = sg.fit(files[:2], "label")
    whole = proba_of(sg.leave_one_out(model, TABLE[:400], "label").read_all())
    one_file = proba_of(sg.leave_one_out(model, files[1], "label").read_all())
    assert (one_file == whole[200:]).all()
    with pytest.raises(sg.InputError, match="k=2/a.parquet: These aren't the rows"):
        sg.leave_one_out(model, files[1:3], "label")
    for kind in ("lda", "qda"):
        model = sg.fit(X[:400], y[:400], kind)
        for rows in ((files[2], "label"), (X[400:800], y[:400]), (X, y)):
            with pytest.raises(sg.InputError, match="aren't the rows"):
                sg.leave_one_out(model, *rows).read_all()


def test_leave_one_out_refuses_another_label(tmp_path):
    path = write(tmp_path / "a.parquet", table_of(X, y, other=np.roll(y, 1)))
    model = sg.fit(path, "label", exclude=["other"])
    with pytest.raises(sg.InputError, match="aren't the rows"):
        sg.leave_one_out(model, path, "other").read_all()


def test_a_saved_model_goes_on_as_a_state_or_says_why_not(files, tmp_path):
    sg.fit(files[:2], "label", "qda").save(state := tmp_path / "m.gda")
    with pytest.raises(sg.InputError, match="a model's file.*expired=True"):
        scan(files[2], state=state)
    assert_same_stats(scan(files[:3], state=state), scan(files[:3]))


def test_a_models_file_shows_no_folder(files, tmp_path):
    (files[0].parent / "empty.parquet").touch()
    sg.fit(tmp_path / "data", "label").save(tmp_path / "model.gda")
    assert tmp_path.name not in repr(read_gda(tmp_path / "model.gda")[1])


def test_a_model_may_be_its_own_state(files, tmp_path):
    for file in files[:2]:
        done = run("fit", file, "--label", "label", "--state", "m.gda", "-o", "m.gda", cwd=tmp_path)
    assert "on 400 rows" in done.stdout
