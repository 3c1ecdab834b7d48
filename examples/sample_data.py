"""Make small files for the HDF5 and COCO examples, in the folder sample-data."""

import json
from pathlib import Path

import h5py
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FOLDER = Path("sample-data")
SHAPES = {3: "triangle", 4: "square", 6: "hexagon"}  # by their corners, which are also their ids


def float_images(rng):
    """100 rippled images of 180 x 180, one dataset each."""
    y, x = np.mgrid[:180, :180]
    with h5py.File(FOLDER / "images.h5", "w") as file:
        for number in range(100):
            distance = np.hypot(x - rng.uniform(30, 150), y - rng.uniform(30, 150))
            ripples = np.cos(distance / rng.uniform(2, 8)) * np.exp(-distance / 60)
            file[str(number)] = ripples.astype(np.float32)


def digits(rng):
    """Printed digits, laid out like MNIST with channels first."""
    labels = rng.integers(0, 10, (1000, 1), np.uint8)
    images, font = np.zeros((1000, 1, 28, 28), np.uint8), ImageFont.load_default(22)
    for row, (label,) in enumerate(labels):
        picture = Image.new("L", (28, 28))
        ImageDraw.Draw(picture).text((rng.integers(4, 12), 0), str(label), 255, font)
        images[row, 0] = picture
    with h5py.File(FOLDER / "mnist.h5", "w") as file:
        file["features"], file["targets"] = images, labels


def coco(rng):
    """Bright shapes on dark ground, each with its box and its outline."""
    (FOLDER / "coco/images").mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for number in range(12):
        picture = Image.new("RGB", (480, 360), (30, 30, 50))
        for left in 80, 240, 400:
            corners = int(rng.choice(list(SHAPES)))
            angles = 2j * np.pi * (rng.uniform() + np.arange(corners) / corners)
            points = left + 1j * rng.uniform(90, 270) + rng.uniform(40, 75) * np.exp(angles)
            outline = np.column_stack([points.real, points.imag]).round()
            ImageDraw.Draw(picture).polygon(outline.ravel().tolist(), (230, 230, 210))
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": number,
                    "category_id": corners,
                    "bbox": [*outline.min(axis=0), *np.ptp(outline, axis=0)],
                    "segmentation": [outline.ravel().tolist()],
                }
            )
        picture.save(FOLDER / f"coco/images/{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 480, "height": 360})
    categories = [{"id": corners, "name": name} for corners, name in SHAPES.items()]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (FOLDER / "coco/instances.json").write_text(json.dumps(content))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for make in float_images, digits, coco:
        make(np.random.default_rng(0))
    print(f"Made images.h5, mnist.h5 and coco/instances.json in {FOLDER}")
