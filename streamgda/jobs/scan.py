"""One pass over a source, for its statistics."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from streamgda import limits
from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnNames, ColumnOrVector, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.errors import InputError, require_choice
from streamgda.features.choice import ColumnChoice
from streamgda.jobs.plan import Plan, fitting_sizes
from streamgda.jobs.reading import label_title, request_for
from streamgda.jobs.resume import Resumption
from streamgda.jobs.state import StateFile, held_in, locked
from streamgda.sources.files.copies import COPIES
from streamgda.sources.opening import SourceLike
from streamgda.sources.records import Records
from streamgda.sources.source import Sizes
from streamgda.stats.moments import MODES
from streamgda.stats.stats import Stats, stats_of
from streamgda.stats.totals import Totals
from streamgda.storage.paths import PathLike

if TYPE_CHECKING:
    from distributed import Client


def _scatters_in(given: str | Sequence[str]) -> list[str]:
    choices = given if given and isinstance(given, list | tuple) else [given]
    for choice in choices:
        require_choice("scatter", choice, MODES)
    return list(map(str, choices))


def _starting_totals(plan: Plan, scatter: str, held: Totals | None) -> Totals:
    if held is None:
        feature_map, ledger = plan.choose()
        return Totals.empty(scatter, feature_map, ledger)
    return replace(held, ledger=held.ledger + plan.new_columns(held.feature_map))


def _add_source(plan: Plan, engine: Engine, totals: Totals, state: StateFile | None) -> Totals:
    gather = plan.gather(totals.feature_map, totals.scatter)
    # A resumed scan must cut its work as before, to give the same bits.
    recorded = totals.ledger.sizes
    sizes = Sizes(*recorded) if recorded else fitting_sizes(engine, gather)
    totals.ledger = replace(totals.ledger, sizes=sizes)
    totals = engine.reduce(
        gather, request_for(gather.reader, sizes), start=totals, checkpoint=state
    )
    features = len(totals.feature_map.inputs)
    limits.check_repeats(len(totals.classes), totals.rows, features, label_title(plan.source))
    return totals


def scan(
    source: SourceLike,
    label: ColumnOrVector,
    *,
    features: ColumnNames | None = None,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    weights: ColumnOrVector | None = None,
    filters: Filters | None = None,
    scatter: str | Sequence[str] = "class",
    missing: str = "error",
    copies: str = "error",
    csv: CsvOptions | None = None,
    state: PathLike | None = None,
    rebuild: bool = False,
    expired: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> Stats:
    """The statistics of a source, in memory that doesn't grow with its rows.

    Args:
        source: Parquet or CSV files, folders, globs or URIs; a frame, dataset, stream or array.
        label: A column's name or, for data in memory, a vector. Unlabelled rows are skipped.
        features: By default the numeric columns, other than the label, the weights, partition keys
            and a saved pandas index.
        exclude: Columns to leave out.
        categorical: Columns whose values are counted, not taken as Gaussian.
        weights: Frequencies, given like the label.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        scatter: See `Stats`. Of several, the first is used unless `state` holds another.
        missing: "error" refuses incomplete rows; "drop" skips and counts them.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        state: A local .gda file that is saved as the scan goes. Rows that it holds aren't read.
        rebuild: Ignore what the state holds.
        expired: Keep the rows of files that have vanished since the state counted them.
        overwrite: With `rebuild`, let the state replace a file of another kind.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    scatters = _scatters_in(scatter)
    require_choice("copies", copies, COPIES)
    if state is None and (rebuild or expired):
        raise InputError("rebuild and expired are about a state file. Name one with state=.")
    plan = Plan.open(
        source,
        GivenRoles(label, weights),
        ColumnChoice.of(features=features, exclude=exclude, categorical=categorical),
        filters=filters,
        missing=missing,
        copies=copies if state is None else "count",  # The state may have counted some already.
        csv=csv,
    )
    with closing(plan.source):
        if state is None:
            engine = Engine(plan.source, threads, client, progress)
            totals = _add_source(
                plan, engine, _starting_totals(plan, scatters[0], held=None), state=None
            )
            totals.ledger = plan.recorded(totals.ledger, plan.source.records())
            return stats_of(totals)

        with locked(state, plan.source, overwrite=overwrite) as output:
            held = None if rebuild else held_in(output, plan.options, scatters)
            files = held.ledger.files if held else Records()
            resumption = Resumption(plan.source, files, expired=expired, copies=copies)
            plan = replace(plan, source=resumption.rest)
            state_file = StateFile(output, plan, resumption)
            engine = Engine(plan.source, threads, client, progress)
            totals = _add_source(
                plan, engine, _starting_totals(plan, scatters[0], held), state_file
            )
            state_file.save(totals)
            return stats_of(totals)
