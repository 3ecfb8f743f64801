"""Scoring a source, to Parquet or to a stream of Arrow batches."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from streamgda.core.model import Model
from streamgda.errors import InputError
from streamgda.formats.source import Split, StreamSource
from streamgda.jobs import cluster
from streamgda.jobs.engine import Engine
from streamgda.jobs.outputs import Scorer
from streamgda.jobs.sources import open_source
from streamgda.parquet import writing
from streamgda.parquet.source import ParquetSource
from streamgda.storage import PathLike, Place


def scored(engine: Engine, scorer: Scorer) -> Generator[pa.RecordBatch, None, None]:
    return engine.map_batches("Scoring", scorer, scorer.columns, scorer.sizes(engine))


def _write_part(scorer: Scorer, folder: Place, number: int, split: Split) -> int:
    batches = map(scorer, split.batches())
    return writing.write_file(writing.part_of(folder, number), scorer.schema, batches)


def _score_on_cluster(engine: Engine, scorer: Scorer, place: Place) -> int:
    splits = engine.source.splits(scorer.columns, scorer.sizes(engine))
    with writing.replacing_folder(place) as folder, engine.ticking("Scoring") as tick:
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

    The other options are those of `scan`.
    """
    data, place = open_source(source, filters)[0], Place.of(destination)
    engine = Engine(data, threads, client, progress)
    scorer = Scorer(model, data, keep, outputs, top_k, coded=True)
    if isinstance(data, ParquetSource):
        data.check_outside(place)
    elif isinstance(data, StreamSource) and writing.holds_other_data(place):
        raise InputError(
            f"The destination {place} holds data that the source may be reading. Write elsewhere, "
            "or remove it first."
        )
    if client is not None:
        return _score_on_cluster(engine, scorer, place)
    with closing(scored(engine, scorer)) as batches:
        return writing.write_file(place, scorer.schema, batches)


def score_batches(
    model: Model,
    source: Any,
    *,
    keep: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    top_k: int | None = None,
    filters: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> pa.RecordBatchReader:
    """The rows that `score` would write, computed as they are read."""
    data = open_source(source, filters)[0]
    scorer = Scorer(model, data, keep, outputs, top_k)
    batches = scored(Engine(data, threads, progress=progress), scorer)
    return pa.RecordBatchReader.from_batches(scorer.schema, batches)
