"""Cutting the pictures out of what `fl.preview` gives."""

import numpy as np

SIDE = 224
MARGIN = 6
CAPTION = 18


def cells(preview):
    sheet = np.asarray(preview.image).astype(int)
    return [
        sheet[top : top + SIDE, left : left + SIDE]
        for top in range(MARGIN, len(sheet), SIDE + CAPTION + MARGIN)
        for left in range(MARGIN, sheet.shape[1], SIDE + MARGIN)
    ][: len(preview.captions)]


def enlarged(image):
    """A small, square image as it should look in its cell."""
    times = SIDE // len(image)
    return np.broadcast_to(np.atleast_3d(image).repeat(times, 0).repeat(times, 1), (SIDE, SIDE, 3))
