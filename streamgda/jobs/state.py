"""A state file: statistics with a record of the rows that they hold, saved as a scan goes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import asdict

from streamgda.engine.checkpoints import Checkpoint
from streamgda.errors import InputError
from streamgda.jobs.plan import Plan
from streamgda.jobs.resume import REBUILD, Resumption
from streamgda.sources.source import Source, Split
from streamgda.stats import stored
from streamgda.stats.gaps.spent import Spent
from streamgda.stats.totals import Totals
from streamgda.storage.gda.container import GDA_FILE
from streamgda.storage.gda.header import ScanOptions
from streamgda.storage.outputs import Output
from streamgda.storage.paths import Location, PathLike


@contextmanager
def locked(state: PathLike, source: Source, *, overwrite: bool) -> Iterator[Output]:
    """The system drops the lock with the process, so a kill leaves nothing to clean up."""
    from filelock import FileLock, Timeout  # noqa: PLC0415 (it takes longer than a small fit)

    location = Location.of(state)
    if not location.is_local:
        raise InputError("The state must be a local file, so that it can be locked.")
    if not source.can.resume:
        raise InputError(
            "state= needs Parquet or CSV files. For other data, use Stats.update and save."
        )
    output = Output(location, GDA_FILE, overwrite)
    source.guard(output)
    output.check()
    try:
        lock = FileLock(location.resolved().hidden_sibling("lock").path).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another process is using the state {location}. Wait for it, or use another state."
        ) from None
    with lock:
        yield output


def _by_name(options: ScanOptions) -> dict[str, object]:
    """As the user gave them."""
    named = asdict(options)
    basis = named.pop("basis")
    return named | (asdict(basis) if basis else {})


def held_in(output: Output, options: ScanOptions, scatters: Sequence[str]) -> Totals | None:
    """What the state holds, if anything, refusing it unless these options can go on from it."""
    path = output.location.path
    if not output.location.info().size:
        return None
    totals = stored.read(path).totals
    if totals.ledger.options is None:
        raise InputError(f"{path} wasn't made by one scan of files. {REBUILD}.")
    if isinstance(totals.gaps, Spent):
        raise InputError(
            f"{path} is a model's file, which leaves out rare gaps and levels, so it can't go on "
            f"as a state exactly. Use a file that state= (--state) wrote. {REBUILD} to replace it."
        )
    if (totals.ledger.options.basis is None) != (options.basis is None):
        was = "wasn't" if options.basis else "was"
        raise InputError(
            f'{path} {was} made with kind="fda", whose statistics serve no other kind. Use the '
            f"same kind or another state. {REBUILD} to replace it."
        )
    before = {**_by_name(totals.ledger.options), "scatter": totals.scatter}
    scatter = totals.scatter if totals.scatter in scatters else scatters[0]
    if before["missing"] == "error":  # Then every row was complete, and any rule holds them alike.
        before["missing"] = options.missing
    for name, value in {**_by_name(options), "scatter": scatter}.items():
        if before[name] != value:
            raise InputError(
                f"{path} was made with different options: {name} was {before[name]!r}, and is now "
                f"{value!r}. Use the same options or another state. {REBUILD} to replace it."
            )
    return totals


class StateFile(Checkpoint[Totals]):
    """For the one process that holds its lock."""

    def __init__(self, output: Output, plan: Plan, resumption: Resumption) -> None:
        self._output = output
        self._plan = plan
        self._resumption = resumption

    def advance(self, splits: Sequence[Split]) -> None:
        self._resumption.advance(splits)

    def save(self, state: Totals) -> None:
        state.ledger = self._plan.recorded(state.ledger, self._resumption.records())
        stored.write(self._output.location.path, state, overwrite=self._output.overwrite)
