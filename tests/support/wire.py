"""TFRecord files made byte by byte, with none of feedline's code."""

import gzip
import struct
import zlib

COMPRESS = {"plain": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _TABLE[(crc ^ byte) & 255]
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def header(length):
    return struct.pack("<QI", length, masked_crc(struct.pack("<Q", length)))


def framed(payloads):
    return b"".join(header(len(p)) + p + struct.pack("<I", masked_crc(p)) for p in payloads)


def shard(path, payloads, compression="plain"):
    path.write_bytes(COMPRESS[compression](framed(payloads)))
    return path


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def strings(*values):
    return field(1, b"".join(field(1, value) for value in values))


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def ints(*values):
    return field(3, field(1, b"".join(map(varint, values))) if values else b"")


def example(features=(), lists=None, **more):
    """Values are encoded Features; those of `lists` are lists of them."""

    def entries(pairs):
        return b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in pairs)

    payload = field(1, entries(dict(features, **more).items()))
    if lists is not None:
        steps = {key: b"".join(field(1, step) for step in value) for key, value in lists.items()}
        payload += field(2, entries(steps.items()))
    return payload


def flip(path, offset, bits=1):
    data = bytearray(path.read_bytes())
    data[offset] ^= bits
    path.write_bytes(data)


def payloads_of(dataset):
    return [record for batch in dataset.batch(64) for record in batch["record"]]
