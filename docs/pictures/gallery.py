"""Write docs/reference/gallery.md and its pictures.

python docs/pictures/gallery.py [FOLDER]     # by default into docs

Each picture is made by running the code that the page shows beside it.
"""

import functools
import io
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from painting import EYES, HOUSE, paint
from PIL import Image, ImageDraw, ImageFont, ImageOps

import feedline as fl

NAMES = {name: getattr(part, name) for part in (fl.image, fl.augment) for name in part.__all__}
WIDTH, HEIGHT = 160, 120  # of the painting, as the operations get it
GAP, CAPTION, DRAWS = 4, 16, 4
DETAIL = (22, 70, 48, 90)  # a window of the house
INTRODUCTION = """# Gallery

This page shows what each [augmentation](../guides/augment.md), and each way to
[resize, crop and pad](../guides/images.md), does to this picture of 120 x 160 pixels:

![The original](../pictures/gallery/original.webp)

The names come from `feedline.augment` and `feedline.image`. To use an operation, put it in a list,
as in `Decode(augment=[Hue(0.1)])`. One number is exactly that amount, and a pair is a range to draw
from. Where a row's code has an `x`, its value stands under each picture. The other rows show
separate random draws.

<!-- `python docs/pictures/gallery.py` writes this page. -->
"""


class Row(NamedTuple):
    name: str
    code: str
    values: tuple = ()  # of x in the code
    draws: int = DRAWS  # if there are no values
    note: str = ""
    box: tuple = (0, 0, WIDTH, HEIGHT)  # the part of the painting that it gets


def operation(code, *values, draws=DRAWS):
    return Row(code.partition("(")[0], code, values, draws)


SECTIONS = {
    "Colour": [
        operation("Brightness(x)", 0.3, 0.6, 1.4, 2),
        operation("Contrast(x)", 0.2, 0.6, 1.5, 3),
        operation("Saturation(x)", 0.2, 0.6, 1.5, 3),
        operation("Hue(x)", -0.25, -0.1, 0.1, 0.5),
        operation("Posterize(x)", 4, 3, 2, 1),
        operation("Solarize(x)", 224, 192, 128, 64),
        operation("Grayscale()", draws=1),
        operation("Invert()", draws=1),
        operation("Equalize()", draws=1),
        Row(
            "AutoContrast",
            "[Contrast(0.3), AutoContrast(p=x)]",
            (0, 1),
            note="The original already runs from black to white.",
        ),
    ],
    "Sharpness": [operation("Sharpness(x)", 0, 2, 4, 8), operation("Blur(x)", 0.5, 1, 2, 4)],
    "Geometry": [
        operation("Rotate(x)", -30, 10, 45, 180),
        Row("Affine-translate", "Affine(translate=x)", (-0.2, 0.1, {"x": 0.3}, {"y": 0.3})),
        Row("Affine-scale", "Affine(scale=x)", (0.6, 1.5, {"x": 0.6}, {"y": 0.6})),
        Row("Affine-shear", "Affine(shear=x, fill=(124, 116, 104))", (-20, 20, {"y": 20})),
        operation("VerticalFlip()", draws=1),
        operation("Rotate90(x)", 1, 2, 3),
    ],
    "Policies": [
        operation("ColorJitter(0.4, 0.4, 0.4, 0.1)"),
        operation("RandAugment(ops=2, magnitude=9)"),
        operation('RandAugment.timm("rand-m9-mstd0.5-inc1")'),
        operation("TrivialAugment()"),
        operation("OneOf([Blur(2), Grayscale(), Solarize(128)])"),
        Row(
            "RandomErasing",
            'Decode(augment=[RandomErasing(fill=x)], normalize="torch")',
            (0, -2, "noise", "random_color"),
        ),
    ],
    "Batches and views": [
        Row("Mixup", "Mixup(2, mixup=2.0)", note="Class 1 is the picture upside down, in grey."),
        Row("Mixup-cutmix", "Mixup(2, cutmix=1.0)"),
        Row(
            "Views",
            'Views({"global": Decode(crop=RandomResizedCrop(112, area=(0.4, 1))), '
            '"local": [Decode(crop=RandomResizedCrop(56, area=(0.05, 0.4)))] * 8})',
            draws=1,
        ),
    ],
    "Resizing, cropping and padding": [
        Row(
            "interpolation",
            "Decode(resize=(120, 160), interpolation=x)",
            ("nearest", "bilinear", "bicubic", "lanczos"),
            note="This enlarges a detail of 20 x 26 pixels.",
            box=DETAIL,
        ),
        Row("RandomResizedCrop", "Decode(crop=RandomResizedCrop(120), mirror=True)"),
        Row("RandomScale", "Decode(resize=RandomScale(0.5, 2), crop=RandomCrop(120), pad=120)"),
        Row("RandomCrop", "Decode(crop=RandomCrop((120, 160), padding=24))"),
        Row("pad", "Decode(resize=Fit(120), pad=120, fill=x)", (0, 114, (255, 0, 128))),
        Row("CenterPad", "Decode(resize=Fit(120), pad=CenterPad(120), fill=114)", draws=1),
    ],
    "Masks, boxes and points": [
        Row(
            "targets",
            'Decode(mirror=True, augment=[Rotate((-30, 30))], masks="mask", mask_fill=255, '
            'boxes="boxes", points=Points("points", mirror_pairs=[(0, 1)]))',
            note="`fl.preview` drew these. The new corners of the mask have the label 255.",
        )
    ],
}


@functools.cache
def example(box):
    """The painting as a PNG, with the house's mask, box and windows."""
    picture, mask = paint()
    file = io.BytesIO()
    picture.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS).crop(box).save(file, "PNG")
    return {
        "image/encoded": file.getvalue(),
        "mask": np.asarray(mask.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)),
        "boxes": np.array([HOUSE]) / (picture.size * 2),
        "points": np.array(EYES) * WIDTH / picture.width,
    }


def tiles(code, value, index, given):
    """Run a row's code once. Return its pictures, each with a caption."""
    step = eval(code, {**NAMES, "x": value})
    encoded = {"image/encoded": given["image/encoded"]}
    if isinstance(step, fl.augment.Mixup):
        other = fl.image.Decode(augment=[fl.augment.Rotate90(2), fl.augment.Grayscale()])
        images = np.stack([each(encoded)["image"] for each in (fl.image.Decode(), other)])
        mixed = step({"image": images, "label": np.arange(2)}, index=index)
        return [(mixed["image"][0], "label [{:.2f}, {:.2f}]".format(*mixed["label"][0]))]
    if isinstance(step, fl.image.Views):
        made = step(encoded, index=index)
        return [(made["global"], "global"), *((view, "local") for view in made["local"])]
    if not isinstance(step, fl.image.Decode):
        step = fl.image.Decode(augment=step if isinstance(step, list) else [step])
    if step.masks:
        sheet = fl.preview(fl.from_sequence([step(given, index=index)])).image
        cell = sheet.crop(ImageOps.invert(sheet.crop((0, 0, sheet.width, 230))).getbbox())
        return [(np.asarray(cell.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS)), "")]
    image = step(encoded, index=index)["image"]
    if step.normalize:
        image = (255 * (image * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406))).clip(0, 255).round()
    return [(image.astype(np.uint8), "" if value is None else repr(value).replace("'", '"'))]


def pictures_of(row):
    values, given = row.values or (None,) * row.draws, example(row.box)
    return [tile for n, value in enumerate(values) for tile in tiles(row.code, value, n, given)]


def strip(shown):
    """The pictures side by side, with their captions below."""
    height = max(len(image) for image, _ in shown)
    width = sum(image.shape[1] + GAP for image, _ in shown) - GAP
    sheet = Image.new("RGB", (width, height + CAPTION * any(text for _, text in shown)), "white")
    left = 0
    for image, text in shown:
        sheet.paste(Image.fromarray(image), (left, height - len(image)))
        ImageDraw.Draw(sheet).text((left + 1, height), text, "black", ImageFont.load_default(12))
        left += image.shape[1] + GAP
    return sheet


def main(docs):
    folder, lines = docs / "pictures/gallery", [INTRODUCTION]
    folder.mkdir(parents=True, exist_ok=True)
    strip(pictures_of(operation("Decode()", draws=1))).save(folder / "original.webp", quality=85)
    for title, rows in SECTIONS.items():
        lines += [f"## {title}", "", "| Code | Result |", "|---|---|"]
        for row in rows:
            strip(pictures_of(row)).save(folder / f"{row.name}.webp", quality=85)
            code = f"`{row.code}`<br>{row.note}".removesuffix("<br>")
            lines.append(f"| {code} | ![{row.name}](../pictures/gallery/{row.name}.webp) |")
        lines.append("")
    (docs / "reference").mkdir(exist_ok=True)
    (docs / "reference/gallery.md").write_text("\n".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1])
