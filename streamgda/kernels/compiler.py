"""How kernels are compiled and cached."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn, TypeVar, cast

import numba
from numba.core.dispatcher import Dispatcher
from numba.extending import register_jitable
from platformdirs import user_cache_dir

from streamgda.errors import InputError

Function = TypeVar("Function", bound=Callable[..., object])

# No fastmath: it would erase the compensated sums. Vectors are explicit, see simd.py.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cache_folder() -> str:
    """Numba notices a change only in a kernel's own file, so name the folder after them all."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = numba.config.CACHE_DIR or user_cache_dir("streamgda")
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


_CACHE_FOLDER = _cache_folder()


def _refuse_to_interpret(*_: object) -> NoReturn:
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but streamgda's kernels exist only as machine code. Unset it."
    )


def _dependably(dispatcher: Dispatcher) -> Callable[[object], object]:
    """The dispatcher's `compile`, safe from a damaged cache and from Ctrl-C."""
    compile_or_load = dispatcher.compile

    def past_a_damaged_cache(signature: object) -> object:
        try:
            return compile_or_load(signature)
        except Exception:  # Unpickling may raise anything. A real fault is raised again.
            dispatcher.recompile()  # which empties the cache
            return compile_or_load(signature)

    def off_the_main_thread(signature: object) -> object:
        """LLVM's callbacks would swallow an interrupt, but a thread that only waits can't."""
        if threading.current_thread() is not threading.main_thread():
            return past_a_damaged_cache(signature)
        pool = ThreadPoolExecutor(1, thread_name_prefix="streamgda")
        compiling = pool.submit(past_a_damaged_cache, signature)
        pool.shutdown(wait=False)
        return compiling.result()

    return off_the_main_thread


def kernel(function: Function) -> Function:
    """An entry point from Python, compiled at its first call and cached on disk."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _CACHE_FOLDER
    try:
        compiled.enable_caching()
    except RuntimeError:
        pass  # No folder is writable: each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = configured
    compiled.compile = _dependably(compiled)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """A function that only compiled code calls."""
    # Left unsaid, inlining is inherited from the caller, and LLVM takes several times as long.
    return cast(Function, register_jitable(forceinline=False, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A routine that is always inlined, so that its vectors stay in registers."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
