"""The JSON header of a .gda file, as types that check it. docs/file-format.md explains them."""

from typing import Annotated, Literal

import msgspec

from streamgda.data.regions import Description
from streamgda.storage.gda.container import require
from streamgda.storage.identity import Count, FileIdentity

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Moderate = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e100)]
Size = Annotated[int, msgspec.Meta(ge=1, le=1 << 40)]
Width = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
# How incomplete rows are kept, if there are any. A list names the patterns that have moments.
StoredGaps = list[tuple[Width, ...]] | Literal["by column", "spent"] | None


class _Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Every key must be there, and no other."""


class BasisOptions(_Strict, frozen=True):
    """What `fit` was asked to learn a basis with."""

    landmarks: Count | None
    seed: int


class ScanOptions(_Strict, frozen=True):
    """What must be the same for a scan to go on from another."""

    label: str | None
    weights: str | None
    features: list[str] | None
    exclude: list[str]
    categorical: list[str]
    filters: Description
    missing: str
    csv: dict[str, str]  # each option's value, as Python writes it
    normalize: bool
    basis: BasisOptions | None


class StoredRecord(_Strict, frozen=True):
    file: FileIdentity
    filter: Count  # its number among the ledger's
    row_groups: Count
    row_groups_read: Count
    weight: Fraction | None
    expired: bool


class StoredLedger(_Strict, frozen=True):
    label: str | None
    left_out: dict[str, str]
    passed_over: dict[str, str]
    unlabelled: Count
    weightless: Count
    incomplete: dict[str, Count]
    filters: list[Description]
    files: list[StoredRecord]
    removed: list[StoredRecord]
    has_unrecorded_rows: bool
    options: ScanOptions | None
    sizes: tuple[Size, Size] | None


class StoredChanges(_Strict, frozen=True):
    changes: list[tuple[Count, Count, float]]


class StoredSettings(_Strict, frozen=True):
    kind: Literal["lda", "qda", "nb", "fda"]
    priors: list[Fraction] | Literal["uniform"] | None
    pooling: Fraction | None
    shrinkage: Fraction | Literal["auto"] | None
    shrink_to: Literal["diagonal", "identity"]
    unbiased: bool
    n_components: Size | None
    costs: list[list[float]] | StoredChanges | None

    def check(self, classes: int) -> None:
        if isinstance(self.priors, list):
            require(len(self.priors) == classes and any(self.priors), "the priors don't fit")
        if isinstance(self.costs, list):
            lengths = {len(self.costs), *map(len, self.costs)}
            require(lengths == {classes}, "the costs don't fit")
        elif self.costs is not None:
            entries = {(true, predicted) for true, predicted, _ in self.costs.changes}
            require(len(entries) == len(self.costs.changes), "a cost is given twice")
            require(all(max(entry) < classes for entry in entries), "a cost names no class")


class StoredAmounts(_Strict, frozen=True):
    pooling: list[Fraction]
    shrinkage: list[Fraction]
    pooled_shrinkage: Fraction
    borrows_spread: bool
    is_for_few_rows: bool
    scale: Fraction
    ridge: Annotated[float, msgspec.Meta(ge=0, le=1e300)]


class StoredCategories(_Strict, frozen=True):
    name: str
    counts_nulls: bool
    is_one_hot: bool


class Filling(_Strict, frozen=True):
    """How the gaps of some rows were filled, and for which covariance."""

    is_shared: bool
    is_diagonal: bool
    shares: dict[str, Fraction]  # of the rows' weight that lacks each column, where any does
    observed: dict[str, tuple[float, float]]  # the mean and deviation of those columns' values
    ignored: list[str]  # columns never or hardly ever seen
    scarce: list[str]  # columns seen too seldom to relate to the others
    borrowed: dict[str, list[str]]  # by class, the columns that it sees too seldom
    apart: dict[str, list[str]]  # by column, the later ones that it is too seldom seen with
    has_prior: bool  # because some combination of more columns is too seldom seen
    iterations: Count
    passes: Count  # over the source
    has_converged: bool


class Term(_Strict, frozen=True):
    """One of a calibration's rising functions of a class's score v, and its weight:

    weight · log(1 + bend·v) / bend, with v clipped to lie from `low` to `high`.
    """

    score: Literal["log_posterior", "fitted"]
    bend: Moderate
    low: Moderate
    high: Moderate
    weight: Moderate


class StoredCalibration(_Strict, frozen=True):
    terms: list[Term]
    has_mix: bool
    rows: Count


class Curve(_Strict, frozen=True):
    """A column as a number from 0 to 1: straight between the knots, and level beyond them."""

    column: Count  # among the numeric inputs, and then the indicators
    knots: tuple[float, ...]
    heights: tuple[Fraction, ...]
    blank: Fraction  # for a missing value. Without knots, any other value gives 0.


class Ramp(_Strict, frozen=True):
    """A basis function that rises from 0 to 1 as a curve does from `low` to `high`."""

    curve: Count
    low: Fraction
    high: Fraction
    stiffness: Positive  # what its squared coefficient counts for in the penalty


class StoredBasis(_Strict, frozen=True):
    has_null: list[bool]  # whether null has an indicator, for each categorical column
    curves: list[Curve]
    ramps: list[Ramp]
    landmarks: Count
    rank: Count  # of their space
    penalty: Positive
    influence: dict[str, Fraction]
    calibration: StoredCalibration


class Header(_Strict, frozen=True):
    scatter: Literal["class", "pooled", "diagonal"]
    inputs: list[str]
    categorical: list[StoredCategories]
    widths: dict[str, Width]
    array_width: Width | None
    spark_vectors: list[str]
    clocks: dict[str, str | None]
    normalize: bool
    epsilons: dict[str, Fraction]
    array_epsilon: Fraction | None
    basis: StoredBasis | None
    ledger: StoredLedger
    gaps: StoredGaps
    filling: Filling | None
    model: StoredSettings | None
    amounts: StoredAmounts | Literal["by threshold"] | None  # or the rule that chooses them
    calibration: StoredCalibration | None

    def check_model(self, classes: int) -> None:
        """As far as can be told without solving it."""
        require((self.model is None) == (self.amounts is None), "a model and its amounts are apart")
        is_filled = self.gaps == "spent" or (self.gaps is not None and self.model is not None)
        require(is_filled == (self.filling is not None), "its gaps and their filling are apart")
        require(self.model is not None or self.calibration is None, "a calibration has no model")
        if self.model is not None:
            require(classes > 0, "the model has no classes")
            self.model.check(classes)
        if isinstance(self.amounts, StoredAmounts):
            groups = len(self.amounts.pooling)
            fits = groups == len(self.amounts.shrinkage) and groups in (1, classes)
            require(fits, "the amounts don't fit")
