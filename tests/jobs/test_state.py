import fcntl
import os
import shutil

import numpy as np
import pyarrow.compute as pc
import pytest

import streamgda as sg
from tests.helpers import assert_same_bits, assert_same_stats, footers_only, table_of, write


class Days:
    """A folder that gains a hundred rows a day."""

    def __init__(self, root, rows):
        self.folder, self.state, self.rows = root / "data", root / "state.gda", rows

    def add(self, day, name=None):
        table = table_of(*self.rows)[100 * day : 100 * (day + 1)]
        return write(self.folder / f"{name or day}.parquet", table, row_group_size=30)

    def scan(self, **options):
        return sg.scan(self.folder, "label", state=self.state, **options)

    def first(self, days):
        return sg.Stats().update(*(values[: 100 * days] for values in self.rows))


@pytest.fixture
def days(tmp_path, rows):
    days = Days(tmp_path, rows)
    days.add(0), days.add(1)
    days.scan()
    return days


def test_only_new_files_are_read(days):
    assert_same_bits(days.scan(), sg.scan(days.folder, "label"))
    old = days.folder / "0.parquet"
    modified = old.stat().st_mtime_ns
    footers_only(old)
    os.utime(old, ns=(modified, modified))
    days.add(2, name="-sorts first")
    assert_same_stats(days.scan(), days.first(3))
    assert_same_stats(sg.Stats.load(days.state), days.first(3))


def test_files_may_be_named_one_at_a_time(days):
    assert_same_stats(sg.scan(days.add(2), "label", state=days.state), days.first(3))
    assert_same_stats(days.scan(), days.first(3))


def test_a_moved_folder_counts_once(days):
    days.folder = days.folder.rename(days.folder.with_name("moved"))
    assert_same_stats(days.scan(), days.first(2))


def test_a_rewritten_file_needs_a_rebuild(days):
    days.add(2, name="1")
    with pytest.raises(sg.InputError, match="1.parquet was rewritten.*--rebuild"):
        days.scan(expired=True)
    assert_same_stats(sg.Stats.load(days.state), days.first(2))
    assert_same_bits(days.scan(rebuild=True), sg.scan(days.folder, "label"))


def test_a_vanished_file_is_kept_only_if_it_expired(days):
    (days.folder / "0.parquet").unlink()
    days.add(2)
    with pytest.raises(sg.InputError, match="0.parquet has vanished.*--rebuild.*--expired"):
        days.scan()
    assert_same_stats(days.scan(expired=True), days.first(3))
    assert_same_stats(days.scan(), days.first(3))
    days.add(0)  # Restored from a backup, with a new time.
    assert_same_stats(days.scan(), days.first(3))


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": ["x0"]},
        {"scatter": "pooled"},
        {"missing": "drop"},
        {"filters": [("x0", ">", 0)]},
        {"weights": "x1"},
    ],
)
def test_other_options_are_refused(days, options):
    with pytest.raises(sg.InputError, match=f"different options: {next(iter(options))} was"):
        days.scan(**options)


def test_a_state_serves_any_model_that_it_suffices_for(days):
    assert sg.fit(days.folder, "label", "nb", state=days.state).stats.scatter == "class"


def test_a_state_has_one_user_at_a_time(days):
    with open(days.state.with_name(".state.gda.lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(sg.InputError, match="Another process"):
            days.scan()


def test_a_state_is_never_an_input(days):
    with pytest.raises(sg.InputError, match="overwrite a Parquet file"):
        sg.scan(days.folder, "label", state=days.folder / "0.parquet", rebuild=True)


def test_overlapping_records_do_not_merge(days, tmp_path):
    whole, one = days.scan(), sg.scan(days.folder / "1.parquet", "label")
    copy = sg.scan(shutil.copy(days.folder / "1.parquet", tmp_path / "copy.parquet"), "label")
    for other in (one, copy):
        with pytest.raises(sg.InputError, match="overlap.*count twice"):
            whole + other
    assert_same_stats(whole - one + one, days.first(2))


def test_filters_merge_only_if_they_exclude_each_other(days):
    def part(*filters):
        return sg.scan(days.folder, "label", filters=list(filters))

    assert_same_stats(part(("x0", "<", 0.1)) + part(("x0", ">=", 0.1)), days.first(2))
    assert (part(("label", "=", "ant")) + part(("label", "in", ["bee", "cat"]))).rows == 200
    for other in (("x0", "<=", 0.5), ("x1", ">", 0), ("x0", "!=", 0)):
        with pytest.raises(sg.InputError, match="overlap"):
            part(("x0", ">=", 0.5)) + part(other)


def test_a_copied_folder_never_counts_twice(days, tmp_path):
    plain = shutil.copytree(days.folder, tmp_path / "plain", copy_function=shutil.copy)
    with pytest.raises(sg.InputError, match="looks like a copy"):
        sg.scan(plain, "label", state=days.state)
    days.folder = shutil.copytree(days.folder, tmp_path / "with times")
    assert_same_stats(days.scan(), days.first(2))


def test_long_sets_in_an_expression_are_compared_whole(days):
    def scan(middle):
        among = pc.field("x0").isin([*range(30), middle, *range(30)])
        return sg.scan(days.folder, "label", filters=~among, state=days.state.with_name("b.gda"))

    assert scan(77).rows == scan(77).rows == 200
    with pytest.raises(sg.InputError, match="different options: filters"):
        scan(78)


def test_files_that_end_alike_are_not_copies(tmp_path):
    def scan(seed):
        flags = np.random.default_rng(seed).integers(0, 2, (2, 20_000), np.int8)
        table = {"x": flags[0], "label": flags[1], "slot": np.arange(20_000)}
        path = tmp_path / f"{seed}.parquet"
        return sg.scan(write(path, table, compression="none", use_dictionary=False), "label")

    assert (scan(0) + scan(1)).rows == 40_000
