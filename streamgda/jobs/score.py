"""Scoring a source, to Parquet or to a stream of Arrow batches."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from streamgda.data.types import ColumnNames, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.jobs.reading import warn_of_empty_files
from streamgda.jobs.scorer import Scorer, Wanted
from streamgda.model.model import Model, classifier_of
from streamgda.sources.opening import SourceLike, open_source
from streamgda.sources.source import Split, closed_on_failure
from streamgda.storage import parts
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location, PathLike
from streamgda.storage.scores import SCORES, write_file

if TYPE_CHECKING:
    from distributed import Client


def _write_part(scorer: Scorer, folder: Location, number: int, split: Split) -> int:
    return write_file(parts.part_of(folder, number), scorer.schema, map(scorer, split.batches()))


def _score_on_cluster(engine: Engine, scorer: Scorer, output: Output) -> int:
    request = scorer.request(engine)
    with parts.replacing_folder(output) as folder:
        write_part = partial(_write_part, scorer, folder)
        counts = engine.count_on_cluster("Scoring", write_part, request)
        if not counts:  # One empty part still gives the schema.
            write_part(0, Split(parts=(), filter=None))
        return sum(counts)


def score(
    model: Model,
    source: SourceLike,
    destination: PathLike,
    *,
    keep: ColumnNames | None = None,
    outputs: Sequence[str] | None = None,
    top_k: int | None = None,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> int:
    """Write scores to Parquet in the source's row order, and return the number of rows.

    Args:
        model: What to score with.
        source: The rows, as for `scan`.
        destination: A path or URI, which appears only when it is complete.
        keep: Columns of the source to copy.
        outputs: Any of "prediction", "proba", "log_proba", "log_density", "mahalanobis", "nearest"
            and "transform". By default the first two, or with `top_k` only the first.
        top_k: Also write the most probable classes and their probabilities.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        overwrite: Replace a file that isn't earlier scores. An input is never replaced.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then write a folder of parts.
        progress: Show a bar on standard error.
    """
    classifier = classifier_of(model)
    wanted = Wanted.of(keep, outputs, top_k)
    output = Output(Location.of(destination), SCORES, overwrite)
    with closing(open_source(source, filters=filters, copies=copies, csv=csv)) as rows:
        warn_of_empty_files(rows)
        rows.guard(output)
        engine = Engine(rows, threads, client, progress)
        scorer = Scorer(classifier, rows, wanted, coded=True)
        if client is not None:
            return _score_on_cluster(engine, scorer, output)
        with closing(scorer.batches(engine)) as batches:
            return write_file(output, scorer.schema, batches)


def score_batches(
    model: Model,
    source: SourceLike,
    *,
    keep: ColumnNames | None = None,
    outputs: Sequence[str] | None = None,
    top_k: int | None = None,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> pa.RecordBatchReader:
    """The rows that `score` would write, computed as they are read.

    Args:
        model: What to score with.
        source: The rows, as for `scan`.
        keep: Columns of the source to copy.
        outputs: As for `score`.
        top_k: Also give the most probable classes and their probabilities.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        threads: By default, all cores.
        progress: Show a bar on standard error.
    """
    classifier = classifier_of(model)
    wanted = Wanted.of(keep, outputs, top_k)
    rows = open_source(source, filters=filters, copies=copies, csv=csv)
    with closed_on_failure(rows):
        warn_of_empty_files(rows)
        scorer = Scorer(classifier, rows, wanted)
        batches = scorer.batches(Engine(rows, threads, progress=progress))
    return pa.RecordBatchReader.from_batches(scorer.schema, batches)
