"""The data of the augmentation examples: a shape in a landscape, with a mask of each picture."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CORNERS = {"triangle": 3, "square": 4, "hexagon": 6, "disc": 60}
WIDTH, HEIGHT = 400, 300


def draw(rng: np.random.Generator, corners: int) -> tuple[Image.Image, Image.Image]:
    """A picture and its mask, in which 0 is the sky, 1 the ground and 2 the shape."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    hills = rng.uniform(170, 230) + 25 * np.sin(x / rng.uniform(40, 90) + rng.uniform(0, 6))
    mask = Image.fromarray((y > hills).astype(np.uint8))
    circle = rng.uniform(120, 280), rng.uniform(110, 190), rng.uniform(55, 95)
    ImageDraw.Draw(mask).regular_polygon(circle, corners, rng.uniform(0, 360), fill=2)

    sky = np.array([50, 110, 220]) + y[..., None] * (0.6, 0.45, 0.1)
    ground = np.array([70, 140, 50]) + rng.normal(0, 18, (HEIGHT, WIDTH, 1))
    shape = rng.uniform((170, 30, 20), (255, 220, 140)) - (x + y)[..., None] // 12 % 2 * 35
    pixels = np.choose(np.asarray(mask)[..., None], (sky, ground, shape))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), mask


def make(folder: Path = Path("sample-data/scenes"), count: int = 16) -> tuple[Path, Path]:
    """Write the pictures into a subfolder for each class. Return their folder, and the masks'."""
    rng = np.random.default_rng(0)
    for number in range(count):
        name = list(CORNERS)[number % len(CORNERS)]
        picture, mask = draw(rng, CORNERS[name])
        for image, path in (picture, f"photos/{name}/{number}.jpg"), (mask, f"masks/{number}.png"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            image.save(folder / path)
    return folder / "photos", folder / "masks"
