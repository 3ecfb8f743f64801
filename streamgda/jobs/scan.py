"""One pass over a source, for its statistics."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnNames, ColumnOrVector, CsvOptions, Filters
from streamgda.engine.engine import Engine
from streamgda.errors import InputError, require_choice
from streamgda.features.choice import ColumnChoice
from streamgda.jobs.plan import Plan, fitting_sizes
from streamgda.jobs.reading import request_for
from streamgda.jobs.resume import Resumption
from streamgda.jobs.sample import with_basis
from streamgda.jobs.state import StateFile, held_in, locked
from streamgda.sources.files.copies import COPIES
from streamgda.sources.opening import SourceLike
from streamgda.sources.records import Records
from streamgda.sources.source import Sizes
from streamgda.stats.ledger import Added
from streamgda.stats.moments import MODES
from streamgda.stats.stats import Stats, stats_of
from streamgda.stats.totals import Totals
from streamgda.storage.outputs import Output
from streamgda.storage.paths import PathLike

if TYPE_CHECKING:
    from distributed import Client


def scatters_in(given: str | Sequence[str]) -> list[str]:
    choices = given if given and isinstance(given, list | tuple) else [given]
    for choice in choices:
        require_choice("scatter", choice, MODES)
    return list(map(str, choices))


@dataclass(frozen=True, kw_only=True)
class Scan:
    """How to run the pass that a plan describes. `scan` explains the options."""

    scatters: Sequence[str]
    copies: str
    state: PathLike | None
    rebuild: bool
    expired: bool
    overwrite: bool
    threads: int | None
    client: "Client | None"
    progress: bool

    def __post_init__(self) -> None:
        require_choice("copies", self.copies, COPIES)
        if self.state is None and (self.rebuild or self.expired):
            raise InputError("rebuild and expired are about a state file. Name one with state=.")

    def open(
        self,
        source: SourceLike,
        roles: GivenRoles,
        choice: ColumnChoice,
        *,
        filters: Filters | None,
        missing: str,
        csv: CsvOptions | None,
    ) -> Plan:
        # A state may have counted some copies already, so only it can judge them.
        copies = self.copies if self.state is None else "count"
        return Plan.open(
            source, roles, choice, filters=filters, missing=missing, copies=copies, csv=csv
        )

    def engine(self, plan: Plan) -> Engine:
        return Engine(plan.source, self.threads, self.client, self.progress)

    def _added(self, plan: Plan, held: Totals | None, state: StateFile | None) -> Totals:
        engine = self.engine(plan)
        if held is None:
            totals = Totals.empty(self.scatters[0], *with_basis(plan, engine))
        else:
            totals = replace(held, ledger=held.ledger + plan.new_columns(held.feature_map))
        gather = plan.gather(totals.feature_map, totals.scatter)
        # A resumed scan must cut its work as before, to give the same bits.
        recorded = totals.ledger.sizes
        sizes = Sizes(*recorded) if recorded else fitting_sizes(engine, gather)
        totals.ledger = replace(totals.ledger, sizes=sizes)
        request = request_for(gather.reader, sizes)
        totals = engine.reduce(gather, request, start=totals, checkpoint=state)
        plan.check_repeats(totals)
        return totals

    def _going_on(self, plan: Plan, output: Output) -> Totals:
        held = None if self.rebuild else held_in(output, plan.options, self.scatters)
        files = held.ledger.files if held else Records()
        rows_before = held.rows if held else 0
        resumption = Resumption(plan.source, files, expired=self.expired, copies=self.copies)
        plan = replace(plan, source=resumption.rest)
        state = StateFile(output, plan, resumption)
        totals = self._added(plan, held, state)
        state.save(totals)
        added = Added(rows=totals.rows - rows_before, files=len(plan.source.records() or ()))
        return replace(totals, ledger=replace(totals.ledger, added=added))

    def totals(self, plan: Plan) -> Totals:
        if self.state is not None:
            with locked(self.state, plan.source, overwrite=self.overwrite) as output:
                return self._going_on(plan, output)
        totals = self._added(plan, held=None, state=None)
        totals.ledger = plan.recorded(totals.ledger, plan.source.records())
        return totals


def scan(
    source: SourceLike,
    label: ColumnOrVector | None = None,
    *,
    features: ColumnNames | None = None,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    normalize: bool = False,
    weights: ColumnOrVector | None = None,
    filters: Filters | None = None,
    scatter: str | Sequence[str] = "class",
    missing: str = "use",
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
        source: Parquet or CSV files, folders, globs or URIs; .npy files; a frame, dataset, stream
            or array; or an iterable of (X, y) batches.
        label: A column's name or, for data in memory, a vector; batches bring their own.
            Unlabelled rows are skipped.
        features: By default the numeric columns, other than the label, the weights, partition keys
            and a saved pandas index.
        exclude: Columns to leave out.
        categorical: Columns of levels, not of numbers. "auto" stands for the text columns.
        normalize: Scale each row's numbers to unit length, here and in scoring.
        weights: Frequencies, given like the label.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        scatter: See `Stats`. Of several, the first is used unless `state` holds another.
        missing: "use" fits incomplete rows too, "error" refuses them, and "drop" skips them.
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
    run = Scan(
        scatters=scatters_in(scatter),
        copies=copies,
        state=state,
        rebuild=rebuild,
        expired=expired,
        overwrite=overwrite,
        threads=threads,
        client=client,
        progress=progress,
    )
    choice = ColumnChoice.of(
        features=features, exclude=exclude, categorical=categorical, normalize=normalize
    )
    roles = GivenRoles(label, weights)
    plan = run.open(source, roles, choice, filters=filters, missing=missing, csv=csv)
    with closing(plan.source):
        return stats_of(run.totals(plan))
