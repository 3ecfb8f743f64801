"""Scoring the fitted rows, each as if it had been left out."""

from collections.abc import Iterator

import pyarrow as pa

from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnNames, ColumnOrVector, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.errors import InputError
from streamgda.jobs.reading import open_labelled
from streamgda.jobs.scorer import Scorer, Wanted
from streamgda.model.left_out import OTHER_ROWS, LeavingOut
from streamgda.model.model import Model, solution_of
from streamgda.sources.opening import SourceLike
from streamgda.sources.source import Source, closed_on_failure
from streamgda.stats.ledger import Ledger


def _is_known_to_be_fitted(source: Source, ledger: Ledger) -> bool:
    """Whether the records show that, raising if they show the opposite."""
    records = source.records()
    if records is None:
        return False
    verdicts = [ledger.holds(record) for record in records]
    if False in verdicts:
        raise InputError(f"{records[verdicts.index(False)].file.path}: {OTHER_ROWS}")
    return all(verdicts) and source.roles.label == ledger.label


def leave_one_out(
    model: Model,
    source: SourceLike,
    label: ColumnOrVector,
    *,
    keep: ColumnNames | None = None,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> pa.RecordBatchReader:
    """Like `score_batches`, with each row scored by the model fitted on all the others.

    The priors stay those of the whole. Rows that the fit skipped get the model's own posteriors.

    Args:
        model: A plain LDA or QDA.
        source: The rows that it was fitted on, or some of its files. Other files are refused at
            once, and other rows by the end of the stream.
        label: A column's name or, for data in memory, a vector.
        keep: Columns of the source to copy.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        threads: By default, all cores.
        progress: Show a bar on standard error.
    """
    solution = solution_of(model)
    leaving_out = LeavingOut(solution)
    rows = open_labelled(source, GivenRoles(label), filters=filters, copies=copies, csv=csv)
    with closed_on_failure(rows):
        is_known = _is_known_to_be_fitted(rows, solution.totals.ledger)
        scorer = Scorer(solution, rows, Wanted.of(keep), decide=leaving_out.decide)
        engine = Engine(rows, threads, progress=progress)

    def batches() -> Iterator[pa.RecordBatch]:
        yield from scorer.batches(engine)
        if not is_known:
            leaving_out.require_all_fitted_rows()

    return pa.RecordBatchReader.from_batches(scorer.schema, batches())
