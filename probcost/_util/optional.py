"""Optional packages."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, from probcost's '{extra}' extra. "
            f'In a clone of probcost, run: pip install ".[{extra}]"'
        ) from error
