"""A reader of written files that shares no code with the package."""

import struct
import zlib


def payloads(path):
    data = path.read_bytes()
    if path.suffix in (".gz", ".zlib"):
        data = zlib.decompress(data, 31 if path.suffix == ".gz" else 15)
    found, at = [], 0
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        found.append(data[at + 12 : at + 12 + size])
        at += size + 16
    assert at == len(data)
    return found


def visible(folder):
    """The payloads of each file that is not hidden, by name."""
    return {p.name: payloads(p) for p in sorted(folder.iterdir()) if not p.name.startswith(".")}
