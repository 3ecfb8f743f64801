"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it would erase the compensated sums. Vectors are explicit, see simd.py.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cache_folder() -> str:
    """Numba notices a change only in a kernel's own file, so name the folder after them all."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = numba.config.CACHE_DIR or user_cache_dir("streamgda")
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


_CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """An entry point from Python, compiled at its first call and cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # No folder is writable: each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = configured
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """A function that only compiled code calls."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A routine that is always inlined, so that its vectors stay in registers."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
