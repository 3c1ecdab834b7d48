"""`Blur`: a Gaussian blur."""

from __future__ import annotations

from dataclasses import dataclass

from feedline.augment._amounts import Amount, as_amount
from feedline.augment._color import PixelOperation
from feedline.augment._steps import Kind


@dataclass(frozen=True, repr=False)
class Blur(PixelOperation):
    """Blur each channel with a Gaussian.

    The image is mirrored at its edges, without repeating the edge pixel. Floats may have any range.

    Args:
        sigma: The standard deviation in pixels, or a pair to draw it from. 0 changes nothing.
        p: The probability that an image gets this operation.

    Example:
        >>> image = np.array([[0, 0, 0, 200, 0, 0, 0]], np.uint8)
        >>> fl.image.Process(augment=[fl.augment.Blur(1)])(image).tolist()
        [[2, 11, 48, 80, 48, 11, 2]]
    """

    sigma: Amount

    _kind = Kind.BLUR

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(sigma=as_amount("Blur's sigma", self.sigma, 0))

    @property
    def _amount(self) -> Amount:
        return self.sigma

    @property
    def _needs_white(self) -> bool:
        return False
