"""The options that choose a model from the family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import TypeAlias

from numpy.typing import ArrayLike

from streamgda.data.types import Label
from streamgda.errors import InputError, require_choice, require_count
from streamgda.model.costs import Costs
from streamgda.stats.em.completion import Structure

# Each kind's pooling and shrinkage.
CORNERS = {"lda": (1.0, 0.0), "qda": (0.0, 0.0), "nb": (0.0, 1.0), "fda": (1.0, 0.0)}

PriorsLike: TypeAlias = str | Mapping[Label, float] | Sequence[float] | ArrayLike
CostsLike: TypeAlias = Mapping[Label, Mapping[Label, float]] | ArrayLike | Costs


def fraction(option: str, value: object, also: str = "") -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{option} must be a number from 0 to 1{also}, not {value!r}.")
    return float(value)


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `Model`. What can be checked without data is, before any is read."""

    kind: str = "lda"
    priors: PriorsLike | None = None
    pooling: float | None = None
    shrinkage: float | str | None = None
    shrink_to: str = "diagonal"
    unbiased: bool = False
    n_components: int | None = None
    costs: CostsLike | None = None

    def __post_init__(self) -> None:
        require_choice("kind", self.kind, CORNERS)
        require_choice("shrink_to", self.shrink_to, ("diagonal", "identity"))
        if self.is_flexible:
            self._refuse_all_but("priors", "costs")
        if isinstance(self.priors, str):
            require_choice("Priors given as text", self.priors, ("uniform",))
        if not isinstance(self.unbiased, bool):
            self._normalise("unbiased", bool(self.unbiased))
        if self.pooling is not None:
            self._normalise("pooling", fraction("pooling", self.pooling))
        if self.shrinkage is not None and str(self.shrinkage) != "auto":
            self._normalise("shrinkage", fraction("shrinkage", self.shrinkage, ' or "auto"'))
        if self.n_components is not None:
            require_count("n_components", self.n_components)
            if not self.is_shared:
                raise InputError('n_components needs a shared covariance: use kind="lda".')
            self._normalise("n_components", int(self.n_components))

    def _refuse_all_but(self, *allowed: str) -> None:
        for option in fields(self):
            is_free = option.name in ("kind", *allowed)
            if not is_free and getattr(self, option.name) != option.default:
                raise InputError(
                    f'{option.name} doesn\'t apply to kind="{self.kind}", which chooses its own '
                    "penalty. Leave it out."
                )

    def _normalise(self, name: str, value: object) -> None:
        """NumPy's numbers become Python's, which a file can hold."""
        object.__setattr__(self, name, value)

    @property
    def is_flexible(self) -> bool:
        return self.kind == "fda"

    @property
    def pooling_used(self) -> float:
        return CORNERS[self.kind][0] if self.pooling is None else self.pooling

    @property
    def is_shared(self) -> bool:
        return self.pooling_used == 1

    @property
    def is_diagonal(self) -> bool:
        return (CORNERS[self.kind][1] if self.shrinkage is None else self.shrinkage) == 1

    @property
    def structure(self) -> Structure:
        return Structure(self.is_shared, self.is_diagonal)

    @property
    def scatters(self) -> list[str]:
        return ["pooled"] if self.is_flexible else self.structure.scatters


SETTING_NAMES = tuple(field.name for field in fields(Settings))
