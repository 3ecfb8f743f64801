"""Kernels check no bounds, so guard words stand around all the memory that they are given."""

import inspect
import itertools
import sys

import numpy as np
import pyarrow as pa
import pytest
from numba.extending import is_jitted

import streamgda as sg
from tests.helpers import KINDS, blobs, table_of

WORKING_MEMORY = {"scratch", "places", "table", "grades", "best", "sums"}
GUARD, GUARD_BYTES = 0xA5, 1 << 12


def guarded(kernel, calls):
    names = list(inspect.signature(kernel.py_func).parameters)
    shifts = itertools.cycle(range(0, 64, 8))  # Kernels align their scratch, which uses some up.

    def call(*arguments):
        arguments, stand_ins = list(arguments), []
        for i in (i for i, name in enumerate(names) if name in WORKING_MEMORY):
            given, start = arguments[i], GUARD_BYTES + next(shifts)
            memory = np.full(start + given.nbytes + GUARD_BYTES, GUARD, np.uint8)
            arguments[i] = (
                memory[start : start + given.nbytes].view(given.dtype).reshape(given.shape)
            )
            arguments[i][:] = given
            stand_ins.append((given, arguments[i], memory[:start], memory[-GUARD_BYTES:]))
        assert stand_ins, f"{kernel.__name__} has no memory that this test knows of"
        result = kernel(*arguments)
        for given, used, before, after in stand_ins:
            assert (before == GUARD).all(), kernel.__name__
            assert (after == GUARD).all(), kernel.__name__
            given[:] = used
        calls[kernel] += 1
        return result

    return call


@pytest.fixture
def calls(monkeypatch):
    """How often each kernel ran, with guard words in place."""
    counts = {}
    for module in [m for name, m in sys.modules.items() if name.startswith("streamgda.")]:
        for name, value in list(vars(module).items()):
            if is_jitted(value):
                counts[value] = 0
                monkeypatch.setattr(module, name, guarded(value, counts))
    return counts


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 31, 33, 66])
def test_no_kernel_writes_outside_its_memory(calls, width):
    for (rows, classes), kind in itertools.product([(5, 2), (263, 9), (700, 17)], KINDS):
        X, y = blobs(rows, width, classes)
        holed = np.where(np.random.default_rng(0).random(X.shape) < 0.6, np.nan, X)
        holed[0] = np.nan
        for layout in (np.asarray, np.asfortranarray, np.float32, lambda X: X[::-1, ::-1]):
            halves = (sg.scan(layout(X)[part], y[part]) for part in (slice(2), slice(2, None)))
            stats = sum(halves).update(layout(holed), y, np.full(rows, 0.5), missing="drop")
            model = sg.Model(stats, kind, costs=1 - np.eye(classes))
            memory = np.full((rows + 2, classes), 7.0)
            for data in (layout(X), layout(holed)):
                model.predict_proba(data, out=memory[1:-1])
                model.predict(data), model.mahalanobis(data), model.log_density(data)
            assert (memory[[0, -1]] == 7).all()
        table = table_of(X, y, level=np.arange(rows) % 600, few=np.arange(rows) % 3)
        levels = ["few"] if rows == 263 else ["few", "level"]
        sg.fit(table, "label", kind, categorical=levels).predict(table)
    for rows, classes, landmarks in [(12, 2, 1), (263, 9, 0), (70, 17, 33)]:
        X, y = blobs(rows, width, classes)
        model = sg.fit(X, y, "fda", landmarks=landmarks)
        model.predict_proba(np.float32(X)), model.predict(X[::-1]), model.transform(X)
        for layout in (np.asarray, np.asfortranarray):
            model = sg.fit(layout(X), y, normalize=True)
            model.predict(layout(X)), sg.compare(model, layout(X))
        sg.calibrate(sg.fit(X, y), X, y).predict_log_proba(X)
    X, y = blobs(12 * width + 40, width)
    X[::2, ::2] = X[1::5, 1::3] = X[1] = np.nan
    sg.fit(X, y)
    X, y = blobs(8 * width + 40, width)
    sg.leave_one_out(sg.fit(X, y), X, y).read_all()
    with pytest.raises(sg.InputError, match="infinite"):
        sg.fit(np.full((2, width), np.inf), [0, 1])
    assert min(calls.values()) > 0


def test_a_flat_column_is_never_sought_past_a_vectors_end():
    X, y = blobs(60, 4)
    table = pa.table({"v": X[:, :3].tolist(), "v[7]": X[:, 3], "label": y})
    with pytest.raises(sg.InputError, match="only 3 elements"):
        sg.fit(table, "label").predict(table.drop_columns("v[7]"))
    with pytest.raises(sg.InputError, match="names both a column and an element"):
        sg.fit(table.rename_columns(["v", "v[1]", "label"]), "label")


@pytest.mark.parametrize(
    ("indices", "problem"),
    [([0, -1], "out of range"), ([0, 3], "out of range"), ([0, None], "out of range"),
     ([1, 1], "twice"), ([0], "more or fewer")],
)  # fmt: skip
def test_a_sparse_vector_is_checked(indices, problem):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": indices, "values": [1.0, 2.0]}
    with pytest.raises(sg.InputError, match=f"'v', row 1, is a sparse vector.*{problem}"):
        sg.scan(pa.table({"v": [dense, sparse], "label": [0, 0]}), "label")
