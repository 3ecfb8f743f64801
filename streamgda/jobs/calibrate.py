"""Calibrating a model on rows that it didn't see."""

from contextlib import closing
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from streamgda.calibration.fitting import rows_wanted
from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnOrVector, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.errors import InputError, listing, require_count
from streamgda.jobs.reading import open_as_fitted, reader_for, warn_of_empty_files
from streamgda.jobs.sample import draw_sample
from streamgda.learning.held_out import HeldOut, calibration_from
from streamgda.learning.sample import Sample
from streamgda.learning.sampling import Sampling
from streamgda.model.decision import Decision
from streamgda.model.model import Model, model_of, solution_of
from streamgda.sources.opening import SourceLike
from streamgda.sources.source import Source
from streamgda.stats.ledger import Ledger
from streamgda.threads import thread_count

if TYPE_CHECKING:
    from distributed import Client

_SURELY_SEEN = 10  # expected rows, of which chance would hardly leave none


def _refuse_fitted_rows(source: Source, ledger: Ledger) -> None:
    for record in source.records() or ():
        if ledger.holds(record):
            raise InputError(
                f"{record.file.path}: the model was fitted on these rows, and is too sure of them. "
                "Calibrate it on others, or fit with calibrate=True (--calibrate)."
            )


def _refuse_absent_classes(rows: Sample, decision: Decision) -> None:
    """The calibration would take them for impossible."""
    classes = decision.classes
    counts = np.bincount(classes.slots_of(rows.labels, "The label"), minlength=len(classes))
    is_missed = (counts == 0) & (rows.rows * decision.shares >= _SURELY_SEEN)
    if is_missed.any():
        raise InputError(
            f"These rows lack the classes {listing(compress(classes.to_text(), is_missed))}, which "
            "the model would then never predict. Calibrate on rows of every class."
        )


def calibrate(
    model: Model,
    source: SourceLike,
    label: ColumnOrVector | None = None,
    *,
    weights: ColumnOrVector | None = None,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> Model:
    """The same Gaussians, with probabilities that fit a sample of these rows.

    Args:
        model: Of any kind. A calibration that it has is replaced.
        source: Rows that it wasn't fitted on, as for `scan`.
        label: A column's name or, for data in memory, a vector. By default the column that the
            model was fitted on. Rows without one of the model's classes are skipped.
        weights: Frequencies, given like the label.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        seed: Another draws another sample.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    require_count("seed", seed, least=0)
    solution = solution_of(model)
    classifier = solution.classifier
    decision = classifier.decision
    ledger = solution.totals.ledger
    roles = GivenRoles(label, weights)
    rows = open_as_fitted(source, roles, ledger, filters=filters, copies=copies, csv=csv)
    with closing(rows):
        warn_of_empty_files(rows)
        _refuse_fitted_rows(rows, ledger)
        size = rows_wanted(len(decision.classes))
        sampling = Sampling(reader_for(classifier.feature_map, rows), "use", seed, size)
        sample = draw_sample(Engine(rows, threads, client, progress), sampling)
    held_out = HeldOut(sample.first(size), classifier)
    _refuse_absent_classes(held_out.known, decision)
    calibration = calibration_from(
        [held_out],
        decision.classes,
        decision.shares,
        thread_count(threads),
        keeps_shares=solution.settings.priors is not None,
    )
    return model_of(solution.calibrated(calibration))
