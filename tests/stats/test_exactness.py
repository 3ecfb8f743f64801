from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamgda as sg
from tests import oracle
from tests.helpers import SCATTERS, assert_same_bits, blobs, table_of, write

each_scatter = pytest.mark.parametrize("scatter", SCATTERS)


@st.composite
def hard_rows(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.sampled_from([1, 2, 7, 300, 700])), draw(st.sampled_from([1, 3, 9]))
    y = random.integers(0, draw(st.sampled_from([1, 2, 5, 40])), rows)
    X = random.standard_normal((rows, width))
    shape = draw(st.sampled_from(["normal", "two values", "drift", "heavy tails"]))
    if shape == "two values":  # Like terms round the same way, so their errors add up.
        X = np.where(X > 0, 0.1, 0.7)
    elif shape == "drift":
        X += np.linspace(0, 1e4, rows)[:, None]
    elif shape == "heavy tails":
        X = X**7
    X = X * 10.0 ** random.integers(-2, 3, width) + draw(st.sampled_from([0, 1e3, 1e9, 1e13]))
    X[0] += draw(st.sampled_from([0, 1e6, -1e12]))
    X *= draw(st.sampled_from([1, 1e-100, 1e100]))
    weights = draw(st.sampled_from([None, random.random(rows), 10 ** random.uniform(-9, 9, rows)]))
    return X, np.sort(y) if draw(st.booleans()) else y, weights, random


def chunks(X, y, weights, size):
    for start in range(0, len(X), size):
        part = slice(start, start + size)
        yield X[part], y[part], None if weights is None else weights[part]


@each_scatter
@given(hard_rows(), st.sampled_from([1, 2, 17, 256, 1000]))
def test_any_chunking_is_exact(scatter, data, size):
    X, y, weights, _ = data
    stats = sg.Stats(scatter)
    for chunk in chunks(X, y, weights, size):
        stats.update(*chunk)
    oracle.assert_exact(stats, oracle.exact_moments(X, y, weights))


@each_scatter
@given(hard_rows(), st.sampled_from([1, 5, 100]))
def test_any_merge_tree_is_exact(scatter, data, size):
    X, y, weights, random = data
    parts = [sg.Stats(scatter).update(*chunk) for chunk in chunks(X, y, weights, size)]
    while len(parts) > 1:
        parts.append(
            parts.pop(random.integers(len(parts))) + parts.pop(random.integers(len(parts)))
        )
    oracle.assert_exact(parts[0], oracle.exact_moments(X, y, weights))


@each_scatter
@pytest.mark.parametrize("offset", [0, 1e9, 1e13])
def test_many_rows_with_an_outlier_first_are_exact(scatter, offset, tmp_path):
    X, y = blobs(150_000, 3, 2)
    X[:, 2] = np.where(np.arange(len(X)) % 2, 0.1, 0.3)
    X += offset
    X[0, 0] += 1e8
    exact = oracle.exact_moments(X, y := np.sort(y))
    oracle.assert_exact(sg.Stats(scatter).update(X, y), exact)
    path = write(tmp_path / "rows.parquet", table_of(X, y), row_group_size=40_000)
    oracle.assert_exact(sg.scan(path, "label", scatter=scatter), exact)


@each_scatter
def test_one_row_merged_with_a_billion_is_exact(scatter):
    X, y, weights = np.array([[1e9 / 3], [0.1], [0.7]]), np.zeros(3), np.array([1, 1e9, 1e9])
    parts = [sg.Stats(scatter).update(*chunk) for chunk in chunks(X, y, weights, 1)]
    oracle.assert_exact(reduce(add, parts), oracle.exact_moments(X, y, weights))


@each_scatter
def test_wide_rows_are_exact(scatter):
    X, y = blobs(600, 41, 2)
    oracle.assert_exact(sg.Stats(scatter).update(X + 1e9, y), oracle.exact_moments(X + 1e9, y))


@pytest.mark.external
@each_scatter
@pytest.mark.parametrize("name", ["AtmWtAg", "SiRstv", "SmLs04", "SmLs07", "SmLs08"])
def test_nist_sets_are_exact(outside, tmp_path, scatter, name):
    y, values = np.loadtxt(outside / "nist" / f"{name}.dat", skiprows=60, unpack=True)
    X = values[:, None]
    exact = oracle.exact_moments(X, y)
    path = write(tmp_path / "rows.parquet", table_of(X, y), row_group_size=50)
    oracle.assert_exact(sg.scan(path, "label", scatter=scatter), exact)
    oracle.assert_exact(sum(sg.Stats(scatter).update(*c) for c in chunks(X, y, None, 1)), exact)


@each_scatter
def test_bits_do_not_depend_on_threads(scatter, large_folder):
    X, y = blobs(300_000, 12, 7)
    files = sorted(large_folder.iterdir())[:3]
    for fit in (
        lambda threads: sg.Stats(scatter).update(X, y, threads=threads),
        lambda threads: sg.scan(X, y, scatter=scatter, threads=threads),
        lambda threads: sg.scan(files, "label", scatter=scatter, threads=threads),
        lambda threads: sg.scan(files[0], "label", scatter=scatter, threads=threads),
    ):
        for threads in (2, 5):
            assert_same_bits(fit(threads), fit(1))


@pytest.mark.parametrize("scatter", ["class", "pooled"])
def test_bits_do_not_depend_on_how_threads_share_the_scatter(scatter):
    X, y = blobs(4000, 300, 50)
    for threads in (2, 5):
        assert_same_bits(
            sg.Stats(scatter).update(X, y, threads=threads),
            sg.Stats(scatter).update(X, y, threads=1),
        )
        assert_same_bits(*(sg.scan(X, y, scatter=scatter, threads=t) for t in (threads, 1)))
    residuals = X - np.array([X[y == k].mean(axis=0) for k in range(50)])[y]
    found = sg.scan(X, y, scatter=scatter, threads=5).covariance()
    np.testing.assert_allclose(found, residuals.T @ residuals / len(X), rtol=0, atol=1e-14)
