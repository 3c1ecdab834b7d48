"""PNGs of every kind and with every filter, which Pillow cannot write."""

import struct
import zlib
from typing import NamedTuple

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}


class Png(NamedTuple):
    name: str
    data: bytes
    #: `(height, width, bands)`, with the colours of a palette.
    bands: np.ndarray


def assemble(chunks):
    """A file of these names and bodies."""
    return SIGNATURE + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks
    )


def chunks_of(data):
    found, at = [], len(SIGNATURE)
    while at < len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        found.append((name, data[at + 8 : at + 8 + size]))
        at += size + 12
    return found


def filtered(samples, depth, filters):
    """The rows as the specification filters them. Row y takes `filters[y % len(filters)]`."""
    height, _, channels = samples.shape
    rows = samples.astype(">u2").view(np.uint8).reshape(height, -1, 2)
    rows = np.packbits(np.unpackbits(rows, axis=2)[..., -depth:].reshape(height, -1), axis=1)
    step = max(1, channels * depth // 8)
    padded = np.pad(rows.astype(int), ((1, 0), (step, 0)))
    left, above, corner = near = np.stack(
        [padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]]
    )
    paeth = np.choose(abs(left + above - corner - near).argmin(axis=0), near)
    predictions = [0 * left, left, above, (left + above) // 2, paeth]
    return b"".join(
        bytes([kind]) + (rows[y] - predictions[kind][y]).astype(np.uint8).tobytes()
        for y, kind in enumerate(np.resize(filters, height))
    )


def png(samples, colour, depth, filters=(4,), before=(), parts=1):
    """`before` are the chunks before the pixels, which are cut into `parts` chunks."""
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], depth, colour, 0, 0, 0)
    stream = np.frombuffer(zlib.compress(filtered(samples, depth, filters)), np.uint8)
    pixels = [(b"IDAT", part.tobytes()) for part in np.array_split(stream, parts)]
    return assemble([(b"IHDR", header), *before, *pixels, (b"IEND", b"")])


def every_kind(height, width, seed=0):
    """Each colour type at each depth: plain, with metadata and tRNS, and with equal channels."""
    rng = np.random.default_rng(seed)
    for colour, depths in DEPTHS.items():
        for depth in depths:
            for form in ("plain", "extras", "grey")[: 2 + (colour in (2, 6))]:
                count = 2**depth if form == "plain" else min(2**depth, 100)
                samples = rng.integers(count, size=(height, width, CHANNELS[colour]))
                if form == "grey":
                    samples[..., :3] = samples[..., :1]
                palette = (
                    rng.integers(256, size=(count, 3), dtype=np.uint8) if colour == 3 else None
                )
                before = [] if palette is None else [(b"PLTE", palette.tobytes())]
                if form == "extras":
                    clear = b"\x80\0" if colour == 3 else samples[0, 0].astype(">u2").tobytes()
                    before += [(b"tEXt", b"Title\0x"), *[(b"tRNS", clear)] * (colour < 4)]
                filters, parts = rng.permutation(5), 3 if form == "extras" else 1
                yield Png(
                    f"type {colour}, {depth} bits, {form}",
                    png(samples, colour, depth, filters, before, parts),
                    samples if palette is None else palette[samples[..., 0]],
                )
