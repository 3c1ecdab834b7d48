"""The errors of images that cannot be decoded, whichever decoder met them."""

from feedline._errors import VERIFY_OR_SKIP, ImageError
from feedline._native import image as native

MAX_SAMPLES = 2**29


def jpeg_error(fault: native.Fault, detail: str = "") -> ImageError:
    causes = {
        native.Fault.CUT_SHORT: "the JPEG is truncated: its data ends before the image does",
        native.Fault.DAMAGED: f"the JPEG cannot be decoded: {detail}",
        native.Fault.TOO_MANY_SCANS: f"the JPEG has more than {native.MOST_SCANS} scans",
    }
    return ImageError(causes[fault], VERIFY_OR_SKIP)


def too_large(state: str, height: int, width: int, channels: int, limit: int) -> ImageError:
    return ImageError(
        f"the image {state} {height} x {width} x {channels}, past the limit of {limit:,} samples",
        "If that is as it should be, give fl.image.Decode or Process a larger max_samples.",
    )
