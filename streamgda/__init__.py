"""Gaussian discriminant analysis on data too large for memory.

Data flows one way: source → batches → `Stats` → `Model` → scores.
"""

from streamgda.errors import InputError, SeparationWarning
from streamgda.jobs.calibrate import calibrate
from streamgda.jobs.compare import compare
from streamgda.jobs.evaluate import evaluate
from streamgda.jobs.evaluation import Evaluation
from streamgda.jobs.fit import fit
from streamgda.jobs.leave_one_out import leave_one_out
from streamgda.jobs.scan import scan
from streamgda.jobs.score import score, score_batches
from streamgda.jobs.scored import Scored
from streamgda.jobs.select_features import select_features
from streamgda.jobs.tune import Tuning, tune
from streamgda.model.model import Model
from streamgda.stats.stats import Stats

__version__ = "2.0.0.dev0"

__all__ = [
    "Evaluation",
    "InputError",
    "Model",
    "Scored",
    "SeparationWarning",
    "Stats",
    "Tuning",
    "calibrate",
    "compare",
    "evaluate",
    "fit",
    "leave_one_out",
    "scan",
    "score",
    "score_batches",
    "select_features",
    "tune",
]
