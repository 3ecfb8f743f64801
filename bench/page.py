"""Run every benchmark and write docs/performance.md: `python -m bench.page`.

Given the JSON of an earlier run, as `--benchmark-json` writes it, this only writes the page.
"""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from bench import results

BENCH = Path(__file__).parent
DOCS, SAVED = BENCH.parent / "docs", BENCH.parent / ".benchmarks" / "latest.json"
PACKAGES = (
    "numba",
    "numpy",
    "pyarrow",
    "scikit-learn",
    "pandas",
    "polars",
    "duckdb",
    "dask",
    "lightgbm",
)


def run_benchmarks():
    # These would hold the peers' BLAS to an older processor's kernels.
    slowing = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in slowing}
    SAVED.parent.mkdir(exist_ok=True)
    options = ["-q", "--benchmark-quiet", f"--benchmark-json={SAVED}"]
    subprocess.run([sys.executable, "-m", "pytest", BENCH, *options], env=environment, check=True)
    return SAVED


def draw_chart(records, path):
    cases = list(results.ratios([run for run in records if run["section"] == "Arrays"]))
    figure = Figure((8, 0.8 + 0.27 * len(cases)), layout="constrained")
    ax, places = figure.subplots(), range(len(cases))
    for peer, shift, colour in (("scikit-learn", -0.2, "#2f6690"), ("NumPy loop", 0.2, "#9bc1bc")):
        speedups = [by_peer[peer].speedup for _, by_peer in cases]
        bars = ax.barh([i + shift for i in places], speedups, 0.4, color=colour, label=peer)
        ax.bar_label(bars, fmt="%.1f", padding=2, size=7)
    ax.axvline(1, color="black", lw=0.8)
    ax.set_yticks(places, [case for case, _ in cases], size=8)
    ax.set(xscale="log", xlim=(0.5, 300), ylim=(len(cases) - 0.4, -0.6), xlabel="times faster than")
    ax.set_xticks(ticks := [1, 3, 10, 30, 100], map(str, ticks))
    ax.legend(loc="upper right")
    figure.savefig(path, dpi=110)


def terabyte(records):
    """Seconds for 10¹² bytes of float64 on 100 one-thread workers, and what goes into that."""
    dask = [run for run in records if run["who"] == results.US and "bytes" in run]
    [fit], [overhead] = dask, (run for run in records if "splits" in run)
    rate, splits = fit["bytes"] / fit["seconds"] / 2, 1e12 / 256e6
    scheduling = splits * overhead["seconds"] / overhead["splits"]
    return {
        "worker_rate": rate / 1e9,
        "working": 1e12 / rate / 100,
        "splits": splits,
        "per_split": 1e3 * overhead["seconds"] / overhead["splits"],
        "scheduling": scheduling,
    }


def main():
    run = json.loads(Path(sys.argv[1] if sys.argv[1:] else run_benchmarks()).read_text())
    records = [{**b["extra_info"], "seconds": b["stats"]["min"]} for b in run["benchmarks"]]
    bandwidth, rate = next(record["machine"] for record in records if "machine" in record)
    draw_chart(records, DOCS / "performance.png")
    machine = run["machine_info"]
    page = (
        (BENCH / "template.md")
        .read_text()
        .format(
            tables=results.tables(records),
            processor=f"{machine['cpu']['count']} cores of an {machine['cpu']['brand_raw']}",
            vectors="with" if "avx512f" in machine["cpu"]["flags"] else "without",
            system=f"{machine['system']}, Python {machine['python_version']}",
            versions=", ".join(f"{name} {version(name)}" for name in PACKAGES),
            bandwidth=bandwidth / 1e9,
            rate=rate / 1e9,
            **terabyte(records),
        )
    )
    (DOCS / "performance.md").write_text(page)


if __name__ == "__main__":
    main()
