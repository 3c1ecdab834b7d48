"""What a file seems to be, for the error when it is not what a reader wanted."""

import codecs
import re

from feedline._errors import Remedy

HEAD = 1024  # the bytes that `seems_to_be` wants

_AN_IMAGE = Remedy("Read its folder with read_images.", "Name its folder.")
_SIGNATURES = (
    (0, b"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the data."),
    (0, b"/annex/objects/", "a git-annex pointer", "Run `git annex get` to fetch the data."),
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 file", "Read it with read_hdf5."),
    (512, b"\x89HDF\r\n\x1a\n", "an HDF5 file", "Read it with read_hdf5."),
    (0, b"\x0e\x03\x13\x01", "an HDF4 file", "Convert it with `h4toh5`."),
    (0, (b"CDF\1", b"CDF\2", b"CDF\5"), "classic NetCDF", "Convert it with `nccopy -k nc4`."),
    (0, b"MATLAB 5.0", "an older MATLAB file", "Save it with -v7.3, or use scipy.io.loadmat."),
    (0, b"\xff\xd8\xff", "a JPEG image", _AN_IMAGE),
    (0, b"\x89PNG\r\n\x1a\n", "a PNG image", _AN_IMAGE),
    (0, b"II*\0", "a TIFF image", _AN_IMAGE),
    (0, b"MM\0*", "a TIFF image", _AN_IMAGE),
    (128, b"DICM", "a DICOM file", ""),
    (0, b"\x93NUMPY", "a NumPy array", "Load it with NumPy and pass it to from_arrays."),
    (0, b"PAR1", "a Parquet file", ""),
    (0, b"ARROW1", "an Arrow file", ""),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file", ""),
    (0, b"SQLite format 3", "an SQLite database", ""),
    (0, b"%PDF-", "a PDF document", ""),
    (0, b"PK\x03\x04", "a zip archive", "Unpack it first."),
    (257, b"ustar", "a tar archive", "Unpack it first."),
    (0, b"\x1f\x8b\x08", "gzip data", "Decompress it first."),
    (4, b"1AY&SY", "bzip2 data", "Decompress it first."),
    (0, b"\xfd7zXZ\0", "xz data", "Decompress it first."),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard data", "Decompress it first."),
)
# It has no signature. Its first message is a name padded with zeros, or a length and a text.
_MRD_STREAM = re.compile(rb"\x01\0[ -~]+\0{512,}\Z|[\x02\x03\x05]\0...\0[\t\r\n -~]{4}", re.DOTALL)


def seems_to_be(head: bytes) -> tuple[str, str] | None:
    """A name for the format of a file that begins so, and advice; None if it is not known."""
    for offset, signature, name, advice in _SIGNATURES:
        if head.startswith(signature, offset):
            return name, advice
    if _MRD_STREAM.match(head):
        advice = "Convert it with ISMRMRD's tool: `ismrmrd_stream_to_hdf5 -i FILE -o scan.h5`."
        return "in ISMRMRD's stream format", advice
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(head).strip()
    except UnicodeDecodeError:
        return None
    if len(head) < 4 or not all(c.isprintable() or c in "\t\r\n" for c in text):
        return None
    if text.lower().startswith(("<!doctype html", "<html")):
        return "a web page", "A download may have failed: fetch the file again."
    if text.startswith(("{", "[")):
        return "JSON text", ""
    return "CSV text" if "," in text.partition("\n")[0] else "text", ""
