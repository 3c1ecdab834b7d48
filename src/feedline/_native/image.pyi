import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from feedline._native.runtime import Libdeflate

JPEG_LIBRARY_VERSION: int
MOST_SCANS: int

class Filter(enum.Enum):
    NEAREST = 0
    BILINEAR = 1
    ANTIALIAS = 2
    BICUBIC = 3
    LANCZOS = 4

class Sample(enum.Enum):
    UINT8 = 0
    UINT16 = 1
    FLOAT16 = 2
    FLOAT32 = 3
    OPAQUE = 4

class Fault(enum.Enum):
    CUT_SHORT = 0
    DAMAGED = 1
    TOO_MANY_SCANS = 2

class Format:
    def __init__(
        self,
        filter: Filter,
        sample: Sample,
        sample_size: int,
        channels: int,
        planar: bool,
        scale: Sequence[float],
        bias: Sequence[float],
    ) -> None: ...

class Target:
    def __init__(
        self,
        format: Format,
        plans: NDArray[np.int64],
        offsets: NDArray[np.int64],
        out: NDArray[np.uint8],
        steps: NDArray[np.float64],
        fills: NDArray[np.uint8],
        bgr: bool,
    ) -> None: ...

class JpegOptions:
    def __init__(
        self, fast_dct: bool, fancy_upsampling: bool, bgr: bool, own_entropy_decoder: bool
    ) -> None: ...

class Reading(enum.Enum):
    COLORS = 0
    BANDS = 1
    LABELS = 2

class PngRequest:
    def __init__(
        self, reading: Reading, channels: int, sample_size: int, largest_label: int
    ) -> None: ...

class HeaderOptions:
    def __init__(
        self,
        reading: Reading,
        takes_jpeg: bool,
        exif: bool,
        alpha_on_white: bool,
        max_samples: float,
    ) -> None: ...

class Headers:
    def __init__(
        self,
        buffer: NDArray[np.uint8],
        starts: NDArray[np.int64],
        ends: NDArray[np.int64],
        options: HeaderOptions,
        library: Libdeflate | None,
        table: NDArray[np.int64],
        is_jpeg: NDArray[np.bool_],
    ) -> None: ...
    @property
    def others(self) -> list[int]: ...
    @property
    def oversized(self) -> list[int]: ...
    @property
    def seconds(self) -> float: ...
    def sort(
        self,
        wanted: NDArray[np.bool_],
        start: int,
        stop: int,
        request: PngRequest | None,
        held_per_jpeg_pixel: int,
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], list[int], int]: ...
    def render_pngs(
        self,
        rows: NDArray[np.int64],
        request: PngRequest,
        targets: Sequence[Target],
        seconds: float,
    ) -> tuple[int, list[int]]: ...

def find_unmarked_end(data: NDArray[np.uint8], /) -> int: ...
def read_outline(data: NDArray[np.uint8], /) -> tuple[bool, int]: ...
def render_jpegs(
    buffer: NDArray[np.uint8],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    rows: NDArray[np.int64],
    options: JpegOptions,
    target: Target,
) -> list[tuple[int, Fault, str]]: ...
def render_jpeg_views(
    buffer: NDArray[np.uint8],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
    rows: NDArray[np.int64],
    options: JpegOptions,
    regions: NDArray[np.int64],
    targets: Sequence[Target],
) -> list[tuple[int, Fault, str]]: ...
def render_arrays(
    images: NDArray[np.uint8],
    sample: Sample,
    target: Target,
    first_row: int,
) -> None: ...
