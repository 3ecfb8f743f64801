"""Whether a source's columns still look as they did in fitting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from streamgda.data.batch import Batch
from streamgda.data.types import CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.engine.reduction import Reduction
from streamgda.errors import InputError
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import Levels
from streamgda.features.profile import Profile
from streamgda.features.reader import FeatureReader
from streamgda.jobs.census import count_unseen
from streamgda.jobs.drift import NumericDrift, severity_of_gaps, severity_of_unseen
from streamgda.jobs.reading import reader_for, request_for, warn_of_empty_files
from streamgda.kernels.arrays import Floats, Mask
from streamgda.kernels.copy_rows import copy_rows
from streamgda.kernels.power_sums import POWERS, power_sums
from streamgda.model.model import Model, solution_of
from streamgda.model.solve import Solution
from streamgda.sources.opening import SourceLike, open_source
from streamgda.sources.source import Source
from streamgda.stats.totals import Totals

if TYPE_CHECKING:
    from distributed import Client


class Line(NamedTuple):
    column: str
    shift: float | None
    variance_ratio: float | None
    missing: float
    missing_before: float
    unseen: float
    severity: float


class Counts(NamedTuple):
    rows: int
    sums: Floats  # (POWERS, numeric inputs)
    levels: Floats  # (2, categorical inputs) the nulls, and the unseen values


@dataclass(frozen=True)
class Counting(Reduction[Counts]):
    reader: FeatureReader
    pivots: Floats
    units: Floats
    levels: Sequence[Levels]

    task = "Comparing"

    def zero(self) -> Counts:
        return Counts(0, np.zeros((POWERS, len(self.pivots))), np.zeros((2, len(self.levels))))

    def add(self, state: Counts, batch: Batch) -> Counts:
        sums = power_sums(self.reader.block(batch), self.pivots, 1 / self.units)
        columns = zip(self.levels, self.reader.levels(batch).values(), strict=True)
        levels = [(own.unlabelled, count_unseen(seen, own)) for seen, own in columns]
        return self.merge(state, Counts(batch.rows, sums, np.reshape(levels, (-1, 2)).T))

    def merge(self, state: Counts, other: Counts) -> Counts:
        with np.errstate(all="ignore"):
            sums = state.sums + other.sums
        return Counts(state.rows + other.rows, sums, state.levels + other.levels)


def _profile(solution: Solution) -> Profile:
    totals, filling = solution.completed
    if totals.feature_map.basis:
        return totals.feature_map.basis.profile
    means, variances = (own[: totals.numeric] for own in totals.moments.overall(totals.order))
    profile = Profile(means, np.sqrt(variances), gap_shares=np.zeros(totals.numeric))
    for j, name in enumerate(totals.feature_map.numbers if filling else ()):
        assert filling is not None
        profile.gap_shares[j] = filling.shares.get(name, 0)
        if name in filling.observed:  # EM's estimates are of the missing values too.
            profile.means[j], profile.deviations[j] = filling.observed[name]
    return profile


def _pivots(source: Source, reader: FeatureReader, otherwise: Floats) -> Floats:
    """Values of the source's own, so that no digits cancel however far it has moved."""
    for batch in source.peek(reader.columns):
        rows = copy_rows(reader.block(batch.head(256)))
        is_finite = np.isfinite(rows)
        firsts = np.take_along_axis(rows, is_finite.argmax(axis=0)[None], axis=0)[0]
        return np.where(is_finite.any(axis=0), firsts, otherwise)
    return otherwise


def _numeric_lines(totals: Totals, drift: NumericDrift, rows: int) -> Iterator[Line]:
    feature_map = totals.feature_map
    missing = 1 - drift.values / rows
    before = drift.before.gap_shares
    dropped = sum(totals.ledger.incomplete.values())  # Any column may have had those gaps.
    allowed = np.clip(missing, before, np.maximum(before, dropped / (dropped + totals.rows)))
    of_gaps = severity_of_gaps(missing, allowed, rows, totals.rows)
    is_measured = _is_measured(feature_map, drift.before)
    severity = np.maximum(of_gaps, np.where(is_measured, drift.severity, 0))
    shift, variance_ratio = drift.shift, drift.variance_ratio
    is_measured &= ~np.isnan(shift)

    places = defaultdict(list)
    for place, column in enumerate(feature_map.columns_of_numbers):
        places[column].append(place)
    for column, own in places.items():
        measured = np.compress(is_measured[own], own)
        change: tuple[float | None, float | None] = None, None
        if len(measured):
            size = shift[measured[0]] if len(own) == 1 else np.sqrt(np.mean(shift[measured] ** 2))
            change = float(size), float(variance_ratio[measured].mean())
        yield Line(column, *change, missing[own].mean(), before[own].mean(), 0, severity[own].max())


def _is_measured(feature_map: FeatureMap, before: Profile) -> Mask:
    """Times are meant to move on, and the model ignores elements that are too small."""
    is_clock = np.array(
        [item.column in feature_map.clocks for item in feature_map.gaussian_inputs], bool
    )
    return ~(is_clock | feature_map.too_small(before.deviations))


def _categorical_lines(totals: Totals, counts: Counts) -> Iterator[Line]:
    weight = totals.weights.sum()
    for table, (missing, unseen) in zip(
        totals.categories, counts.levels.T / counts.rows, strict=True
    ):
        uncounted = max(1 - table.weights.sum() / weight, 0)
        before = table.nulls.sum() / weight if table.counts_nulls else uncounted
        # By Good and Turing, new values come about as often as those that only one row has.
        by_level = table.counts.sum(axis=0)
        lone = by_level[by_level < 1.5 * weight / totals.rows].sum() / weight
        expected = np.minimum(lone + uncounted * table.counts_nulls, 1)
        severity = max(
            float(severity_of_gaps(missing, np.minimum(before, 1), counts.rows, totals.rows)),
            float(severity_of_unseen(unseen, expected, counts.rows, totals.rows)),
        )
        yield Line(table.name, None, None, missing, before, unseen, severity)


def _worst_first(line: Line) -> tuple[float, float]:
    plain_change = abs(line.shift or 0) + abs(line.missing - line.missing_before) + line.unseen
    return -line.severity, -plain_change


def compare(
    model: Model,
    source: SourceLike,
    *,
    filters: Filters | None = None,
    copies: str = "error",
    csv: CsvOptions | None = None,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> pa.Table:
    """How each input column differs from the fitted rows, the worst first. It needs no label.

    `shift` is in the fitted rows' standard deviations. `missing`, `missing_before` and `unseen` are
    shares. A `severity` over 1 marks a change that is large, and more than chance.

    Args:
        model: Whose fitted rows to compare with.
        source: The new rows, as for `scan`.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    solution = solution_of(model)
    totals = solution.totals
    before = _profile(solution)
    with closing(open_source(source, filters=filters, copies=copies, csv=csv)) as rows:
        warn_of_empty_files(rows)
        reader = reader_for(totals.feature_map, rows)
        pivots = _pivots(rows, reader, otherwise=before.means)
        units = np.where(before.deviations > 0, before.deviations, 1)
        counting = Counting(reader, pivots, units, [table.seen for table in totals.categories])
        engine = Engine(rows, threads, client, progress)
        sizes = engine.sizes(values_per_row=reader.values_per_row, columns=len(reader.columns))
        counts = engine.reduce(counting, request_for(reader, sizes))
    if not counts.rows:
        raise InputError("There are no rows to compare. Check the source and the filters.")

    drift = NumericDrift(before, totals.rows, pivots, units, counts.sums)
    with np.errstate(all="ignore"):
        lines = [*_numeric_lines(totals, drift, counts.rows), *_categorical_lines(totals, counts)]
    names, *measures = zip(*sorted(lines, key=_worst_first), strict=True)
    columns = [pa.array(names, pa.string()), *(pa.array(own, pa.float64()) for own in measures)]
    return pa.table(columns, Line._fields)
