"""NumPy's .npy files, mapped into memory: of rows, and of their labels, weights or groups."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from streamgda.data.batch import Batch
from streamgda.data.roles import GivenRoles, batch_with_roles
from streamgda.errors import InputError
from streamgda.kernels.arrays import Array


def npy_paths(given: object) -> list[str]:
    """One such path or a list of them; and otherwise none."""
    listed = given if isinstance(given, list | tuple) else [given]
    paths = []
    for item in listed:
        if not (isinstance(item, str | os.PathLike) and str(item).lower().endswith(".npy")):
            return []
        paths.append(str(item))
    return paths


def load(path: str) -> Array:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{path} can't be read as an array: {error}. Name a local file, without a glob, that "
            "numpy.save wrote of numbers or text."
        ) from error
    if not (isinstance(array, np.ndarray) and array.ndim):
        raise InputError(f"{path} holds no rows. Save one array in it, with numpy.save.")
    return array


def with_vectors(roles: GivenRoles) -> GivenRoles:
    """With the content of each role that names such files."""

    def vector(paths: Sequence[str]) -> Array:
        return load(paths[0]) if len(paths) == 1 else np.concatenate(list(map(load, paths)))

    return GivenRoles(*(vector(paths) if (paths := npy_paths(own)) else own for own in roles))


def batches_of(arrays: Sequence[Array], roles: GivenRoles) -> Iterator[Batch]:
    """One for each array. A role's vector runs through them all."""
    rows = sum(map(len, arrays))
    whole = batch_with_roles(np.empty((rows, 0)), roles)
    start = 0
    for array in arrays:
        part = slice(start, start + len(array))
        own = (role and role.values[part] for role in (whole.label, whole.weights, whole.groups))
        yield batch_with_roles(array, GivenRoles(*own))
        start = part.stop
