"""Two one-thread worker processes, beside two local threads and dask.dataframe."""

import os
import shutil

import dask.dataframe as dd
import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import streamgda as sg
from bench import data
from bench.results import US
from streamgda.data.roles import GivenRoles
from streamgda.engine.engine import Engine
from streamgda.features.choice import ColumnChoice
from streamgda.jobs.plan import Plan
from streamgda.sources.source import Request, Sizes

SECTION = "Dask, 2 workers"
THREADS, DATAFRAME = "2 local threads", "dask.dataframe mean and variance"


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def folder(scaled, tmp_path_factory):
    """Rounded values compress, and the files are links to one."""
    X, y = data.gaussians(scaled(1_000_000), 32, 10)
    folder = tmp_path_factory.mktemp("dask")
    pq.write_table(data.table(X.round(1), y), folder / "0.parquet")
    for copy in range(1, 80):
        os.link(folder / "0.parquet", folder / f"{copy}.parquet")
    yield folder
    shutil.rmtree(folder)


def grouped_moments(folder, client):
    frame = dd.read_parquet(folder)
    return client.compute(frame.groupby("label", observed=True).agg(["mean", "var"])).result()


@pytest.mark.parametrize("who", [US, THREADS, DATAFRAME])
def test_fit(measure, client, folder, who):
    jobs = {
        US: (lambda: sg.fit(folder, "label", copies="count", client=client).means, {}),
        THREADS: (
            lambda: sg.fit(folder, "label", copies="count", threads=2).means,
            {"within": 1.3},
        ),
        DATAFRAME: (
            lambda: grouped_moments(folder, client).xs("mean", axis=1, level=1),
            {"faster": 3},
        ),
    }
    means = measure(SECTION, "fit LDA, 80,000,000 × 32 × 10", who, jobs[who][0], **jobs[who][1])
    measure.note(bytes=80 * 8 * 32 * pq.read_metadata(folder / "0.parquet").num_rows)
    expected = sg.fit(folder / "0.parquet", "label").means
    np.testing.assert_allclose(np.sort(means, axis=0), np.sort(expected, axis=0), atol=1e-12)


def test_many_splits(measure, client, request, tmp_path):
    """Splits of one row each, so that only planning, scheduling and merging are left."""
    splits = 100 if request.config.getoption("--smoke") else 10_000
    pq.write_table(data.table(*data.gaussians(100, 4, 2)), tmp_path / "0", row_group_size=1)
    for copy in range(1, splits // 100):
        os.link(tmp_path / "0", tmp_path / str(copy))

    def scan():
        options = {"filters": None, "missing": "error", "copies": "count", "csv": None}
        plan = Plan.open(tmp_path, GivenRoles("label"), ColumnChoice(), **options)
        gather = plan.gather(plan.choose()[0], "class")
        one_row_each = Request(gather.reader.columns, Sizes(1, 1))
        return Engine(plan.source, client=client).reduce(gather, one_row_each)

    assert measure("Dask, overhead", f"{splits:,} one-row splits", US, scan).rows == splits
    seconds = measure.best()
    measure.note(splits=splits, figures=[("ms a split", 1e3 * seconds / splits, None)])
