"""Every benchmark times one contender in one case. `results.py` turns the times into ratios."""

import gc
import time

import pytest

from bench import results

SMOKE_SHRINK = 200


def pytest_addoption(parser):
    parser.addoption("--smoke", action="store_true", help="tiny inputs, to check that it all runs")


@pytest.fixture(scope="session")
def scaled(request):
    """Turns a number of rows into the number to use."""
    smoke = request.config.getoption("--smoke")

    def scale(rows, for_smoke=None):
        return (for_smoke or max(rows // SMOKE_SHRINK, min(rows, 3000))) if smoke else rows

    return scale


@pytest.fixture
def measure(benchmark, request):
    """Time `job` after a warm-up, and return its result.

    A peer may carry a target: streamgda is to be `faster` by, or `within`, that factor. `work` is
    what to divide a time by before comparing. Without `warm_up`, a slow job runs just once.
    """
    smoke = request.config.getoption("--smoke")

    def settle():
        gc.collect(0)
        time.sleep(0.15)  # BLAS threads spin for a while after a call, on the cores being timed.

    def run(section, case, who, job, warm_up=True, **facts):
        benchmark.group = f"{section}: {case}"
        benchmark.extra_info.update(section=section, case=case, who=who, **facts)
        if smoke or not warm_up:
            return benchmark.pedantic(job)
        start = time.perf_counter()
        job()
        seconds = time.perf_counter() - start
        rounds = 1 if seconds > 10 else 2 if seconds > 2 else 5
        return benchmark.pedantic(job, setup=settle, rounds=rounds)

    run.note = benchmark.extra_info.update
    run.best = lambda: benchmark.stats.stats.min
    return run


def pytest_terminal_summary(terminalreporter, config):
    timed = [run for run in config._benchmarksession.benchmarks if run.stats.data]
    records = [{**run.extra_info, "seconds": run.stats.min} for run in timed]
    terminalreporter.write_line(results.tables(records))
