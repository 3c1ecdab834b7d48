"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Import `module`, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f'Install it from a feedline checkout: pip install ".[{extra}]", '
            f"which is the extra feedline[{extra}].",
            name=error.name,
        ) from error
