"""Fitting and scoring arrays, beside scikit-learn, a NumPy loop and the machine's limit."""

import numpy as np
import pytest

import streamgda as sg
from bench import data, peers
from bench.results import US

# rows, features, classes: the times faster than scikit-learn to be, for LDA, QDA and naive Bayes
TARGETS = {
    (4_000_000, 8, 2): {"fit": (15, 8, 12), "proba": (2, 8, 12)},
    (2_000_000, 32, 10): {"fit": (12, 6, 12), "proba": (4, 10, 20)},
    (400_000, 128, 10): {"fit": (7, 5, 8), "proba": (2, 4, 15)},
    (60_000, 768, 100): {"fit": (2.5, None, 8), "proba": (1.5, None, 30)},
}
NUMPY = "NumPy loop"

CASES = [
    pytest.param(shape, job, kind, target, who, id=f"{shape[1]}-{job}-{kind}-{who}")
    for shape, jobs in TARGETS.items()
    for job, targets in jobs.items()
    for (kind, solvers), target in zip(peers.SKLEARN.items(), targets, strict=True)
    for who in (US, NUMPY, *list(solvers)[: None if job == "fit" else 1])
    if target
]


def least_seconds(job, kind, rows, width, classes):
    """Moving the input and output once, or the arithmetic at the rate of a matrix product."""
    per_class = {"lda": 2 * width, "qda": width * (width + 1), "nb": 3 * width}
    flops = (
        per_class[kind] * classes if job == "proba" else per_class["nb" if kind == "nb" else "qda"]
    )
    bandwidth, rate = peers.machine()
    return rows * max(8 * (width + (classes if job == "proba" else 1)) / bandwidth, flops / rate)


@pytest.mark.parametrize(("shape", "job", "kind", "target", "who"), CASES)
def test_arrays(measure, scaled, shape, job, kind, target, who):
    case = f"{job} {kind.upper()}, {shape[0]:,} × {shape[1]} × {shape[2]}"
    rows, width, classes = shape
    width = scaled(width, for_smoke=min(width, 129))
    plenty = 5 * width * (classes if kind == "qda" else 1)  # Fewer rows would be regularised.
    shape = (max(scaled(rows), plenty), width, classes)
    X, y = data.gaussians(*shape)
    if who == US:
        fit, estimate = lambda: sg.fit(X, y, kind), data.estimate_of
        facts = {"limit": least_seconds(job, kind, *shape), "machine": peers.machine()}
    elif who == NUMPY:
        fit, estimate = lambda: peers.NumpyLoop(kind, *shape[1:]).fit(X, y), lambda m: m.estimate
        facts = {"faster": 2} if shape[1] <= 128 else {}
    else:
        make, estimate = peers.SKLEARN[kind][who], peers.sklearn_estimate
        fit, facts, who = lambda: make().fit(X, y), {"faster": target}, f"scikit-learn ({who})"

    if job == "fit":
        found = estimate(measure("Arrays", case, who, fit, **facts))
        error = None if found is None else data.distance_from_batch(kind, found, shape)
    else:
        model, reference = fit(), next(iter(peers.SKLEARN[kind].values()))().fit(X, y)
        proba = measure("Arrays", case, who, lambda: model.predict_proba(X), **facts)
        error = float(np.abs(proba[-2000:] - reference.predict_proba(X[-2000:])).max())
    measure.note(error=error)
    assert error is None or error < (1e-13 if (who, job) == (US, "fit") else 1e-10)
