import os

import pytest

import streamgda as sg
from tests.helpers import write


def labelled(path, label):
    return write(path, {"x": [1.0], "label": [label]})


def test_a_link_is_followed_before_a_step_up(tmp_path):
    labelled(tmp_path / "x.parquet", "beside the link")
    labelled(tmp_path / "far" / "x.parquet", "beside its target")
    (tmp_path / "far" / "inner").mkdir()
    (tmp_path / "link").symlink_to("far/inner")
    for start in ("", "file://"):
        for name in ("x.parquet", "*.parquet"):
            found = sg.scan(f"{start}{tmp_path}/link/../{name}", "label")
            assert found.classes.tolist() == ["beside its target"]
    for folder in ("nowhere", "*"):
        with pytest.raises(sg.InputError, match="doesn't exist"):
            sg.scan(f"{tmp_path}/{folder}/../x.parquet", "label")


@pytest.mark.parametrize(
    ("pattern", "classes"),
    [
        ("part?.parquet", ["part1.parquet", "part2.parquet"]),
        ("part[2-9].parquet?use_mmap", None),
        ("part[2-9].parquet", ["part2.parquet"]),
        ("part#3.parquet", ["part#3.parquet"]),
    ],
)
def test_a_uri_may_hold_a_glob(tmp_path, pattern, classes):
    for name in ("part", "part1.parquet", "part2.parquet", "part#3.parquet"):
        labelled(tmp_path / name, name)
    if classes is None:
        with pytest.raises(sg.InputError, match="no Parquet files"):
            sg.scan(f"file://{tmp_path}/{pattern}", "label")
    else:
        assert sg.scan(f"file://{tmp_path}/{pattern}", "label").classes.tolist() == classes


def test_a_glob_may_look_like_the_options_of_a_uri(tmp_path):
    labelled(tmp_path / "ak=1" / "x.parquet", "inside")
    assert sg.scan(f"file://{tmp_path}/?k=1/*.parquet", "label").classes.tolist() == ["inside"]


def test_a_name_that_is_not_utf8_is_named(tmp_path):
    odd = labelled(tmp_path / "a.parquet", 0).rename(tmp_path / os.fsdecode(b"caf\xe9.parquet"))
    for source in (odd, tmp_path, tmp_path / "*"):
        with pytest.raises(sg.InputError, match=r"caf\\xe9.*isn't UTF-8. Rename"):
            sg.scan(source, "label")
