"""Adding the rows of an array or a frame to some totals, all of them or none."""

from streamgda import limits
from streamgda.data.frames import schema_of
from streamgda.data.labels import encode_label
from streamgda.data.roles import GivenRoles, batch_with_roles
from streamgda.data.types import ColumnOrVector, Matrix
from streamgda.engine.engine import Engine
from streamgda.engine.sizes import SMALLEST_SPLIT_VALUES, sizes_in_memory
from streamgda.errors import require_choice
from streamgda.features.choice import Candidates, ColumnChoice, choose_features
from streamgda.features.reader import FeatureReader
from streamgda.kernels.grade_rows import SOUND, grade_rows
from streamgda.sources.memory import MemorySource
from streamgda.sources.source import Request
from streamgda.stats.addition import add_rows, merge
from streamgda.stats.gather import Gather
from streamgda.stats.ledger import Ledger
from streamgda.stats.moments import Shape
from streamgda.stats.rows import MISSING_RULES, Rows
from streamgda.stats.totals import Totals


def _with_columns_of(source: MemorySource, undecided: Totals) -> Totals:
    """The first rows decide the features."""
    wishes = undecided.feature_map
    choice = ColumnChoice(categorical=wishes.categorical, normalize=wishes.normalizes)
    feature_map, left_out = choose_features(choice, Candidates.of(source))
    return Totals.empty(
        undecided.scatter, feature_map, Ledger(label=source.roles.label, left_out=left_out)
    )


def _gathered(
    source: MemorySource, reader: FeatureReader, scatter: str, missing: str, threads: int | None
) -> Totals:
    batch = source.batch
    classes = encode_label(batch.head(limits.SCREENED_ROWS)).keys
    limits.check_distinct(classes, "The label")
    shape = Shape(scatter, len(reader.feature_map.features), len(classes))
    shape.check_fits_in_memory()
    gather = Gather(reader, shape, missing)
    columns = len(reader.columns) + (1 if batch.weights is None else 2)
    sizes = sizes_in_memory(values_per_row=shape.width, columns=columns, rows=batch.rows)
    return Engine(source, threads).reduce(gather, Request(reader.columns, gather.enlarged(sizes)))


def _add_few(totals: Totals, rows: Rows) -> None:
    if not totals.feature_map.basis and grade_rows(rows.block)[1] == SOUND:
        add_rows(totals, rows)
    else:  # They may be refused or interrupted half way.
        alone = Totals.empty(totals.scatter, totals.feature_map)
        add_rows(alone, rows)
        merge(totals, alone)


def updated(
    totals: Totals,
    X: Matrix,
    y: ColumnOrVector,
    weights: ColumnOrVector | None = None,
    *,
    missing: str = "use",
    threads: int | None = None,
) -> Totals:
    """`totals` itself, changed in place, unless these are its first rows."""
    require_choice("missing", missing, MISSING_RULES)
    roles = GivenRoles(y, weights)
    batch = batch_with_roles(X, roles)
    roles.require_label()
    if not batch.rows:
        return totals
    if not totals.feature_map.inputs:
        totals = _with_columns_of(MemorySource.of(batch, roles.names(), schema_of(X)), totals)
    reader = FeatureReader.of_batch(totals.feature_map, batch)
    width = max(len(totals.feature_map.inputs), totals.numeric)
    if batch.rows * width > SMALLEST_SPLIT_VALUES:
        source = MemorySource.of(batch, roles.names(), schema_of(X))
        merge(totals, _gathered(source, reader, totals.scatter, missing, threads))
    else:
        _add_few(totals, Rows(batch, reader, missing))
    if not totals.ledger.has_unrecorded_rows:
        totals.ledger += Ledger(has_unrecorded_rows=True)
    return totals
