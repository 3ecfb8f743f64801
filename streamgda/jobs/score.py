"""Scoring a source, to Parquet or to a stream of Arrow batches."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from streamgda.core.model import Model
from streamgda.jobs import cluster
from streamgda.jobs.engine import Engine
from streamgda.jobs.outputs import Scorer
from streamgda.sources.opening import open_source, warn_of_empty_files
from streamgda.sources.source import Split, closed_on_failure
from streamgda.storage import parts
from streamgda.storage import scores as writing
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PathLike, Place


def scored(engine: Engine, scorer: Scorer) -> Generator[pa.RecordBatch, None, None]:
    return engine.map_batches("Scoring", scorer, scorer.columns, scorer.sizes(engine))


def _write_part(scorer: Scorer, folder: Place, number: int, split: Split) -> int:
    batches = map(scorer, split.batches())
    return writing.write_file(parts.part_of(folder, number), scorer.schema, batches)


def _score_on_cluster(engine: Engine, scorer: Scorer, output: Output) -> int:
    splits = engine.source.splits(scorer.columns, scorer.sizes(engine))
    with parts.replacing_folder(output) as folder, engine.ticking("Scoring") as tick:
        work = partial(_write_part, scorer, folder)
        with closing(cluster.partials(engine.client, work, splits, tick)) as waves:
            counts = [rows for _, rows in waves]
        return sum(counts) if counts else work(0, Split((), None))


def score(
    model: Model,
    source: Any,
    destination: PathLike,
    *,
    keep: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    top_k: int | None = None,
    filters: Any = None,
    copies: str = "error",
    overwrite: bool = False,
    threads: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> int:
    """Write scores to Parquet in the source's row order, and return the number of rows.

    The destination appears only when it is complete. With `client` it is a folder of parts.

    Args:
        keep: Columns of the source to copy.
        outputs: Any of "prediction", "proba", "log_proba", "log_density", "mahalanobis", "nearest"
            and "transform". By default the first two, or with `top_k` only the first.
        top_k: Also write the most probable classes and their probabilities.
        overwrite: Replace a file that isn't earlier scores. An input is never replaced.

    The other options are those of `scan`.
    """
    output = Output(Place.of(destination), writing.SCORES, overwrite)
    with closing(open_source(source, filters, copies=copies)[0]) as data:
        warn_of_empty_files(data)
        data.guard(output)
        engine = Engine(data, threads, client, progress)
        scorer = Scorer(model, data, keep, outputs, top_k, coded=True)
        if client is not None:
            return _score_on_cluster(engine, scorer, output)
        with closing(scored(engine, scorer)) as batches:
            return writing.write_file(output, scorer.schema, batches)


def score_batches(
    model: Model,
    source: Any,
    *,
    keep: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    top_k: int | None = None,
    filters: Any = None,
    copies: str = "error",
    threads: int | None = None,
    progress: bool = False,
) -> pa.RecordBatchReader:
    """The rows that `score` would write, computed as they are read."""
    data = open_source(source, filters, copies=copies)[0]
    with closed_on_failure(data):
        warn_of_empty_files(data)
        scorer = Scorer(model, data, keep, outputs, top_k)
        batches = scored(Engine(data, threads, progress=progress), scorer)
    return pa.RecordBatchReader.from_batches(scorer.schema, batches)
