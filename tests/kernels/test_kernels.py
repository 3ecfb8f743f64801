import math
import os
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest

import streamgda as sg
from streamgda.kernels import elementary, simd
from tests.helpers import KINDS, assert_close, assert_same_bits, blobs, run_python


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", -np.geomspace(1e-20, 708, 8000)),
        ("log", np.r_[np.geomspace(1e-300, 1e300, 4000), np.linspace(0.5, 2, 4000)]),
        ("log1p", np.geomspace(1e-300, 1e6, 8000)),
    ],
)
def test_elementary_functions_are_within_a_few_ulps(name, values):
    function = getattr(elementary, name)

    @numba.njit
    def apply(values):
        for i in range(0, len(values), simd.LANES):
            simd.store(simd.pointer(values) + i, function(simd.load(simd.pointer(values) + i, 1)))
        return values

    expected = np.array([getattr(math, name)(value) for value in values])
    np.testing.assert_array_max_ulp(apply(values.copy()), expected, 3)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "strided columns": lambda X: np.asfortranarray(np.repeat(X, 3, axis=0))[::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "dtype", ["f8", "f4", "f2", ">f8", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
)
def test_every_type_and_layout_gives_the_same_bits(dtype, layout):
    for width in (1, 3, 8, 37):
        X, y = blobs(541, width)
        X = X > 0 if dtype == "?" else (20 * (X + 6 * dtype.startswith("u"))).astype(dtype)
        plain, given = X.astype(float), LAYOUTS[layout](X)
        assert_same_bits(sg.Stats().update(given, y), stats := sg.Stats().update(plain, y))
        assert_close(sg.Model(stats).predict_proba(given), sg.Model(stats).predict_proba(plain), 0)


def test_a_read_only_install_works_on_a_narrower_processor(tmp_path):
    """Nothing can be cached here, so these kernels are compiled afresh, without AVX-512."""
    package = shutil.copytree(
        Path(sg.__file__).parent, tmp_path / "streamgda", ignore=lambda *_: ["__pycache__"]
    )
    (package / "kernels" / "__pycache__").touch()  # A file in the way stops root too.
    X, y = blobs(900, 21)
    np.savez(tmp_path / "rows.npz", X, y)
    code = f"""
import numpy as np, streamgda as sg
from streamgda.kernels import simd
assert not simd.WIDE and sg.__file__.startswith({str(package)!r})
X, y = np.load("rows.npz").values()
np.save("proba.npy", [sg.fit(X, y, kind).predict_proba(X) for kind in {KINDS}])
"""
    blocked = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    narrow = {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": str(tmp_path)}
    run_python(code, cwd=tmp_path, env={**os.environ, **blocked, **narrow})
    assert_close(
        np.load(tmp_path / "proba.npy"), [sg.fit(X, y, k).predict_proba(X) for k in KINDS], 1e-12
    )
