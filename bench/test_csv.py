"""Fitting straight from CSV, beside DuckDB only reading it."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import streamgda as sg
from bench import data, peers
from bench.results import US
from bench.test_parquet import peak_megabytes

SECTION = "CSV"
# The rows, features and classes; and whether the features are whole numbers.
CASES = {
    "fit LDA, 1,000,000 × 32 floats": ((1_000_000, 32, 10), False),
    "fit LDA, 1,000,000 × 32 integers": ((1_000_000, 32, 10), True),
    "fit LDA, 4,000,000 × 4 floats": ((4_000_000, 4, 3), False),
}
READER = "DuckDB reading alone"
PANDAS = "pandas + scikit-learn"


def write(path, X, y):
    duckdb.from_arrow(data.table(X, y)).write_csv(str(path))
    return path


@pytest.fixture(scope="module", params=CASES)
def case(request, scaled, tmp_path_factory):
    (rows, width, classes), is_whole = CASES[request.param]
    X, y = data.gaussians(scaled(rows), width, classes)
    X = (100 * X).astype(np.int64) if is_whole else X
    path = write(tmp_path_factory.mktemp("csv") / "rows.csv", X, y)
    pooled = sum(np.mean(y == k) * np.cov(X[y == k].T, ddof=0) for k in range(classes))
    yield request.param, path, len(y), pooled
    path.unlink()


def read_with_duckdb(path):
    with duckdb.connect() as connection:
        return sum(map(len, connection.read_csv(str(path)).to_arrow_reader(1 << 16)))


def fit_with_pandas(path):
    frame = pd.read_csv(path, engine="pyarrow")
    codes, _ = frame.pop("label").factorize()
    return peers.SKLEARN["lda"]["lsqr"]().fit(frame.to_numpy(), codes).covariance_


FITS = {US: lambda path: data.estimate_of(sg.fit(path, "label")), PANDAS: fit_with_pandas}


@pytest.mark.parametrize("who", [US, READER, PANDAS])
def test_fit_csv(measure, case, who):
    name, path, rows, pooled = case
    if who == READER:
        assert measure(SECTION, name, who, lambda: read_with_duckdb(path), within=1.5) == rows
    else:
        found = measure(SECTION, name, who, lambda: FITS[who](path))
        measure.note(error=(error := float(np.abs(found - pooled).max() / pooled.max())))
        assert error < (1e-13 if who == US else 1e-10)


def test_csv_memory(measure, scaled, tmp_path):
    path = write(tmp_path / "rows.csv", *data.gaussians(scaled(1_000_000), 32, 10))
    code = f"sg.fit({str(path)!r}, 'label', threads=2)"
    once = measure("Memory", "fit LDA, from CSV", US, lambda: peak_megabytes(code))
    body = path.read_bytes().partition(b"\n")[2]
    with path.open("ab") as file:
        file.writelines([body] * 4)
    fivefold = peak_megabytes(code)
    measure.note(
        figures=[("peak MB, 1M rows", once, 500), ("at 5M rows, times that", fivefold / once, 1.1)]
    )
    path.unlink()
    assert once > 0
