"""From a sample to a basis, with its penalty and its calibration."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from streamgda.calibration.fitting import fit_calibration, rows_wanted
from streamgda.data.hashes import text_hash
from streamgda.errors import InputError
from streamgda.features.basis import Basis, Functions
from streamgda.features.feature_map import FeatureMap
from streamgda.features.one_hot import level_numbers, with_indicators
from streamgda.features.profile import Profile
from streamgda.kernels.block import Block
from streamgda.learning.copies import without_copies
from streamgda.learning.curves import axes_of, common_levels
from streamgda.learning.influence import influence
from streamgda.learning.landmarks import NEIGHBOURS
from streamgda.learning.ramps import MOST_RAMPS, earned_allowances, even_allowances, with_ramps
from streamgda.learning.ridge import Examples, fit_ridge
from streamgda.learning.sample import Sample
from streamgda.learning.space import Space, with_bumps
from streamgda.storage.gda.header import BasisOptions

SAMPLED_ROWS = 50_000
MOST_LANDMARKS = 4096

_MOST_CLASSES = 1000
_MOST_INPUTS = 4096
_AMPLE_RAMPS = 512
_RATIONED_RAMPS = 192


def check_size(inputs: int, classes: int) -> None:
    if inputs > _MOST_INPUTS or classes > _MOST_CLASSES:
        raise InputError(
            f'kind="fda" takes at most {_MOST_INPUTS:,} inputs and {_MOST_CLASSES:,} classes, but '
            f'here are {inputs:,} and {classes:,} or more. Use kind="lda".'
        )


def _default_landmarks(rows: int, classes: int) -> int:
    """More classes have more borders to follow. A row's cost grows with the square of this."""
    return min(128 + 64 * classes, round(16 * math.sqrt(rows)), 2048)


def _pilot_rows(classes: int) -> int:
    return max(2 * rows_wanted(classes), 4000)


def _functions(
    blank: Functions,
    sample: Sample,
    examples: Examples,
    landmarks: int,
    random: Generator,
    threads: int,
) -> Functions:
    axes = axes_of(sample.values, examples.truth, blank.levels)
    bare = blank.with_curves([axis.curve for axis in axes])
    if not (landmarks and axes and sample.rows >= 2 * NEIGHBOURS):
        return with_ramps(bare, even_allowances(bare, MOST_RAMPS))
    pilot = examples.first(max(_pilot_rows(examples.classes), 2 * landmarks))
    # Only many rows make ramps costly, and only then are some spare to choose them by.
    if examples.rows >= pilot.rows + rows_wanted(examples.classes):
        allowances = earned_allowances(bare, _RATIONED_RAMPS, pilot, threads)
    else:
        allowances = even_allowances(bare, _AMPLE_RAMPS)
    first = Space(blank, axes, np.eye(len(axes)), pilot)
    return with_bumps(first, allowances, landmarks, random, threads)


def learn_basis(
    sample: Sample, feature_map: FeatureMap, options: BasisOptions, threads: int
) -> Basis:
    """From a sample that is dealt."""
    classes = len(sample.classes)
    check_size(len(feature_map.inputs), classes)
    if classes < 2:
        raise InputError(
            'kind="fda" learns its basis from what tells classes apart, and these rows have only '
            "one class. Start with rows of every class."
        )
    profile = Profile.of(sample.values, sample.weights)
    is_dead = feature_map.too_small(profile.deviations)
    sample = without_copies(replace(sample, values=np.where(is_dead, 0, sample.values)))
    random = np.random.default_rng(text_hash(options.seed, "basis"))
    levels = common_levels(sample.levels)
    numbers = Block.of_matrix(sample.values)
    inputs = with_indicators(numbers, levels, level_numbers(levels, sample.levels))
    examples = Examples(inputs, sample.labels.codes, sample.weights, classes)

    landmarks = options.landmarks
    if landmarks is None:
        landmarks = _default_landmarks(sample.rows, classes)
    blank = Functions(numbers.width, levels, (), (), np.empty((0, 0)), np.empty((0, 0)))
    functions = _functions(blank, sample, examples, landmarks, random, threads)
    if not functions.width:
        raise InputError(
            f'No column varies within these {sample.rows} sample(s), so kind="fda" has nothing to '
            "learn from. Give more rows, or other columns."
        )

    checked = examples.last(rows_wanted(classes))  # The pilots saw the first.
    ridge = fit_ridge(functions, examples, checked, threads)
    mean_weight = float(sample.class_weights.sum() / sample.source_rows)
    return Basis(
        functions=functions,
        penalty=ridge.penalty * mean_weight,
        calibration=fit_calibration(
            ridge.evidence(), checked.truth, checked.weights, sample.classes, ridge.shares
        ),
        influence=influence(feature_map, functions, ridge.slopes, examples, random),
        profile=profile,
    )
