"""ISMRMRD's XML header, which fastMRI's files hold too."""

import math
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from feedline._errors import CorruptRecordError, Location, printable


class EncodingSpace(NamedTuple):
    """Sizes are of x, y and, unless the matrix has one partition, z."""

    matrix: tuple[int, ...]
    #: In millimetres; 0 where the header gives none.
    field_of_view: tuple[float, ...]
    #: The size of the finished image; empty if the header gives none.
    recon: tuple[int, ...]
    #: The values of the two phase-encoding counters at k = 0.
    centre: tuple[int, ...]
    #: The largest value of the first of them; 0 unless the header gives it and its centre.
    last_line: int
    cartesian: bool
    separate_calibration: bool


def parse_header(stored: Any, path: str) -> list[EncodingSpace]:
    """`stored` is the value of an HDF5 dataset: a string, or an array that holds one."""
    values = np.ravel(stored)
    xml = values[0] if values.size and values.dtype.kind in "OSU" else b""
    text = xml.encode() if isinstance(xml, str) else bytes(xml)
    try:
        root = ElementTree.fromstring(text.strip(b"\0 \t\r\n"))
        encodings = [_encoding(element) for element in root.iterfind("{*}encoding")]
        if not encodings:
            raise ValueError("it has no encoding")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        cause = f"its XML header is faulty: {printable(str(error))}."
        raise CorruptRecordError(cause, "", Location(path)) from error
    return encodings


def _encoding(element: ElementTree.Element) -> EncodingSpace:
    x, y, z = (int(_text(element, f"encodedSpace/matrixSize/{a}") or a == "z") for a in "xyz")
    if min(x, y) < 1:
        raise ValueError("encodedSpace has no matrixSize")
    axes = "xyz" if z > 1 else "xy"
    centres = [_text(element, f"encodingLimits/kspace_encoding_step_{n}/center") for n in (1, 2)]
    last_line = _number(element, "encodingLimits/kspace_encoding_step_1/maximum")
    recon = tuple(int(_number(element, f"reconSpace/matrixSize/{axis}")) for axis in axes)
    return EncodingSpace(
        (x, y, z)[: len(axes)],
        tuple(_number(element, f"encodedSpace/fieldOfView_mm/{axis}") for axis in axes),
        recon if all(recon) else (),
        (int(centres[0] or y // 2), int(centres[1] or z // 2)),
        int(last_line) if centres[0] else 0,
        _text(element, "trajectory") == "cartesian",
        _text(element, "parallelImaging/calibrationMode") in ("separate", "external"),
    )


def _text(element: ElementTree.Element, path: str) -> str:
    """Names may be in any namespace. A search by wildcards would take several times as long."""
    for name in path.split("/"):
        found = next((child for child in element if child.tag.rpartition("}")[2] == name), None)
        if found is None:
            return ""
        element = found
    return (element.text or "").strip().lower()


def _number(element: ElementTree.Element, path: str) -> float:
    """A size that reading can do without. It is 0 if it is absent or makes no sense."""
    try:
        value = float(_text(element, path))
    except ValueError:
        return 0
    return value if math.isfinite(value) and 0 < value < 2**31 else 0
