"""What the figures have in common."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from streamgda.kernels.arrays import Floats
from streamgda.text import printable

INK = "#2f6690"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # Names from data stay text.


def shortened(name: str, most: int = 24) -> str:
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def class_colours(count: int) -> Floats:
    """(count, 3)."""
    if count <= 10:
        return colormaps["tab10"](np.arange(count))[:, :3]
    return 0.85 * colormaps["turbo"](np.arange(count) * 0.618034 % 1)[:, :3]


def open_frame(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
