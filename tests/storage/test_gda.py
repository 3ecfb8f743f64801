import hashlib
import os
from pathlib import Path

import numpy as np
import pytest

import streamgda as sg
from tests.helpers import SCATTERS, assert_close, assert_same_bits, blobs

FIXTURE = Path(__file__).parents[1] / "fixtures" / "version-1" / "whole.gda"


@pytest.mark.parametrize("scatter", SCATTERS)
def test_fitting_goes_on_as_if_never_saved(tmp_path, scatter):
    X, y = blobs(width=11)
    stats = sg.Stats(scatter).update(X[:300] + 1e9, y[:300])
    stats.save(tmp_path / "a.gda")
    loaded = sg.Stats.load(tmp_path / "a.gda")
    assert_same_bits(loaded.update(X[300:] + 1e9, y[300:]), stats.update(X[300:] + 1e9, y[300:]))


@pytest.mark.parametrize("scatter", SCATTERS)
def test_empty_statistics_survive(tmp_path, scatter):
    sg.Stats(scatter, categorical=["x0"]).save(tmp_path / "a.gda")
    X, y = blobs()
    assert sg.Stats.load(tmp_path / "a.gda").update(X > 0, y).features.tolist() == [
        "x1",
        "x2",
        "x3",
        "x4",
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "nb", "priors": "uniform", "pooling": np.float32(0.5)},
        {"kind": "qda", "shrinkage": "auto", "unbiased": True},
        {"shrinkage": 0.2, "shrink_to": "identity", "n_components": np.int64(1)},
        {"priors": {0: 1, 1: 2, 2: 4}, "costs": {0: {1: 9}}},
    ],
)
def test_every_setting_survives(tmp_path, settings):
    X, y = blobs()
    (model := sg.fit(X, y, **settings)).save(tmp_path / "a.gda")
    loaded = sg.Model.load(tmp_path / "a.gda")
    assert_close(loaded.predict_proba(X), model.predict_proba(X), 0)
    assert (loaded.predict(X) == model.predict(X)).all()
    assert loaded.summary() == model.summary()
    assert_same_bits(sg.Stats.load(tmp_path / "a.gda"), model.stats)


def test_every_truncation_and_bit_flip_is_refused(tmp_path):
    content, path = FIXTURE.read_bytes(), tmp_path / "a.gda"
    for i in range(len(content)):
        flipped = content[:i] + bytes([content[i] ^ 1 << i % 8]) + content[i + 1 :]
        for damaged in (content[:i], flipped):
            path.write_bytes(damaged)
            with pytest.raises(sg.InputError, match="a.gda.*(damaged|truncated)"):
                sg.Stats.load(path)


def test_a_newer_version_is_refused(tmp_path):
    body = bytearray(FIXTURE.read_bytes()[:-32])
    body[8] = 3
    (tmp_path / "a.gda").write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(sg.InputError, match="has format version 3, newer.*Upgrade"):
        sg.Model.load(tmp_path / "a.gda")


def test_other_files_are_named_as_such(file):
    with pytest.raises(sg.InputError, match="not a .gda file"):
        sg.Model.load(file)
    with pytest.raises(sg.InputError, match="doesn't exist"):
        sg.Model.load(file.with_name("nowhere.gda"))


def test_saving_keeps_a_link_and_its_permissions(tmp_path):
    (target := tmp_path / "a.gda").touch(0o600)
    (link := tmp_path / "link.gda").symlink_to(target)
    sg.fit(*blobs()).save(link)
    assert link.is_symlink()
    assert (os.stat(target).st_mode & 0o777, sg.Stats.load(target).rows) == (0o600, 600)
