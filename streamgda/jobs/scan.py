"""One pass over a source: its statistics, or a model."""

import inspect
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from typing import Any

from streamgda import limits
from streamgda.core.model import Model
from streamgda.core.moments import MODES
from streamgda.core.settings import Settings
from streamgda.core.stats import Stats, gather
from streamgda.errors import InputError, explaining_keywords, require_choice
from streamgda.jobs.checkpoint import locked
from streamgda.jobs.engine import Engine
from streamgda.jobs.plan import Labelled
from streamgda.jobs.resume import Progress
from streamgda.sources.files.fingerprints import COPIES
from streamgda.sources.files.source import ParquetSource
from streamgda.sources.records import Records
from streamgda.sources.source import Sizes
from streamgda.storage.paths import PathLike


def scan(
    source: Any,
    label: Any,
    *,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    weights: Any = None,
    filters: Any = None,
    scatter: str | Sequence[str] = "class",
    missing: str = "error",
    copies: str = "error",
    state: PathLike | None = None,
    rebuild: bool = False,
    expired: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> Stats:
    """The statistics of a source, in memory that doesn't grow with its rows.

    Args:
        source: Parquet files, folders, globs or URIs; a frame, dataset or Arrow stream; an array.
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
        state: A local .gda file that is saved as the scan goes. Rows that it holds aren't read.
        rebuild: Ignore what the state holds.
        expired: Keep the rows of files that have vanished since the state counted them.
        overwrite: With `rebuild`, let the state replace a file of another kind.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    scatters = [scatter] if isinstance(scatter, str) else list(scatter)
    require_choice("scatter", scatters[0], MODES)
    if state is None and (rebuild or expired):
        raise InputError("rebuild and expired are about a state file. Name one with state=.")
    require_choice("copies", copies, COPIES)
    data = Labelled.open(
        source, label, features=features, exclude=exclude, categorical=categorical,
        weights=weights, filters=filters, missing=missing,
        copies=copies if state is None else "count",  # The state may have counted some already.
    )  # fmt: skip
    with closing(data.source), locked(state, data.source, overwrite) as checkpoint:
        engine = Engine(data.source, threads, client, progress)
        held = checkpoint.load(data.options, scatters) if checkpoint and not rebuild else None
        read = None
        if checkpoint and isinstance(data.source, ParquetSource):
            files = held.ledger.files if held else Records()
            read = Progress(data.source, files, expired=expired, copies=copies)
        if held is None:
            inputs, ledger = data.choose()
            total = Stats.blank(scatters[0], inputs)
            total.ledger = ledger
        else:
            total = held
            total.ledger += data.unused(total.inputs)
        recipe = data.recipe(total.inputs)
        sizes, size = data.sizes(engine, recipe, total.scatter)
        # A resumed scan must cut its work as before, to give the same bits.
        sizes = Sizes(*total.ledger.sizes or sizes)
        total.ledger = replace(total.ledger, sizes=sizes)

        helpers = 1 if client else engine.cores // engine.workers(recipe.columns, sizes, size)
        work = partial(gather, total.scatter, recipe, threads=helpers)
        with closing(engine.partials("Fitting", work, recipe.columns, sizes, size)) as partials:
            for splits, stats in partials:
                total += stats
                del stats
                if checkpoint and read:
                    read.advance(splits)
                    if checkpoint.is_due:
                        total.ledger = data.recorded(total.ledger, read.records())
                        checkpoint.save(total)

        width = len(total.inputs.names)
        limits.check_repeats(len(total.vocabulary), total.rows, width, data.label_title)
        total.ledger = data.recorded(
            total.ledger, read.records() if read else data.source.records()
        )
        if checkpoint:
            checkpoint.save(total)
    return total


@explaining_keywords(*inspect.signature(scan).parameters, *(f.name for f in fields(Settings)))
def fit(source: Any, label: Any, kind: str = "lda", **options: Any) -> Model:
    """`Model(scan(source, label), kind)`, with the options of both.

    Unless `scatter` is given, only the statistics that this model needs are kept.
    """
    chosen = {f.name: options.pop(f.name) for f in fields(Settings) if f.name in options}
    enough = Settings(kind, **chosen).scatters
    scatter = options.pop("scatter", None)
    if scatter in MODES and scatter not in enough:
        raise InputError(
            f'scatter="{scatter}" is too little for this model. Use scatter="{enough[0]}".'
        )
    stats = scan(source, label, scatter=scatter or enough, **options)
    if not stats.vocabulary:
        skipped = stats.ledger.unlabelled, sum(stats.ledger.incomplete.values())
        raise InputError(
            f"There are no rows to fit ({skipped[0]:,} unlabelled, {skipped[1]:,} incomplete). "
            "Check the source, the label and the filters, and exclude any column that is all null."
        )
    return Model(stats, kind, **chosen)
