"""Flexible discriminant analysis as an estimator."""

from streamgda.data.columns import StoredColumn
from streamgda.data.frames import is_frame
from streamgda.data.types import Matrix, Vector
from streamgda.jobs.fit import fit
from streamgda.model.settings import PriorsLike, Settings
from streamgda.sklearn.base import StreamingClassifier
from streamgda.stats.stats import Stats


class StreamingFDA(StreamingClassifier):
    """Calibrated LDA on a basis, which it learns from the first rows that it is given.

    A frame may hold text, times and vectors, and columns that look like IDs are left out.

    Args:
        landmarks: At most how many. 0 gives the additive model.
        priors: One for each class. By default, the class shares.
        missing: "use" fits incomplete rows too, and "drop" skips them. "error" refuses them, in
            predicting too.
        seed: Another draws other rows for the basis.
    """

    _kind = "fda"

    def __init__(
        self,
        *,
        landmarks: int | None = None,
        priors: PriorsLike | None = None,
        missing: str = "use",
        seed: int = 0,
    ) -> None:
        self.landmarks = landmarks
        self.priors = priors
        self.missing = missing
        self.seed = seed

    def _is_frame_to_read_by_name(self, X: Matrix, reset: bool) -> bool:
        has_names = is_frame(X) and all(X.shape) and isinstance(X.columns[0], str)
        return bool(has_names and (reset or hasattr(self, "feature_names_in_")))

    def _first_stats(
        self,
        X: Matrix,
        y: StoredColumn,
        weights: Vector | None,
        settings: Settings,
        *,
        is_whole: bool,
    ) -> Stats:
        model = fit(
            X,
            y,
            "fda",
            weights=weights,
            missing=self.missing,
            landmarks=self.landmarks,
            seed=self.seed,
        )
        return model.stats
