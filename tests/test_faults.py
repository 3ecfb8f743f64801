"""Real processes that are killed, interrupted, or run out of room."""

import json
import os
import resource
import signal
import subprocess
import time

import pytest

import streamgda as sg
from tests.helpers import COMMAND, run, run_python

# A warm process forks a child for each kill, since starting Python would take most of the time.
KILLER = """
import json, os, random, signal, time
from pathlib import Path
import streamgda as sg
from streamgda.engine import checkpoints
checkpoints._SHORTEST_INTERVAL = checkpoints._WORK_PER_SAVE = 0  # Save after every split.
source, out = {source!r}, Path({out!r})
{setup}

def run_job(seconds=None):
    if (child := os.fork()) == 0:
        {job}
        os._exit(0)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] in (0, signal.SIGKILL)

start = time.perf_counter()
run_job()
duration, whole, outcomes = time.perf_counter() - start, out.read_bytes(), []
random.seed(0)
for _ in range(50):
    {reset}
    run_job(random.uniform(0, 1.2) * duration)
    {check}
print(json.dumps(outcomes))
"""


def kill_fifty_times(source, out, **parts):
    defaults = {
        "reset": "out.write_bytes(b'old')",
        "check": "outcomes.append({b'old': 'old', whole: 'new'}.get(out.read_bytes(), 'broken'))",
    }
    script = KILLER.format(source=str(source), out=str(out), **defaults | parts)
    return json.loads(run_python(script, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"}))


@pytest.mark.parametrize(
    "job",
    [
        "sg.fit(source, 'label').save(out, overwrite=True)",
        "sg.score(model, source, out, overwrite=True, threads=1)",
        "large.save(out, overwrite=True)",
    ],
)
def test_a_kill_leaves_the_old_file_or_the_new(large_folder, tmp_path, job):
    setup = """
import numpy as np
model = sg.fit(source, "label", threads=1)
model.predict(np.ones((1, 32)))
large = sg.Stats().update(np.eye(300), np.arange(300) % 20)
"""
    outcomes = kill_fifty_times(
        large_folder / "0[01].parquet", tmp_path / "out", setup=setup, job=job
    )
    assert "broken" not in outcomes
    assert "old" in outcomes
    assert [name for name in os.listdir(tmp_path) if not name.startswith(".")] == ["out"]


def test_a_killed_scan_goes_on_to_the_same_bits(large_folder, tmp_path):
    outcomes = kill_fifty_times(
        large_folder / "0[0-5].parquet",
        tmp_path / "state.gda",
        setup="total = sg.scan(source, 'label', threads=1).rows",
        job="sg.scan(source, 'label', state=out, threads=1)",
        reset="out.unlink()",
        check="held = sg.Stats.load(out).rows if out.exists() else 0; run_job(); "
        "outcomes.append([0 < held < total, out.read_bytes() == whole])",
    )
    assert all(same for _, same in outcomes)
    assert any(partial for partial, _ in outcomes)


@pytest.mark.parametrize("command", ["fit", "score"])
def test_a_disk_that_fills_leaves_the_old_file(file, tmp_path, command):
    """A limit on file size fails a write just as a full disk does, and needs no privilege."""
    model, out = tmp_path / "model.gda", tmp_path / "out"
    sg.score(fitted := sg.fit(file, "label"), file, out)
    fitted.save(model)
    out.write_bytes(b"old")
    arguments = [file, "--label", "label"] if command == "fit" else [model, file]
    done = run(
        command,
        *arguments,
        "-o",
        out,
        "--overwrite",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900)),
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert str(out) in done.stderr
    assert out.read_bytes() == b"old"
    assert sorted(os.listdir(tmp_path)) == ["model.gda", "out", "rows.parquet"]


@pytest.mark.parametrize("command", ["fit", "score"])
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_job_and_cleans_up(large_folder, tmp_path, command, interrupt):
    (source := tmp_path / "data").mkdir()
    (out := tmp_path / "out").mkdir()
    for i in range(2000):
        os.link(large_folder / "00.parquet", source / f"{i}.parquet")
    sg.fit(source / "0.parquet", "label").save(model := tmp_path / "model.gda")
    state = ["--label", "label", "--state", out / "state.gda"]
    arguments = [source, *state] if command == "fit" else [model, source]
    with subprocess.Popen(
        [*COMMAND, command, *arguments, "--copies", "count", "-o", out / "result"],
        stderr=subprocess.PIPE,
    ) as job:
        while not any(name.endswith((".tmp", ".gda")) for name in os.listdir(out)):
            assert job.poll() is None
            time.sleep(0.01)
        if command == "fit":
            assert "Another process" in run("fit", source / "0.parquet", *state).stderr
        job.send_signal(interrupt)
        assert job.wait(60) == 130
        assert b"Traceback" not in job.stderr.read()
    assert set(os.listdir(out)) <= {"state.gda", ".state.gda.lock"}


@pytest.mark.parametrize("delay", [0, 0.4, 1.1])
def test_an_interrupt_during_the_first_compilation(file, tmp_path, delay):
    command = [*COMMAND, "fit", file, "--label", "label", "-o", tmp_path / "m.gda"]
    cold = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=cold, text=True) as job:
        assert "Compiling" in job.stderr.readline()
        time.sleep(delay)
        job.send_signal(signal.SIGINT)
        assert (job.wait(60), job.stderr.read().strip()) == (130, "Interrupted.")
    assert not (tmp_path / "m.gda").exists()
