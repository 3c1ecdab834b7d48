"""Pictures side by side, each with a caption."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from feedline._errors import printable
from feedline.storage._publish import destination

_MARGIN = 6
_CAPTION_HEIGHT = 18
_WIDER_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "DejaVuSans.ttf")


def sheet_path(path: str | os.PathLike[str]) -> Path:
    """Check where a sheet is to be saved, and give the absolute path."""
    target, text = destination(path, "the contact sheet"), os.fspath(path)
    if target.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ValueError(f"the contact sheet's name must end in .png or .jpg: {text}")
    if not target.parent.is_dir():
        folder = os.path.dirname(text)
        raise ValueError(f"the folder for the contact sheet, {folder}, does not exist")
    return target


def contact_sheet(
    pictures: Sequence[Image.Image], captions: Sequence[str], cell: int = 224, columns: int = 0
) -> Image.Image:
    """A grid of pictures, each fitted into `cell` pixels square. By default it is a little wide."""
    columns = columns or min(len(pictures), math.ceil(math.sqrt(1.5 * len(pictures))))
    width, height = cell + _MARGIN, cell + _CAPTION_HEIGHT + _MARGIN
    size = columns * width + _MARGIN, math.ceil(len(pictures) / columns) * height + _MARGIN
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), font_for("".join(captions), 13)
    for place, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        row, column = divmod(place, columns)
        left, top = _MARGIN + column * width, _MARGIN + row * height
        fitted = fit(picture.convert("RGB"), cell)
        sheet.paste(fitted, (left + (cell - fitted.width) // 2, top + (cell - fitted.height) // 2))
        text = printable(caption[:100])
        while draw.textlength(text, font) > cell:
            text = text[:-4] + "..."
        draw.text((left, top + cell + 2), text, fill="black", font=font)
    return sheet


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has little beyond ASCII, so other text gets one of the system's."""
    for name in () if text.isascii() else _WIDER_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def fit(picture: Image.Image, cell: int) -> Image.Image:
    if max(picture.size) * 2 <= cell:  # small pictures keep their pixels visible
        return ImageOps.scale(picture, cell // max(picture.size), Image.Resampling.NEAREST)
    scale = cell / max(picture.size)
    width, height = (max(1, round(side * scale)) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BILINEAR)
