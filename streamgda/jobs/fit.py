"""A pass over a source, for a model."""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from streamgda.data.roles import GivenRoles
from streamgda.data.types import ColumnNames, ColumnOrVector, CsvOptions, Filters
from streamgda.errors import InputError, explaining_keywords, require_count, require_flag
from streamgda.features.choice import ColumnChoice
from streamgda.jobs.cross_fitting import Folds
from streamgda.jobs.folds import FoldAssignment, GatherFolds
from streamgda.jobs.passes import refuse_unless_repeatable, sufficient
from streamgda.jobs.plan import Plan
from streamgda.jobs.scan import Scan, scatters_in
from streamgda.learning.basis import MOST_LANDMARKS
from streamgda.model.model import Model, model_of
from streamgda.model.settings import CostsLike, PriorsLike, Settings
from streamgda.model.solve import Solution, solve
from streamgda.sources.opening import SourceLike
from streamgda.stats.gaps.by_pattern import TooScatteredError
from streamgda.stats.moments import MODES
from streamgda.stats.totals import Totals
from streamgda.storage.gda.header import BasisOptions
from streamgda.storage.paths import PathLike

if TYPE_CHECKING:
    from distributed import Client

_CALIBRATION_FOLDS = 5


def _totals(run: Scan, plan: Plan, settings: Settings) -> Totals:
    """In one pass, unless the gaps are too scattered for that."""
    try:
        return run.totals(plan)
    except TooScatteredError:
        if run.state is not None:
            raise
        refuse_unless_repeatable(plan)
    by_column = replace(run, scatters=["diagonal"]).totals(plan)
    return sufficient(by_column, settings.structure, plan, run.engine(plan))


def _solved(run: Scan, plan: Plan, settings: Settings) -> Solution:
    totals = _totals(run, plan, settings)
    if not totals.classes:
        unlabelled = totals.ledger.unlabelled
        incomplete = sum(totals.ledger.incomplete.values())
        raise InputError(
            f"There are no rows to fit ({unlabelled:,} unlabelled, {incomplete:,} incomplete). "
            "Check the source, the label and the filters, and exclude any column that is all null."
        )
    return solve(totals, settings)


def _cross_calibrated(run: Scan, plan: Plan, settings: Settings, seed: int) -> Solution:
    """The Gaussians are those of all the rows."""
    engine = run.engine(plan).numbered()
    feature_map, ledger = plan.choose()
    gather = plan.gather(feature_map, run.scatters[0])
    first_pass = GatherFolds(gather, FoldAssignment(_CALIBRATION_FOLDS, seed), has_groups=False)
    folds = Folds.gathered(plan, engine, first_pass, ledger, calibrate=True)
    plan.check_repeats(folds.whole)
    classifiers = {fold: folds.fitted_without(fold, [settings])[0] for fold in folds.totals}
    return folds.solved(settings, folds.calibration(classifiers))


def _basis_options(settings: Settings, landmarks: int | None, seed: int) -> BasisOptions | None:
    if landmarks is None:
        return BasisOptions(None, int(seed)) if settings.is_flexible else None
    if not settings.is_flexible:
        raise InputError('landmarks is an option of kind="fda". Pass that, or leave it out.')
    require_count("landmarks", landmarks, least=0)
    if landmarks > MOST_LANDMARKS:
        raise InputError(f"landmarks must be at most {MOST_LANDMARKS:,}, not {landmarks:,}.")
    return BasisOptions(int(landmarks), int(seed))


@explaining_keywords(hints={})
def fit(
    source: SourceLike,
    label: ColumnOrVector | None = None,
    kind: str = "lda",
    *,
    features: ColumnNames | None = None,
    exclude: ColumnNames | None = None,
    categorical: ColumnNames | None = None,
    normalize: bool = False,
    weights: ColumnOrVector | None = None,
    filters: Filters | None = None,
    scatter: str | None = None,
    missing: str = "use",
    copies: str = "error",
    csv: CsvOptions | None = None,
    priors: PriorsLike | None = None,
    pooling: float | None = None,
    shrinkage: float | str | None = None,
    shrink_to: str = "diagonal",
    unbiased: bool = False,
    n_components: int | None = None,
    costs: CostsLike | None = None,
    calibrate: bool | None = None,
    landmarks: int | None = None,
    seed: int = 0,
    state: PathLike | None = None,
    rebuild: bool = False,
    expired: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> Model:
    """`Model(scan(source, label), kind)`, with the options of both; or a flexible model.

    Args:
        source: Parquet or CSV files, folders, globs or URIs; .npy files; a frame, dataset, stream
            or array; or an iterable of (X, y) batches.
        label: A column's name or, for data in memory, a vector; batches bring their own.
            Unlabelled rows are skipped.
        kind: "lda", "qda", "nb", or "fda" for LDA on a basis that is learnt from a sample.
        features: By default the numeric columns; for "fda", text and times too.
        exclude: Columns to leave out.
        categorical: Columns of levels, not of numbers. "auto" stands for the text columns.
        normalize: Scale each row's numbers to unit length, here and in scoring.
        weights: Frequencies, given like the label.
        filters: Rows to read, as for `pyarrow.parquet.read_table`.
        scatter: See `Stats`. By default, only what this model needs is kept.
        missing: "use" fits incomplete rows too, "error" refuses them, and "drop" skips them.
        copies: For identical files in the source: "error", "skip" or "count".
        csv: Options of DuckDB's `read_csv`, for CSV files.
        priors: "uniform", a mapping, or a sequence in class order. By default, the class shares.
        pooling: From 0 (each class's own covariance) to 1 (a shared one), in place of the kind's.
        shrinkage: From 0 to 1, or "auto". By default it fades in where the rows are few.
        shrink_to: "diagonal", or "identity" for the mean variance times I.
        unbiased: Divide by n − K and n_k − 1, not by n and n_k.
        n_components: Classify in this many of Fisher's coordinates.
        costs: costs[true][predicted], whose expectation `predict` then minimises.
        calibrate: Calibrate the probabilities on rows that are left out. By default, for "fda".
        landmarks: At most how many "fda" has. 0 gives the additive model.
        seed: Another draws other rows for the basis and the calibration.
        state: A local .gda file that is saved as the scan goes. Rows that it holds aren't read.
        rebuild: Ignore what the state holds.
        expired: Keep the rows of files that have vanished since the state counted them.
        overwrite: With `rebuild`, let the state replace a file of another kind.
        threads: By default, all cores.
        client: A `distributed.Client`, whose workers then read the files.
        progress: Show a bar on standard error.
    """
    settings = Settings(
        kind=kind,
        priors=priors,
        pooling=pooling,
        shrinkage=shrinkage,
        shrink_to=shrink_to,
        unbiased=unbiased,
        n_components=n_components,
        costs=costs,
    )
    require_count("seed", seed, least=0)
    if calibrate is not None:
        require_flag("calibrate", calibrate)
    basis = _basis_options(settings, landmarks, seed)
    needs_folds = calibrate and not basis  # A basis brings its own calibration.
    if needs_folds and state is not None:
        raise InputError(
            "calibrate=True needs rows, and a state's aren't read again. Fit with the state alone, "
            "and then calibrate() the model on rows that it hasn't seen."
        )
    enough = settings.scatters
    if scatter in MODES and scatter not in enough:
        fault = "is not" if basis else "is too little"
        raise InputError(f'scatter="{scatter}" {fault} for this model. Use scatter="{enough[0]}".')
    run = Scan(
        scatters=scatters_in(scatter or enough),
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
        features=features,
        exclude=exclude,
        categorical=categorical,
        normalize=normalize,
        takes_all=settings.is_flexible,
    )
    roles = GivenRoles(label, weights)
    plan = run.open(source, roles, choice, filters=filters, missing=missing, csv=csv)
    with closing(plan.source):
        if needs_folds:
            return model_of(_cross_calibrated(run, plan, settings, seed))
        solution = _solved(run, replace(plan, basis=basis), settings)
    return model_of(solution if calibrate in (None, True) else solution.calibrated(None))
