from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class _Transform:
    def workspace_bytes(self, coils: int, threads: int) -> int: ...
    def forward(
        self,
        images: NDArray[Any],
        maps: NDArray[Any] | None,
        out: NDArray[Any],
        coils: int,
        workspace: NDArray[np.uint8],
        threads: int,
    ) -> None: ...
    def adjoint(
        self,
        samples: NDArray[Any],
        maps: NDArray[Any] | None,
        out: NDArray[Any],
        coils: int,
        workspace: NDArray[np.uint8],
        threads: int,
    ) -> None: ...

class _Plan(_Transform):
    def __init__(
        self,
        om: NDArray[np.float64],
        shape: Sequence[int],
        grid: Sequence[int],
        width: int,
        coefficients: Sequence[NDArray[np.float64]],
        apodisation: Sequence[NDArray[np.float64]],
        storage: NDArray[np.uint8],
        scratch: NDArray[np.uint8],
        threads: int,
    ) -> None: ...
    @staticmethod
    def planning_bytes(points: int, ndim: int) -> list[int]: ...

class _Cartesian(_Transform):
    def __init__(self, mask: NDArray[np.uint8], skipped: Sequence[int]) -> None: ...
    def normal(
        self,
        weights: NDArray[Any],
        images: NDArray[Any],
        maps: NDArray[Any] | None,
        out: NDArray[Any],
        coils: int,
        workspace: NDArray[np.uint8],
        threads: int,
    ) -> None: ...
    def sum_of_squares(
        self,
        grids: NDArray[Any],
        cells: NDArray[np.int64],
        first_line: int,
        out: NDArray[Any],
        workspace: NDArray[np.uint8],
    ) -> None: ...

class _Toeplitz:
    def __init__(self, shape: Sequence[int], grid: Sequence[int]) -> None: ...
    def workspace_bytes(self, coils: int, threads: int) -> int: ...
    def apply(
        self,
        spectrum: NDArray[Any],
        images: NDArray[Any],
        maps: NDArray[Any] | None,
        out: NDArray[Any],
        coils: int,
        workspace: NDArray[np.uint8],
        threads: int,
    ) -> None: ...

class Plan32(_Plan): ...
class Plan64(_Plan): ...
class Cartesian32(_Cartesian): ...
class Cartesian64(_Cartesian): ...
class Toeplitz32(_Toeplitz): ...
class Toeplitz64(_Toeplitz): ...
