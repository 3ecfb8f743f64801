"""Scoring a source, to Parquet or to a stream of Arrow batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import pyarrow as pa

from streamgda.data.batch import Batch
from streamgda.data.types import ColumnNames, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.jobs.census import Census
from streamgda.jobs.reading import warn_of_empty_files
from streamgda.jobs.scored import Scored
from streamgda.jobs.scorer import Scorer, Wanted
from streamgda.model.model import Model, solution_of
from streamgda.sources.opening import SourceLike, open_source
from streamgda.sources.source import Split, closed_on_failure
from streamgda.storage import parts
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location, PathLike
from streamgda.storage.scores import SCORES, write_file

if TYPE_CHECKING:
    from distributed import Client


_Result: TypeAlias = tuple[pa.RecordBatch, Scored]  # of one batch


@dataclass(frozen=True)
class _Scoring:
    """Writes scores, and counts what their rows lacked."""

    scorer: Scorer
    census: Census

    def _result(self, batch: Batch) -> _Result:
        features = self.scorer.read(batch)
        return self.scorer.columns(features), self.census(features)

    def _write(self, output: Output, results: Iterable[_Result]) -> Scored:
        total = Scored()

        def batches() -> Iterator[pa.RecordBatch]:
            nonlocal total
            for scores, counts in results:
                total += counts
                yield scores

        write_file(output, self.scorer.schema, batches())
        return total

    def _write_part(self, folder: Location, number: int, split: Split) -> Scored:
        return self._write(parts.part_of(folder, number), map(self._result, split.batches()))

    def on_threads(self, engine: Engine, output: Output) -> Scored:
        request = self.scorer.request(engine)
        with closing(engine.map_batches("Scoring", self._result, request)) as results:
            return self._write(output, results)

    def on_cluster(self, engine: Engine, output: Output) -> Scored:
        request = self.scorer.request(engine)
        with parts.replacing_folder(output) as folder:
            write_part = partial(self._write_part, folder)
            counts = engine.count_on_cluster("Scoring", write_part, request)
            if not counts:  # One empty part still gives the schema.
                return write_part(0, Split(parts=(), filter=None))
            return cast(Scored, sum(counts))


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
) -> Scored:
    """Write scores to Parquet in the source's row order, and return the number of rows.

    That number also tells its `incomplete_rows`, and by column the values `missing` and `unseen`.

    Args:
        model: What to score with.
        source: The rows, as for `scan`.
        destination: A path or URI, which appears only when it is complete.
        keep: Columns of the source to copy.
        outputs: Any of "prediction", "proba", "log_proba", "log_density", "mahalanobis", "nearest",
            "relative" and "transform". By default the first two, or with `top_k` only the first.
        top_k: Also write the most probable classes and their probabilities.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        overwrite: Replace a file that isn't earlier scores. An input is never replaced.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then write a folder of parts.
        progress: Show a bar on standard error.
    """
    solution = solution_of(model)
    wanted = Wanted.of(keep, outputs, top_k)
    output = Output(Location.of(destination), SCORES, overwrite)
    with closing(open_source(source, filters=filters, copies=copies, csv=csv)) as rows:
        warn_of_empty_files(rows)
        rows.guard(output)
        engine = Engine(rows, threads, client, progress)
        scorer = Scorer(solution, rows, wanted, coded=True)
        scoring = _Scoring(scorer, Census(solution.totals.feature_map, solution.totals.categories))
        run = scoring.on_threads if client is None else scoring.on_cluster
        return run(engine, output)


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
    solution = solution_of(model)
    wanted = Wanted.of(keep, outputs, top_k)
    rows = open_source(source, filters=filters, copies=copies, csv=csv)
    with closed_on_failure(rows):
        warn_of_empty_files(rows)
        scorer = Scorer(solution, rows, wanted)
        batches = scorer.batches(Engine(rows, threads, progress=progress))
    return pa.RecordBatchReader.from_batches(scorer.schema, batches)
