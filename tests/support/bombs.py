"""Small files that ask for a great deal."""

import gzip
import struct
import zlib

from support.images import encode, picture

SIDE = 60_000


def repeated(head, unit, size):
    """A gzip file that inflates to `head` and then about `size` bytes of `unit`, over and over."""
    member = unit * ((4 << 20) // len(unit))
    return gzip.compress(head) + gzip.compress(member) * (size // len(member))


def zlib_zeros(size):
    """One sound zlib stream of `size` zeros, made without deflating them all."""
    deflater, step = zlib.compressobj(wbits=-15), 1 << 20
    block = deflater.compress(bytes(step)) + deflater.flush(zlib.Z_FULL_FLUSH)
    adler = size % 65521 << 16 | 1
    return b"\x78\x9c" + block * (size // step) + deflater.flush() + struct.pack(">I", adler)


def _jpeg(marker, **options):
    data = encode(picture(64, 64), **options)
    at = data.index(marker) + 5
    return data[:at] + struct.pack(">HH", SIDE, SIDE) + data[at + 4 :]


def _png():
    """Whole and sound: 60,000 black rows of one bit a pixel."""

    def chunk(kind, body):
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", SIDE, SIDE, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib_zeros(430 << 20))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


def tiff(tags, data=bytes(64)):
    """Grey, with `data` at byte 8."""
    tags = {258: 8, 259: 1, 262: 1, 277: 1} | tags
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


def _patched(format, at, fields):
    data = encode(picture(8, 8), format)
    return data[:at] + fields + data[at + len(fields) :]


def huge_images():
    """By file name, images that declare `SIDE` x `SIDE` pixels."""
    return {
        "baseline.jpg": _jpeg(b"\xff\xc0"),
        "progressive.jpg": _jpeg(b"\xff\xc2", progressive=True),
        "a.png": _png(),
        "a.tif": tiff({256: SIDE, 257: SIDE, 273: 8, 278: SIDE, 279: 64}),
        "deflated.tif": tiff({256: SIDE, 257: SIDE, 259: 8, 273: 8, 278: SIDE, 279: 64}),
        "a.bmp": _patched("BMP", 18, struct.pack("<II", SIDE, SIDE)),
        "a.gif": _patched("GIF", 6, struct.pack("<HH", SIDE, SIDE)),
    }
