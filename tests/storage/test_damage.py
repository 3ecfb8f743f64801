"""Files whose checksum is right, but whose content isn't."""

import contextlib
import copy
import random
import struct
from pathlib import Path

import numpy as np
import pytest

import streamgda as sg
from streamgda.export import to_json
from tests.helpers import blobs, read_gda, table_of, write, write_gda

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ODD_VALUES = [None, True, -1, 0, 1, 7, 2**31, 2**70, 0.5, 1e308, "", "v[7]", "auto", [], [[]], {}]
ODD_FLOATS = [np.nan, np.inf, -1.0, 0.0, 0.5, 1e-320, 1e139, 1e300, -1e300]


@pytest.fixture(
    scope="module",
    params=["qda", "lda with gaps", "nb with gaps", "rare gaps", "fda", "version 1"],
)
def sound(request, tmp_path_factory):
    """A file's parts, and rows that it can score."""
    X, y = blobs(300, 4)
    colours = np.where(X[:, 0] > 0, "red", "tan")
    if "gaps" in request.param:
        X[:: 60 if request.param == "rare gaps" else 3, 2] = np.nan
    table = table_of(X[:, :1], y, a=X[:, 1], b=X[:, 2], v=X[:, 1:].tolist(), colour=colours)
    if request.param == "version 1":
        return read_gda(Path(__file__).parents[1] / "fixtures/version-1/whole.gda"), table
    folder = tmp_path_factory.mktemp("sound")
    file = write(folder / "k=1" / "rows.parquet", table)
    options = {"features": ["x0", "v"], "categorical": ["colour"]}
    if request.param == "fda":
        few_values = table.set_column(0, "x0", [np.sign(X[:, 0] + X[:, 1])])
        options["features"] = ["x0"]
        sg.fit(few_values, "label", "fda", landmarks=3, **options).save(folder / "model.gda")
        return read_gda(folder / "model.gda"), table
    kind = request.param.removesuffix(" with gaps").replace("rare gaps", "lda")
    options["scatter"] = "diagonal" if request.param == "nb with gaps" else "class"
    stats = sg.scan(file, "label", **options)
    stats -= sg.scan(file, "label", filters=[("x0", ">", 1), ("label", "in", [0, 1])], **options)
    model = sg.Model(stats, kind, priors=[1, 2, 3], costs={0: {1: 5}})
    if kind == "qda":
        model = sg.calibrate(model, table, "label")
    (stats if request.param == "rare gaps" else model).save(folder / "model.gda")
    return read_gda(folder / "model.gda"), table


def places(node, path=()):
    """The path to every value within some JSON."""
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield *path, key
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


def holder_of(header, path):
    for key in path[:-1]:
        header = header[key]
    return header


def assert_refused_or_usable(path, table):
    """Returns whether it loaded. Nothing but an InputError may come of it."""
    try:
        stats = sg.Stats.load(path)
    except sg.InputError as error:
        assert "is damaged" in str(error)  # noqa: PT017
        return False
    with contextlib.suppress(sg.InputError):
        model = sg.Model.load(path)
        proba = model.predict_proba(table)
        np.testing.assert_allclose(proba.sum(axis=1), 1)
        model.predict(table), model.summary(), to_json(model)
    for use in (
        lambda: stats + stats,
        lambda: stats - stats,
        lambda: stats.decay(0.5).update(table, "label"),
    ):
        with contextlib.suppress(sg.InputError):
            use()
    stats.save(path)
    return True


def test_no_key_may_be_missing_or_unknown(sound, tmp_path):
    (version, header, arrays), _ = sound
    mappings = {"widths", "left_out", "incomplete", "passed_over", "partition", "shares"}
    mappings |= {"influence", "epsilons", "observed"}
    for path in places(header):
        if isinstance(path[-1], int) or mappings & set(path[:-1]):
            continue
        for change in (lambda h, key: h.pop(key), lambda h, key: h.update(extra=h[key])):
            changed = copy.deepcopy(header)
            change(holder_of(changed, path), path[-1])
            with pytest.raises(sg.InputError, match="a.gda is damaged"):
                sg.Stats.load(write_gda(tmp_path / "a.gda", version, changed, arrays))


def test_no_array_may_have_another_shape(sound, tmp_path):
    (version, header, arrays), _ = sound
    for number, entry in enumerate(header["arrays"]):
        changed = copy.deepcopy(header)
        changed["arrays"][number]["shape"] = [1, *entry["shape"]]
        with pytest.raises(sg.InputError, match="a.gda is damaged"):
            sg.Stats.load(write_gda(tmp_path / "a.gda", version, changed, arrays))


def test_any_value_in_the_header_is_refused_or_usable(sound, tmp_path):
    (version, header, arrays), table = sound
    chooser, loaded = random.Random(0), []
    for path in places(header):
        for value in chooser.sample(ODD_VALUES, 5):
            changed = copy.deepcopy(header)
            holder_of(changed, path)[path[-1]] = value
            file = write_gda(tmp_path / "a.gda", version, changed, arrays)
            loaded.append(assert_refused_or_usable(file, table))
    assert 0 < np.mean(loaded) < 0.3


def test_any_value_in_the_arrays_is_refused_or_usable(sound, tmp_path):
    (version, header, arrays), table = sound
    chooser, loaded = random.Random(0), []
    for _ in range(300):
        changed, at = bytearray(arrays), chooser.randrange(len(arrays) - 8)
        if chooser.random() < 0.5:
            changed[at] = chooser.randrange(256)
        else:
            struct.pack_into("<d", changed, at & ~7, chooser.choice(ODD_FLOATS))
        file = write_gda(tmp_path / "a.gda", version, header, bytes(changed))
        loaded.append(assert_refused_or_usable(file, table))
    assert 0 < np.mean(loaded) < 0.8


@pytest.mark.parametrize("name", ["v[7]", "v[900000000]"])
def test_an_element_past_the_end_is_never_read(tmp_path, name):
    X, y = blobs(60, 3)
    table = table_of(X[:, :0], y, v=X.tolist())
    sg.fit(table, "label").save(path := tmp_path / "a.gda")
    version, header, arrays = read_gda(path)
    header["inputs"][1] = name
    with pytest.raises(sg.InputError, match="only 3 elements"):
        sg.Model.load(write_gda(path, version, header, arrays)).predict(table)
