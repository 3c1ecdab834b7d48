"""What a file seems to be, for the error when it is not what a reader wanted."""

import codecs
import contextlib
import re
import zlib

from feedline._errors import Remedy
from feedline.storage._file import File

HEAD = 1024  # the bytes that `seems_to_be` wants

_AN_IMAGE = Remedy("Read it with read_images: name its folder, or a list.", "Name its folder.")
_A_VOLUME = Remedy("Read it with read_volumes.", "Its name must end in .nii, .nii.gz or .hdr.")
_NEEDS_PLUGIN = (
    'For read_images to take it, install the extra feedline[heic]: pip install ".[heic]".'
)
_ARRAYS = "Load it with NumPy and pass it to from_arrays."
_AN_ARRAY = "Read it with read_volumes, or load it with NumPy and pass it to from_arrays."
_DECOMPRESS = "Decompress it first."
_GZIP = b"\x1f\x8b\x08"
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
    (0, (b"II+\0", b"MM\0+"), "a TIFF image", _AN_IMAGE),
    (0, (b"GIF87a", b"GIF89a"), "a GIF image", _AN_IMAGE),
    (8, b"WEBPVP8", "a WebP image", _AN_IMAGE),
    (4, (b"ftypheic", b"ftypheix", b"ftypmif1"), "a HEIC image", _NEEDS_PLUGIN),
    (4, (b"ftypisom", b"ftypmp4", b"ftypqt  "), "a video", "Save its frames as images first."),
    (128, b"DICM", "a DICOM file", ""),
    (344, b"n+1\0", "a NIfTI volume", _A_VOLUME),
    (4, b"n+2\0\r\n\x1a\n", "a NIfTI volume", _A_VOLUME),
    (344, b"ni1\0", "the header of a NIfTI volume", _A_VOLUME),
    (0, b"NRRD000", "an NRRD volume", ""),
    (0, b"# Dimensions", "the header of an array of BART's", "Read its .cfl with read_kspace."),
    (0, b"\x93NUMPY", "a NumPy array", _AN_ARRAY),
    (0, b"PAR1", "a Parquet file", "Read it with read_parquet."),
    (0, b"ARROW1", "an Arrow file", ""),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file", ""),
    (0, b"SQLite format 3", "an SQLite database", ""),
    (0, b"%PDF-", "a PDF document", ""),
    (0, b"PK\x03\x04", "a zip archive", "Read its images with read_images, or unpack it."),
    (257, b"ustar", "a tar archive", "Read it with read_tar, or unpack it."),
    (0, _GZIP, "gzip data", _DECOMPRESS),
    (4, b"1AY&SY", "bzip2 data", _DECOMPRESS),
    (0, b"\xfd7zXZ\0", "xz data", _DECOMPRESS),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard data", _DECOMPRESS),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", "Unpack it first."),
    (0, b"Rar!\x1a\x07", "a RAR archive", "Unpack it first."),
)
#: The readers of these take gzip too.
_READ_COMPRESSED = ("a tar archive", "a NIfTI volume")
_NPZ = re.compile(rb"PK\x03\x04.{26}[ -~]+\.npy", re.DOTALL)
# It has no signature. Its first message is a name padded with zeros, or a length and a text.
_MRD_STREAM = re.compile(rb"\x01\0[ -~]+\0{512,}\Z|[\x02\x03\x05]\0...\0[\t\r\n -~]{4}", re.DOTALL)


def what_it_is(file: File) -> tuple[str, str] | None:
    return seems_to_be(file.peek(0, HEAD))


def seems_to_be(head: bytes, *, inflated: bool = False) -> tuple[str, str] | None:
    """A name for the format of a file that begins so, and advice; None if it is not known.

    With `inflated`, these are the first bytes of what a compressed file holds.
    """
    if not (guess := _by_signature(head)):
        return None
    if inflated:
        return (
            guess
            if guess[0] in _READ_COMPRESSED
            else (guess[0], f"{_DECOMPRESS} {guess[1]}".strip())
        )
    if head.startswith(_GZIP):
        with contextlib.suppress(zlib.error):
            if inner := seems_to_be(zlib.decompressobj(31).decompress(head, HEAD), inflated=True):
                return f"gzip data that holds {inner[0]}", inner[1]
    return guess


def _by_signature(head: bytes) -> tuple[str, str] | None:
    if _NPZ.match(head):
        return "NumPy's archive of arrays", _ARRAYS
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
