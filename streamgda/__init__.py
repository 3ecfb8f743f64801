"""Gaussian discriminant analysis on data too large for memory.

Data flows one way: source → batches → `Stats` → `Model` → scores.
"""

from streamgda.core.model import Model
from streamgda.core.stats import Stats
from streamgda.core.stepwise import select_features
from streamgda.errors import InputError, SeparationWarning
from streamgda.jobs.evaluate import Evaluation, evaluate
from streamgda.jobs.leave_one_out import leave_one_out
from streamgda.jobs.scan import fit, scan
from streamgda.jobs.score import score, score_batches
from streamgda.jobs.tune import Tuning, tune

__version__ = "2.0.0.dev0"

__all__ = [
    "Evaluation",
    "InputError",
    "Model",
    "SeparationWarning",
    "Stats",
    "Tuning",
    "evaluate",
    "fit",
    "leave_one_out",
    "scan",
    "score",
    "score_batches",
    "select_features",
    "tune",
]
