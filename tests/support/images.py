"""Pictures for tests, and a way to run an image transform without a dataset."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from feedline import Context, Ragged


def picture(height, width, seed=0, noise=40):
    """RGB gradients under noise, so that a JPEG of it has both short and long codes."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(y / rng.uniform(2, 20) + x / rng.uniform(2, 20)) for _ in range(3)]
    grain = rng.normal(size=(height, width, 3)) * noise * (x / width)[..., None] ** 2
    return (128 + 100 * np.stack(waves, axis=2) + grain).clip(0, 255).astype(np.uint8)


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, format, **options)
    return file.getvalue()


def pillow(data, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(data)).convert(mode))


def deep_png(samples, size=None):
    """A 16-bit PNG with 1 to 4 channels, which Pillow cannot write. `size` forges its header."""
    height, width, channels = samples.shape

    def chunk(kind, body):
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    stored = samples.astype(">u2").view(np.uint8).reshape(height, -1)
    # The filter "sub", so that a decoder must get the size of a pixel right.
    stored[:, 2 * channels :] -= stored[:, : -2 * channels].copy()
    rows = b"".join(b"\1" + row.tobytes() for row in stored)
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", *(size or (height, width))[::-1], 16, colour, 0, 0, 0)
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


class RecordingContext(Context):
    """A context that keeps the first failure of each row."""

    def __init__(self, rows):
        super().__init__(rows)
        self.failures = {}

    def fail(self, row, error):
        super().fail(row, error)
        self.failures.setdefault(int(row), error)


def attempt(transform, columns):
    """The columns that a transform makes, and its failures by row. A list is a `Ragged`."""
    columns = {k: Ragged(v) if isinstance(v, list) else v for k, v in columns.items()}
    context = RecordingContext(len(next(iter(columns.values()))))
    return transform.apply(columns, context), context.failures


def apply(transform, columns):
    made, failures = attempt(transform, columns)
    if failures:
        raise failures[min(failures)]
    return made


def decoded(transform, *images):
    """The column that a `Decode` makes of these encoded images."""
    return apply(transform, {transform.key: list(images)})[transform.to]


def bilinear(image, height, width):
    """TensorFlow's resize as its documentation states it, in float32."""
    image = image.astype(np.float32)
    for axis, size in ((1, width), (0, height)):
        length = image.shape[axis]
        at = (np.arange(size, dtype=np.float32) + 0.5) * np.float32(length / size) - 0.5
        low, high = (
            image.take(end(at).clip(0, length - 1).astype(int), axis) for end in (np.floor, np.ceil)
        )
        image = low + (high - low) * (at - np.floor(at)).reshape(-1, *[1] * (2 - axis))
    return image
