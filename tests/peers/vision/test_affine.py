"""`Affine` against torchvision's, on Pillow's images."""

import numpy as np
import pytest
from PIL import Image

from feedline import augment as aug
from feedline.image import Boxes, Process
from support.images import picture

torchvision = pytest.importorskip("torchvision")
functional = pytest.importorskip("torchvision.transforms.v2.functional")

CASES = [(0, (0, 0), 1, (15, 0)), (0, (0, 0), 1, (0, -15)), (25, (12, -8), 1.3, (10, 20))]


def ours(degrees, shift, scale, shear, **options):
    translate = {"x": shift[0] / 120, "y": shift[1] / 80}
    return aug.Affine(-degrees, translate, scale, {"x": shear[0], "y": shear[1]}, **options)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic"])
def test_pixels(case, name):
    image, mode = picture(80, 120), torchvision.transforms.InterpolationMode(name)
    expected = functional.affine(Image.fromarray(image), *case, interpolation=mode, fill=[9, 8, 7])
    step = Process(augment=[ours(*case, interpolation=name, fill=(9, 8, 7))])
    errors = abs(step({"image": image})["image"] - np.asarray(expected, int))
    assert (errors <= (name != "nearest")).mean() > 0.999


@pytest.mark.parametrize("case", CASES)
def test_boxes(case):
    boxes = np.array([[40, 30, 70, 50], [55, 20, 60, 45]], np.float32)
    given = torchvision.tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(80, 120))
    step = Process(augment=[ours(*case)], boxes=Boxes("boxes", normalized=False))
    made = step({"image": picture(80, 120), "boxes": boxes})["boxes"]
    np.testing.assert_allclose(made, functional.affine(given, *case).numpy(), atol=1e-3)
