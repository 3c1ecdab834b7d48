"""Operations for the `augment` argument of `Decode` and `Process`, and `Mixup` for batches."""

from feedline.augment._geometry import Affine, Rotate, Rotate90, VerticalFlip

__all__ = [
    "Affine",
    "Rotate",
    "Rotate90",
    "VerticalFlip",
]
