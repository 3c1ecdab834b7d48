"""Checks for the formats that store a whole grid."""

from feedline._errors import printable
from feedline.formats.kspace._trajectory import ScanOptions

_MOST_COILS = 128
_SMALLEST_IMAGE = 12


def require_shape(image: tuple[int, ...], options: ScanOptions, path: str) -> None:
    if options.shape not in (None, image):
        raise ValueError(
            f"{printable(path)} is a grid of {image}, so its shape cannot be {options.shape}. "
            "Crop the image instead"
        )


def has_too_many_coils(coils: int, image: tuple[int, ...]) -> bool:
    """Whether the coils' axis is more likely one of the image's. A volume may be thin."""
    side = sorted(image)[-2:][0]
    return coils >= max(2 * side, _SMALLEST_IMAGE) or coils > max(side, _MOST_COILS)


def wrong_order(sizes: str, order: str) -> str:
    return (
        f"its k-space of {sizes} is read as ({order}), but the axes seem to be in another order. "
        "If so, transpose the array and save it again."
    )
