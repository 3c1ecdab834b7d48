import numpy as np
import pytest

import feedline as fl
from feedline.image import Boxes, Decode, Fit, Process, RandomCrop, RandomResizedCrop
from support.images import apply, attempt, encode

HEIGHT, WIDTH = 80, 120
# One object in each channel: left, top, right, bottom.
PIXELS = np.array([[4, 6, 30, 28], [50, 30, 80, 60], [96, 56, 120, 80]])
FRACTIONS = (PIXELS / [WIDTH, HEIGHT, WIDTH, HEIGHT]).astype(np.float32)
MASKS = np.zeros((3, HEIGHT, WIDTH), np.uint8)
for number, (left, top, right, bottom) in enumerate(PIXELS):
    MASKS[number, top:bottom, left:right] = 1
IMAGE = np.ascontiguousarray(MASKS.transpose(1, 2, 0)) * 255
LABELS = MASKS[0] + 7 * MASKS[1] + 15 * MASKS[2]
EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]

GEOMETRIES = [
    {"crop": RandomCrop(48)},
    {"crop": RandomResizedCrop((64, 56))},
    {"resize": 100, "crop": RandomCrop((120, 60)), "pad": (128, 64)},
    {"resize": Fit(90), "pad": 96},
    {"resize": 50},
]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_boxes_and_masks_stay_on_their_objects(geometry):
    example = {
        "image/encoded": encode(IMAGE, quality=100, subsampling=0),
        "objects": np.array([encode(mask, "PNG") for mask in MASKS], object),
        "semantic": encode(LABELS, "PNG"),
        "number": np.arange(3),
        "name": [b"red", b"green", b"blue"],
        **dict(zip(EDGES, FRACTIONS.T, strict=True)),
    }
    transform = Decode(
        mirror=True,
        masks=("objects", "semantic"),
        boxes="image/object/bbox",
        per_box=("number", "name"),
        **geometry,
    )
    made = apply(transform, {key: [value] * 24 for key, value in example.items()})
    assert type(made["semantic"]) is type(made["image"])
    for row, image in enumerate(made["image"]):
        numbers, masks, (height, width) = made["number"][row], made["objects"][row], image.shape[:2]
        assert made["name"][row] == [example["name"][number] for number in numbers]
        assert masks.shape == (len(numbers), height, width)
        np.testing.assert_array_equal(
            made["semantic"][row], np.tensordot(np.array([1, 7, 15])[numbers], masks, 1)
        )
        boxes = np.column_stack([made[edge][row] for edge in EDGES]) * ([width, height] * 2)
        assert (boxes[:, 2:] > boxes[:, :2]).all()
        for number, mask, box in zip(numbers, masks, boxes, strict=True):
            assert (image[..., number][mask == 1] > 50).all()
            assert (image[..., number][mask == 0] < 205).all()
            if mask.any():
                ys, xs = np.nonzero(mask)
                outline = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
                np.testing.assert_allclose(box, outline, atol=0.51)
        assert (np.delete(image, numbers, axis=2) < 205).all()
    if "crop" in geometry:
        assert len({tuple(numbers) for numbers in made["number"]}) > 1


@pytest.mark.parametrize(
    ("format", "given", "expected"),
    [
        ("xyxy", [[4, 6, 30, 28], [50, 30, 100, 50]], [[10, 10, 40, 30]]),
        ("yxyx", [[6, 4, 28, 30], [30, 50, 50, 100]], [[10, 10, 30, 40]]),
        ("xywh", [[4, 6, 26, 22], [50, 30, 50, 20]], [[10, 10, 30, 20]]),
        ("cxcywh", [[17, 17, 26, 22], [75, 40, 50, 20]], [[25, 20, 30, 20]]),
    ],
)
def test_boxes_come_out_in_the_form_that_they_came_in(format, given, expected):
    transform = Process(crop=40, boxes=Boxes("b", format=format, normalized=False))
    columns = {"image": [IMAGE] * 3, "b": [np.array(given), np.ravel(given), np.empty((0, 4))]}
    table, flat, none = apply(transform, columns)["b"]
    np.testing.assert_array_equal(table, np.array(expected, np.float32), strict=True)
    np.testing.assert_array_equal(flat, expected[0])
    assert none.shape == (0, 4)


def test_a_box_that_only_touches_the_crop_is_dropped():
    touching = np.float32([[0, 0, 40 / WIDTH, 1], [80 / WIDTH, 0, 1, 1]])
    assert len(apply(Process(crop=40, boxes="b"), {"image": [IMAGE], "b": [touching]})["b"][0]) == 0


def test_edges_are_known_by_their_names():
    assert Boxes(("b/xmin", "b/xmax", "b/ymin", "b/ymax")) == Boxes(
        ("b/xmin", "b/ymin", "b/xmax", "b/ymax")
    )


def test_an_image_without_objects():
    transform = Decode(crop=8, masks="m", boxes="image/object/bbox", per_box="n")
    example = {"image/encoded": encode(IMAGE), "m": np.array([], object), "n": np.array([], int)}
    example |= dict.fromkeys(EDGES, np.array([], np.float32))
    made = apply(transform, {key: [value] for key, value in example.items()})
    assert made["m"][0].shape == (0, 8, 8)
    assert made["n"][0].dtype == int and made[EDGES[0]].padded().shape == (1, 0)


def test_masks_that_are_arrays_with_their_own_dtype_and_fill():
    transform = Process(pad=(82, 120), masks=("one", "many"), mask_dtype="int64", mask_fill=-100)
    made = apply(transform, {"image": IMAGE[None], "one": LABELS[None], "many": MASKS[None] > 0})
    padding = {"pad_width": [(0, 0), (0, 2), (0, 0)], "constant_values": -100}
    np.testing.assert_array_equal(made["one"], np.pad(LABELS[None].astype(int), **padding))
    np.testing.assert_array_equal(made["many"], np.pad(MASKS.astype(int), **padding)[None])


def test_a_mask_may_have_a_channel_axis():
    made = apply(Process(crop=40, masks="m"), {"image": IMAGE[None], "m": LABELS[None, ..., None]})
    np.testing.assert_array_equal(made["m"], LABELS[None, 20:60, 40:80], strict=True)


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        ("b", PIXELS, fl.FeatureError, "normalized=False"),
        ("b", np.zeros(5), fl.FeatureError, "not boxes"),
        ("n", np.arange(2), fl.FeatureError, "'n' has 2 entries for 3 boxes"),
        ("m", MASKS[:2], fl.FeatureError, "'m' has 2 entries for 3 boxes"),
        ("m", MASKS[:, :9], fl.ImageError, "9 x 120, but its image is 80 x 120"),
        ("m", [encode(MASKS[0], "PNG")[:60]] * 3, fl.ImageError, "in 'm', .* cannot be decoded"),
        ("m", MASKS * 0.5, fl.ImageError, "do not fit uint8"),
        ("m", "text", fl.FeatureError, "does not hold masks"),
    ],
)
def test_bad_annotations_fail_their_example_alone(key, value, error, message):
    sound = {"image": IMAGE, "b": FRACTIONS, "n": np.arange(3), "m": MASKS}
    columns = {name: [value if name == key else good, good] for name, good in sound.items()}
    made, failures = attempt(Process(boxes="b", per_box="n", masks="m"), columns)
    assert list(failures) == [0]
    np.testing.assert_array_equal(made["m"][1], MASKS)
    np.testing.assert_allclose(made["b"][1], FRACTIONS)
    with pytest.raises(error, match=message):
        raise failures[0]
