from typing import Any

from numpy.typing import NDArray

def copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy between views of one shape and type that do not overlap. Any strides will do."""
