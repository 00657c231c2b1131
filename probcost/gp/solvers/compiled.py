"""How the solvers' inner loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered and fused, so that they vectorise. Infinities and NaNs keep their meaning.
_FASTMATH = {"contract", "reassoc", "nsz"}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function of arrays on its first call, for use from several threads at once.

    The machine code is kept on disk, if there is anywhere to write it.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": _FASTMATH,
        "no_cfunc_wrapper": True,  # never used, and slow to compile
    }
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Numba found no writable folder
        return numba.njit(function, **options)
