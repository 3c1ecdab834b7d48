"""Warnings for boxes that are invalid as stored, and for a normalisation on the wrong scale."""

import dataclasses
import pickle
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.image import Boxes, Decode, Normalize, Process, RandomCrop
from support.images import deep_png, encode, picture
from support.warned import warnings_of

IMAGE = picture(100, 200)
JPEG = encode(IMAGE)
SOUND = [20, 10, 80, 60]
# Each as left, top, right and bottom, in pixels.
FAULTS = [
    ([np.nan, 10, 80, 60], "is not finite"),
    ([20, 10, np.inf, 60], "is not finite"),
    ([-np.inf, 10, np.inf, 60], "is not finite"),
    ([80, 10, 20, 60], "ends before it begins"),
    ([20, 60, 80, 10], "ends before it begins"),
    ([20, 10, 20, 60], "has no area"),
    ([200, 10, 260, 60], "lies outside the image"),
    ([20, -60, 80, -10], "lies outside the image"),
]


def stored(corners, format, normalized):
    x0, y0, x1, y1 = (np.array(corners, float) / ([200, 100] * 2 if normalized else 1)).T
    with np.errstate(invalid="ignore"):
        forms = {
            "xyxy": (x0, y0, x1, y1),
            "yxyx": (y0, x0, y1, x1),
            "xywh": (x0, y0, x1 - x0, y1 - y0),
            "cxcywh": ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0),
        }
    return np.column_stack(forms[format])


def with_boxes(*tables, image=JPEG):
    key = "image/encoded" if isinstance(image, bytes) else "image"
    return fl.from_arrays({key: [image] * len(tables), "b": list(map(np.array, tables))})


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize("format", ["xyxy", "yxyx", "xywh", "cxcywh"])
@pytest.mark.parametrize(("transform", "image"), [(Decode, JPEG), (Process, IMAGE)], ids=["D", "P"])
def test_each_invalid_box_draws_one_warning(transform, image, format, normalized):
    boxes = Boxes("b", format=format, normalized=normalized)
    for box, fault in FAULTS:
        data = with_boxes(*[stored([SOUND, box], format, normalized)] * 3, image=image)
        (text,) = warnings_of(lambda: list(data.map(transform(boxes=boxes))))  # noqa: B023
        assert fault in text and "'b'" in text


@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize("format", ["xyxy", "yxyx", "xywh", "cxcywh"])
def test_padding_overhang_and_boxes_that_a_crop_drops_draw_none(format, normalized):
    sound = stored(
        [SOUND, [-9, -9, 230, 120], [0, 0, 1, 1], [199.5, 0, 200, 9]], format, normalized
    )
    table = np.vstack([sound, np.zeros((2, 4)), -np.ones((1, 4))])
    boxes = Boxes("b", format=format, normalized=normalized)
    assert len(with_boxes(table).map(Decode(boxes=boxes))[0]["b"]) == 4
    assert len(with_boxes(table).map(Decode(crop=10, boxes=boxes))[0]["b"]) == 1


@pytest.mark.parametrize("normalized", [True, False])
def test_the_format_that_the_warning_proposes_keeps_every_box(normalized):
    table = stored([[2, 1, 80, 60], [150, 70, 190, 95]], "xywh", normalized)
    data = with_boxes(table)
    (text,) = warnings_of(lambda: data.map(Decode(boxes=Boxes("b", normalized=normalized)))[0])
    cure = eval(text.partition("boxes=")[2].rpartition(", or correct")[0], {"fl": fl, "keys": "b"})
    np.testing.assert_allclose(data.map(Decode(boxes=cure))[0]["b"], table, rtol=1e-6)


def test_no_format_is_proposed_for_columns_that_name_their_edges():
    edges = dict(zip(("xmin", "ymin", "xmax", "ymax"), [[0.6], [0.6], [0.2], [0.2]], strict=True))
    example = {"image": IMAGE, **edges}
    (text,) = warnings_of(lambda: Process(boxes=tuple(edges))(example))
    assert "which edge" in text and "format=" not in text


def test_fractions_read_as_pixels():
    decode = Decode(boxes=Boxes("b", normalized=False))
    with pytest.warns(fl.FeedlineWarning, match="leave out normalized=False"):
        with_boxes(stored([SOUND], "xyxy", True)).map(decode)[0]


def test_the_boxes_of_a_damaged_image_draw_no_warning():
    decode = Decode(boxes=Boxes("b", normalized=False))
    with pytest.raises(fl.ImageError):
        with_boxes([SOUND], image=b"junk").map(decode)[0]


def test_calls_on_single_examples_warn_once_but_fail_each_time_where_warnings_are_errors():
    process = Process(boxes="b")
    examples = [{"image": IMAGE, "b": np.array([[0.9, 0, n / 10, 1]])} for n in range(5)]
    for example in examples:
        with pytest.raises(fl.FeedlineWarning):
            process(example)
    assert len(warnings_of(lambda: list(map(process, examples)))) == 1
    assert pickle.loads(pickle.dumps(process)) == process


UNIT = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BYTES = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
DEEP = IMAGE.astype(np.uint16) * 257
FRACTIONS = IMAGE.astype(np.float32) / 255
WRONG_SCALES = {
    "JPEG": (JPEG, {}, Normalize(*UNIT)),
    "black JPEG": (encode(IMAGE * 0), {}, Normalize(0.5, 0.5)),
    "PNG to halves": (encode(IMAGE, "PNG"), {"dtype": "float16"}, Normalize(*UNIT)),
    "grey": (JPEG, {"channels": 1, "layout": "CHW"}, Normalize(0.1307, 0.3081)),
    "16-bit PNG": (deep_png(DEEP), {"bits": 16}, Normalize(*UNIT)),
    "16-bit PNG as 8": (deep_png(DEEP), {"bits": 16}, Normalize(*UNIT, scale=1 / 255)),
    "8 bits as 16": (JPEG, {}, Normalize(*UNIT, scale=1 / 65535)),
    "float TIFF": (encode(FRACTIONS[..., 0], "TIFF"), {}, "torch"),
    "uint8": (IMAGE, {}, Normalize(*UNIT)),
    "int64": (IMAGE.astype(int), {}, Normalize(*UNIT)),
    "levels in floats": (IMAGE.astype(np.float32), {}, Normalize(*UNIT)),
    "uint16": (DEEP, {}, Normalize(*UNIT)),
    "big-endian uint16 as 8": (DEEP.astype(">u2"), {}, Normalize(*BYTES)),
    "fractions": (FRACTIONS, {}, Normalize(*BYTES)),
    "fractions divided again": (FRACTIONS, {}, Normalize(*UNIT, scale=1 / 255)),
    "fractions by name": (FRACTIONS, {}, "torch"),
    "fractions to tf": (FRACTIONS, {}, "tf"),
}


def normalized(image, options, normalize):
    transform = Decode if isinstance(image, bytes) else Process
    key = "image/encoded" if isinstance(image, bytes) else "image"
    data = fl.from_arrays({key: [image] * 20}).map(transform(normalize=normalize, **options))
    images = [example["image"] for example in data]
    return images[0]


@pytest.mark.parametrize("case", WRONG_SCALES)
def test_a_normalisation_on_the_wrong_scale_draws_one_warning_whose_cure_works(case):
    image, options, normalize = WRONG_SCALES[case]
    (text,) = warnings_of(lambda: normalized(image, options, normalize))
    names = {"Normalize": Normalize, **(vars(normalize) if normalize != str(normalize) else {})}
    cure = eval(text[text.index("Normalize(") : text.rindex(")") + 1], names)
    cured = normalized(image, options, cure)
    assert 0.9 < abs(cured).max() < 3


def test_dividing_levels_for_a_mean_that_is_in_levels():
    with pytest.warns(fl.FeedlineWarning, match="Leave out scale"):
        normalized(JPEG, {}, Normalize(*BYTES, scale=1 / 255))


def test_the_warning_changes_no_value():
    preset = dataclasses.replace(fl.image.preset("torchvision"), normalize=Normalize(*UNIT))
    with pytest.warns(fl.FeedlineWarning, match="scale=1 / 255"):
        assert preset(encode(np.full_like(IMAGE, 255))).max() == pytest.approx(1136.36, abs=0.01)
    with warnings.catch_warnings(action="ignore"):
        made = Process(normalize=Normalize(*UNIT))(IMAGE)
    np.testing.assert_allclose(made, (IMAGE - np.array(UNIT[0])) / UNIT[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("image", "normalize"),
    [
        (JPEG, Normalize(*UNIT, scale=1 / 255)),
        (JPEG, Normalize(*BYTES)),
        (JPEG, Normalize(bgr=True)),
        (JPEG, Normalize(128)),
        (encode(FRACTIONS[..., 0], "TIFF"), Normalize(*UNIT)),
        (FRACTIONS, Normalize(*UNIT)),
        (FRACTIONS * 0, "torch"),
        (FRACTIONS * np.nan, "torch"),
        (IMAGE.astype(np.float32), "caffe"),
        (IMAGE // 128, Normalize(0.5, 0.5)),
        (IMAGE > 128, Normalize(0.5, 0.5)),
        (IMAGE.astype(np.uint16), Normalize(*UNIT, scale=1 / 255)),
        (DEEP, "torch"),
        (DEEP // 16, Normalize(2048, 600)),
        (DEEP // 64, Normalize(250, 200)),  # a scan, normalised by its own tissue
        (np.where(IMAGE == 255, 40, FRACTIONS), Normalize(0.3, 0.9)),  # rare peaks
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_fitting_normalisation_draws_none(image, normalize):
    assert warnings_of(lambda: normalized(image, {"crop": RandomCrop(8)}, normalize)) == []


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_small_counts_with_their_own_statistics_draw_no_warning(dtype):
    counts = fl.from_arrays({"image": (np.arange(64, dtype=dtype) % 4).reshape(1, 8, 8, 1)})
    process = fl.image.Process(normalize=fl.image.Normalize(0.3, 0.55))
    assert not warnings_of(lambda: list(counts.map(process)))
