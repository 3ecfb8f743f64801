"""A whole job on generated data, checked against what is known to be right."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamgda.data import arrow
from streamgda.jobs.fit import fit
from streamgda.jobs.scan import scan
from streamgda.jobs.score import score
from streamgda.kernels.arrays import Floats
from streamgda.model.model import Model
from streamgda.stats.stats import Stats

Result = TypeVar("Result")

_FEATURES = [f"f{j}" for j in range(16)]
_CHUNK_ROWS = 1 << 18
_CURVED_ROWS = 200_000
_CLASSES = ["ant", "bee", "cat", "dog"]
_PRIORS = [0.4, 0.3, 0.2, 0.1]


class _World:
    """Gaussian classes with one covariance, far from the origin as real measurements often are."""

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        width = len(_FEATURES)
        self.mixing = np.eye(width) + 0.2 * random.standard_normal((width, width))
        self.centres = 0.6 * random.standard_normal((len(_CLASSES), width))

    def chunks(self, rows: int, seed: int) -> Iterator[tuple[Floats, NDArray[np.int64], Floats]]:
        """Rows, their classes, and the rows before they were mixed."""
        random = np.random.default_rng(seed)
        for start in range(0, rows, _CHUNK_ROWS):
            y = random.choice(len(_CLASSES), min(_CHUNK_ROWS, rows - start), p=_PRIORS)
            latent = random.standard_normal((len(y), len(_FEATURES))) + self.centres[y]
            yield latent @ self.mixing + 1000, y, latent

    def write(self, path: Path, rows: int, seed: int) -> float:
        """Returns the accuracy on these rows of the Bayes rule, which knows the true parameters."""
        schema = pa.schema([*((name, pa.float64()) for name in _FEATURES), ("label", pa.string())])
        bias = np.log(_PRIORS) - np.square(self.centres).sum(axis=1) / 2
        right = 0
        with pq.ParquetWriter(path, schema, use_dictionary=["label"]) as writer:
            for X, y, latent in self.chunks(rows, seed):
                names = arrow.text_array(_CLASSES).take(arrow.wrap(y))
                writer.write(pa.record_batch([*map(arrow.wrap, X.T), names], schema=schema))
                right += int(np.sum((latent @ self.centres.T + bias).argmax(axis=1) == y))
        return right / rows


def _distance_from_batch(stats: Stats, world: _World, rows: int, seed: int) -> float:
    """The covariance's largest difference from NumPy's on all rows, in correlation units."""
    chunks = [(X, y) for X, y, _ in world.chunks(rows, seed)]
    scatter = np.zeros((len(_FEATURES), len(_FEATURES)))
    for k in range(len(_CLASSES)):
        members = np.concatenate([X[y == k] for X, y in chunks])
        for _ in range(2):  # The second pass removes the first mean's rounding.
            members -= members.mean(axis=0)
        scatter += members.T @ members
    deviations = np.sqrt(np.diag(scatter) / rows)
    return float(
        np.abs((stats.covariance() - scatter / rows) / np.outer(deviations, deviations)).max()
    )


def _accuracy(scores: Path) -> float:
    right = 0
    total = 0
    for batch in pq.ParquetFile(scores).iter_batches(columns=["label", "prediction"]):
        right += pc.equal(*batch.columns).true_count
        total += len(batch)
    return right / total


def _timed(job: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def _rate(rows: int, seconds: float) -> str:
    return f"{seconds:.3f} s, {rows / seconds / 1e6:.1f} million rows a second"


def _curved(rows: int, seed: int) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
    """Three spiral arms, and six idle columns: rows, classes, and the Bayes rule's guesses."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 8))
    turn = np.arctan2(X[:, 1], X[:, 0]) + 3 * np.hypot(X[:, 0], X[:, 1])
    log_odds = 4 * np.cos(turn[:, None] + 2 * np.pi * np.arange(3) / 3)
    y = np.argmax(log_odds + random.gumbel(size=log_odds.shape), axis=1)
    return X, y, log_odds.argmax(axis=1)


def _follow_curves(rows: int, say: Callable[[str], object]) -> dict[str, float]:
    say(f"Now {rows:,} rows whose three classes lie in a spiral.")
    X, y, _ = _curved(rows, seed=1)
    new_X, new_y, best_guesses = _curved(rows, seed=2)
    figures = {
        "curved_lda_accuracy": float(np.mean(fit(X, y, "lda").predict(new_X) == new_y)),
        "curved_fda_accuracy": float(np.mean(fit(X, y, "fda").predict(new_X) == new_y)),
        "curved_bayes_rate": float(np.mean(best_guesses == new_y)),
    }
    lda, fda, bayes = figures.values()
    say(f"Accuracy: {lda:.4f} by LDA and {fda:.4f} by FDA, beside the Bayes rate of {bayes:.4f}")
    return figures


def run(rows: int, say: Callable[[str], object], progress: bool = False) -> dict[str, float]:
    """Fit `rows` generated rows, and score half as many others. Returns the figures."""
    world = _World()
    test_rows = rows // 2
    with tempfile.TemporaryDirectory(prefix="streamgda-") as folder:
        small, train, test, scores = (
            Path(folder, f"{n}.parquet") for n in ("small", "train", "test", "scores")
        )
        say(f"Writing {rows:,} rows to fit and {test_rows:,} to score: 16 features, 4 classes.")
        world.write(train, rows, seed=1)
        bayes = world.write(test, test_rows, seed=2)
        world.write(small, 1000, seed=3)
        # Loads the kernels for fitting, merging and scoring, outside the timings.
        score(
            Model(scan(small, "label") + scan(pq.ParquetFile(small).read(), "label")), small, scores
        )

        model, fitting = _timed(lambda: fit(train, "label", progress=progress))
        say(f"Fitted LDA in chunks: {_rate(rows, fitting)}")
        _, scoring = _timed(lambda: score(model, test, scores, keep=["label"], progress=progress))
        say(f"Scored to Parquet: {_rate(test_rows, scoring)}")
        accuracy = _accuracy(scores)
    say(f"Accuracy: {accuracy:.4f}, beside the Bayes rate of {bayes:.4f} on the same rows")
    distance = _distance_from_batch(model.stats, world, rows, seed=1)
    say(f"Distance from the batch MLE: {distance:.1e} (largest covariance error, relative)")
    return {
        "rows": rows,
        "fit_seconds": fitting,
        "score_seconds": scoring,
        "accuracy": accuracy,
        "bayes_rate": bayes,
        "distance_from_batch_mle": distance,
        **_follow_curves(min(rows, _CURVED_ROWS), say),
    }
