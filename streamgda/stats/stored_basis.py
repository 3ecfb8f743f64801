"""A basis as part of a file, and the checks on reading it. The kernel checks no bounds."""

import numpy as np

from streamgda.features.basis import FINEST_STEP, LARGEST_KNOT, Basis, Functions
from streamgda.features.one_hot import Levels
from streamgda.features.profile import Profile
from streamgda.kernels.arrays import Array
from streamgda.kernels.tiles import LARGEST
from streamgda.stats import stored_calibration, stored_labels
from streamgda.stats.stored_moments import Unread
from streamgda.storage.gda.container import require
from streamgda.storage.gda.header import Curve, Header, StoredBasis

_CALIBRATION = "basis.calibration."
_FARTHEST = 1e4  # Beyond, a squared distance would lose the 1 that a bump adds to it.


def to_stored(basis: Basis, arrays: dict[str, Array]) -> StoredBasis:
    """It adds its arrays to `arrays`."""
    functions = basis.functions
    arrays["basis.metric"] = functions.metric
    arrays["basis.landmarks"] = functions.landmarks
    arrays["basis.profile"] = np.array(basis.profile)
    for number, levels in enumerate(functions.levels):
        arrays[f"basis.levels.{number}"] = stored_labels.to_ipc(levels.values)
    return StoredBasis(
        has_null=[levels.has_null for levels in functions.levels],
        curves=list(functions.curves),
        ramps=list(functions.ramps),
        landmarks=len(functions.landmarks),
        rank=functions.metric.shape[1],
        penalty=basis.penalty,
        influence=dict(basis.influence),
        calibration=stored_calibration.to_stored(basis.calibration, arrays, _CALIBRATION),
    )


def _is_sound(curve: Curve, inputs: int) -> bool:
    if curve.column >= inputs or len(curve.knots) != len(curve.heights):
        return False
    in_range = all(abs(knot) <= LARGEST_KNOT for knot in curve.knots)
    return in_range and bool((np.diff(curve.knots) >= FINEST_STEP).all())


def from_stored(header: Header, arrays: Unread) -> Basis | None:
    stored = header.basis
    if stored is None:
        require(not header.clocks, "it has times but no basis")
        return None
    is_plain = header.gaps is None and not any(table.is_one_hot for table in header.categorical)
    require(is_plain and header.scatter == "pooled", "its statistics aren't those of a basis")
    levels = tuple(
        Levels(table.name, stored_labels.from_ipc(arrays, f"basis.levels.{number}"), has_null)
        for number, (table, has_null) in enumerate(
            zip(header.categorical, stored.has_null, strict=True)
        )
    )
    numbers = len(header.inputs) - len(levels)
    inputs = numbers + sum(map(len, levels))
    curves = stored.curves
    require(all(_is_sound(curve, inputs) for curve in curves), "a curve is out of range")
    are_sound = (r.curve < len(curves) and r.high - r.low >= FINEST_STEP for r in stored.ramps)
    require(bool(stored.ramps) and all(are_sound), "a ramp is out of range")
    metric = arrays.floats("basis.metric", (len(curves), stored.rank), most=_FARTHEST)
    landmarks = arrays.floats("basis.landmarks", (stored.landmarks, stored.rank), most=_FARTHEST)
    functions = Functions(
        numbers, levels, tuple(curves), tuple(stored.ramps), metric.copy(), landmarks.copy()
    )
    calibration = stored_calibration.from_stored(stored.calibration, arrays, True, _CALIBRATION)
    profile = Profile(*arrays.floats("basis.profile", (3, numbers), most=2 * LARGEST).copy())
    return Basis(functions, stored.penalty, calibration, stored.influence, profile)
