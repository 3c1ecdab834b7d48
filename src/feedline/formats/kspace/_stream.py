"""Recognising ISMRMRD's stream format, in which each message begins with a 16-bit number."""

from feedline._errors import Location, StorageError
from feedline.storage._file import File

_CONFIG_FILE, _CONFIG_TEXT, _HEADER, _TEXT = 1, 2, 3, 5
_CONFIG_FILE_BYTES = 1024
_MOST_BEFORE_HEADER = 4


def refuse_stream(file: File) -> None:
    """Raise if the file is such a stream, and say how to convert it."""
    start = 0
    for _ in range(_MOST_BEFORE_HEADER + 1):
        head = file.peek(start, start + 1024)
        kind = int.from_bytes(head[:2], "little")
        if kind == _HEADER and b"ismrmrdHeader" in head:
            raise StorageError(
                "this is in ISMRMRD's stream format, and only its HDF5 format can be read.",
                "Convert it with ISMRMRD's tool: `ismrmrd_stream_to_hdf5 -i FILE -o scan.h5`.",
                Location(file.name),
            )
        if kind == _CONFIG_FILE:
            start += 2 + _CONFIG_FILE_BYTES
        elif kind in (_CONFIG_TEXT, _TEXT):
            start += 6 + int.from_bytes(head[2:6], "little")
        else:
            return
