"""On worker processes, bound to loopback."""

import os
import signal
import threading
import time

import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import streamgda as sg
from streamgda.data.roles import GivenRoles
from streamgda.engine.checkpoints import Checkpoint
from streamgda.engine.engine import Engine
from streamgda.features.choice import ColumnChoice
from streamgda.jobs.plan import Plan
from streamgda.sources.source import Request, Sizes
from streamgda.stats.stats import stats_of
from tests import oracle
from tests.helpers import (
    assert_close,
    assert_same_bits,
    assert_same_stats,
    blobs,
    run,
    table_of,
    write,
)


@pytest.fixture(scope="module")
def cluster():
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Small files, enough of them for several splits."""
    X, y = blobs(3000, 3)
    folder, table = (
        tmp_path_factory.mktemp("parts"),
        table_of(X + 1e9, y, id=np.arange(3000).astype(str)),
    )
    for i in range(300):
        write(folder / f"{i:03d}.parquet", table[10 * i : 10 * (i + 1)])
    return folder, X + 1e9, y


def resize(cluster, client, workers):
    cluster.scale(workers)
    while len(client.nthreads()) != workers:
        time.sleep(0.05)


def test_the_model_is_exact_and_the_same_for_any_workers(cluster, client, data):
    folder, X, y = data
    results = []
    for workers in (4, 1, 2):
        resize(cluster, client, workers)
        results.append(sg.scan(folder, "label", client=client))
        assert_same_bits(results[-1], results[0])
    oracle.assert_exact(results[0], oracle.exact_moments(X, y))


def test_the_other_jobs_agree_with_threads(client, data, tmp_path):
    folder, _, _ = data
    model, out = sg.fit(folder, "label", client=client), tmp_path / "scores"
    for _ in range(2):  # The second replaces the first.
        assert sg.score(model, folder, out, keep=["id"], client=client) == 3000
    assert os.listdir(tmp_path) == ["scores"]
    assert len(os.listdir(out)) > 2
    assert (out / "_SUCCESS").exists()
    assert pq.read_table(out).equals(sg.score_batches(model, folder, keep=["id"]).read_all())
    there, here = (sg.evaluate(model, folder, "label", client=c) for c in (client, None))
    assert (there.confusion == here.confusion).all()
    tunings = (sg.tune(folder, "label", grid={"pooling": [0, 1]}, client=c) for c in (client, None))
    assert_close(*(tuning.table["log_loss"] for tuning in tunings))
    with pytest.raises(sg.InputError, match="isn't a folder of earlier scores"):
        sg.score(model, folder, tmp_path, client=client)


def test_workers_count_gaps_and_unseen_values(client, tmp_path):
    X, y = blobs(70, 2)
    model = sg.fit(table_of(X, y, site=["wood"] * 70), "label", categorical="auto")
    X[::3, 1] = np.nan
    table = table_of(X, y, site=["wood", "moor"] * 35)
    for row in range(70):  # more files than one split takes
        write(tmp_path / "rows" / f"{row}.parquet", table[row : row + 1])
    scored = sg.score(model, tmp_path / "rows", tmp_path / "scores", client=client)
    assert (scored, scored.incomplete_rows) == (70, 24)
    assert (scored.missing, scored.unseen) == ({"x1": 24}, {"site": 35})


def test_state_through_the_command_line(cluster, data, tmp_path):
    folder, X, y = data
    for pattern in ("0*.parquet", "*.parquet"):
        options = ["--state", tmp_path / "s.gda", "--scheduler", cluster.scheduler_address]
        done = run("fit", folder / pattern, "--label", "label", *options)
        assert done.returncode == 0, done.stderr
    assert_same_stats(sg.Stats.load(tmp_path / "s.gda"), sg.Stats("pooled").update(X, y))


def while_a_worker_is_killed(client, job):
    """Kill one as soon as it is working on the job's rows."""
    pids, killed = client.run(os.getpid), []

    def kill():
        deadline = time.monotonic() + 60
        while not killed and time.monotonic() < deadline:
            for worker, tasks in client.processing().items():
                if not killed and any("run" in str(task) for task in tasks):
                    os.kill(pids[worker], signal.SIGKILL)
                    killed.append(worker)

    (killer := threading.Thread(target=kill)).start()
    result = job()
    killer.join()
    assert killed
    return result


def test_a_killed_worker_changes_nothing(cluster, client, large_folder, tmp_path):
    expected = sg.fit(large_folder, "label", client=client)
    model = while_a_worker_is_killed(client, lambda: sg.fit(large_folder, "label", client=client))
    assert_same_bits(model.stats, expected.stats)
    resize(cluster, client, 2)
    while_a_worker_is_killed(
        client, lambda: sg.score(model, large_folder, tmp_path / "out", client=client)
    )
    assert pq.read_table(tmp_path / "out").equals(sg.score_batches(model, large_folder).read_all())
    assert not any(name.startswith(".") for name in os.listdir(tmp_path / "out"))
    resize(cluster, client, 2)


def test_a_bad_file_is_the_same_error_and_cancels_the_rest(client, data, tmp_path):
    folder, X, y = data
    bad = write(tmp_path / "bad.parquet", table_of(np.full((1, 3), np.inf), [0]))
    model, messages = sg.fit(X, y), set()
    for where in (client, None):
        for job in (
            lambda c: sg.fit([bad, folder], "label", client=c),
            lambda c: sg.score(model, [bad, folder], tmp_path / "out", client=c),
        ):
            with pytest.raises(sg.InputError, match="bad.parquet: column 'x0', row 0") as caught:
                job(where)
            messages.add(str(caught.value))
    assert len(messages) == 1
    deadline = time.monotonic() + 20
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
        assert time.monotonic() < deadline
    assert os.listdir(tmp_path) == ["bad.parquet"]


def test_thousands_of_splits_take_bounded_memory_on_the_client(client, tmp_path):
    X, y = blobs(100, 2)
    first = write(tmp_path / "00.parquet", table_of(X, y), row_group_size=1)
    for i in range(1, 30):
        os.link(first, tmp_path / f"{i:02d}.parquet")
    options = {"filters": None, "missing": "error", "copies": "count"}
    plan = Plan.open(tmp_path, GivenRoles("label"), ColumnChoice(), csv=None, **options)
    gather = plan.gather(plan.choose()[0], "class")
    waves, live = [], []

    class Watch(Checkpoint):
        def advance(self, splits):
            waves.append(len(splits))
            live.append(len(client.futures))

        def save(self, state):
            pass

    request = Request(gather.reader.columns, Sizes(1, 1))
    total = Engine(plan.source, client=client).reduce(gather, request, checkpoint=Watch())
    assert sum(waves) == 3000
    assert max(live) < 300
    assert_same_stats(stats_of(total), sg.Stats().update(X, y, np.full(100, 30)))


def test_rows_never_pass_through_the_client(client, rows):
    with pytest.raises(sg.InputError, match="read Parquet files themselves"):
        sg.fit(*rows, client=client)


def test_gaps_and_levels_give_the_same_model_as_on_threads(client, tmp_path):
    X, y = blobs(3000, 3)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    table = table_of(X, y, part=(np.arange(3000) // 700).astype(str))
    for i in range(150):
        write(tmp_path / f"{i:03d}.parquet", table[20 * i : 20 * (i + 1)])
    found = sg.fit(tmp_path, "label", "qda", categorical="auto", client=client)
    assert_close(
        found.predict_proba(table),
        sg.fit(table, "label", "qda", categorical="auto").predict_proba(table),
    )


def test_fda_and_calibration_equal_their_local_results(client, data):
    folder, X, _ = data
    for options in ({"kind": "fda", "landmarks": 20}, {"kind": "qda", "calibrate": True}):
        local = sg.fit(folder, "label", **options)
        remote = sg.fit(folder, "label", client=client, **options)
        assert_close(remote.predict_proba(X), local.predict_proba(X), 1e-8)
    assert_close(
        sg.evaluate(local, folder, client=client).log_loss, sg.evaluate(local, folder).log_loss
    )
