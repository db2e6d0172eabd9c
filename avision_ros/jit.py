"""Compiles Numba kernels, with a disk cache that loads quickly."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _RuntimeOnlyCache(FunctionCache):
    """A cache that initialises only Numba's runtime before it loads a kernel.

    The base class also imports every lowering registry and `scipy.linalg`, which takes 0.2 s and
    has no public switch. Only compilation needs them, and the compiler imports them itself.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def compile_kernel[Kernel: Callable[..., Any]](**options: Any) -> Callable[[Kernel], Kernel]:
    """Return a decorator equivalent to `numba.njit(cache=True, nogil=True, **options)`."""

    def decorate(function: Kernel) -> Kernel:
        dispatcher: Any = njit(nogil=True, **options)(function)
        dispatcher._cache = _RuntimeOnlyCache(function)
        return cast(Kernel, dispatcher)

    return decorate
