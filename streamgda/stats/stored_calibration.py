"""A calibration as part of a file, and the checks on reading it."""

from streamgda.calibration.calibration import Calibration
from streamgda.kernels.arrays import Array
from streamgda.stats import stored_labels
from streamgda.stats.stored_moments import Unread
from streamgda.storage.gda.container import require
from streamgda.storage.gda.header import StoredCalibration, Term

_LARGEST = 1e50


def to_stored(
    calibration: Calibration, arrays: dict[str, Array], prefix: str = "calibration."
) -> StoredCalibration:
    """It adds its arrays to `arrays`."""
    arrays[f"{prefix}classes"] = stored_labels.to_ipc(calibration.classes)
    arrays[f"{prefix}biases"] = calibration.biases
    arrays[f"{prefix}mix"] = calibration.mix
    return StoredCalibration(list(calibration.terms), calibration.mix.size > 0, calibration.rows)


def _is_sound(term: Term) -> bool:
    has_a_logarithm = min(term.bend * term.low, term.bend * term.high) > -1 + 1e-9
    is_moderate = abs(term.bend) > 1 / _LARGEST and 0 <= term.weight < _LARGEST
    return has_a_logarithm and is_moderate and term.low <= term.high


def from_stored(
    stored: StoredCalibration, arrays: Unread, is_flexible: bool, prefix: str = "calibration."
) -> Calibration:
    require(all(map(_is_sound, stored.terms)), "a term of its calibration is out of range")
    needs_a_basis = stored.has_mix or any(term.score == "fitted" for term in stored.terms)
    require(is_flexible or not needs_a_basis, "its calibration is for another kind")
    classes = stored_labels.from_ipc(arrays, f"{prefix}classes")
    count = len(classes)
    return Calibration(
        classes=classes,
        terms=tuple(stored.terms),
        biases=arrays.floats(f"{prefix}biases", (count,), most=_LARGEST).copy(),
        mix=arrays.floats(f"{prefix}mix", (count, count * stored.has_mix), most=_LARGEST).copy(),
        rows=stored.rows,
    )
