"""`fl.preview`, judged by the pixels of its sheet."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.image import Decode, Process, RandomCrop
from support.sheets import SIDE, cells, enlarged
from support.small_datasets import coco_file, coco_mask, encoded, noise

PHOTOS = [noise(n, (16, 16)) for n in range(5)]
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
CAPTIONS = [f"{n}: label {n + 3}" for n in range(5)]


def photos():
    return fl.from_arrays({"image": np.stack(PHOTOS), "label": np.arange(5) + 3})


def stored():
    return fl.from_sequence([{"image/encoded": encoded(p), "label": n + 3} for n, p in NUMBERED])


def stream(*elements):
    return fl.from_generator(lambda: elements)


NUMBERED = list(enumerate(PHOTOS))
PIPELINES = {
    "examples": photos,
    "batches": lambda: photos().batch(2),
    "a stream": lambda: photos().filter(lambda _: True).batch(3),
    "tuples": lambda: photos().map(lambda e: (e["image"], e["label"])).batch(2),
    "the label first": lambda: photos().map(lambda e: (e["label"], e["image"])),
    "lists": lambda: stream(*([photo, n + 3] for n, photo in NUMBERED)),
    "lists of numbers": lambda: photos().map(lambda e: (e["image"].tolist(), [e["label"]])),
    "nested": lambda: photos().map(lambda e: ({"x": e["image"]}, {"y": e["label"]})).batch(2),
    "one-hot": lambda: photos().map(lambda e: (e["image"], np.eye(400)[e["label"]])),
    "a user's batches": lambda: stream((np.stack(PHOTOS), np.arange(5) + 3)),
    "a value for the batch": lambda: photos().batch(4).map(lambda b: {**b, "weight": 0.5}),
    "encoded": stored,
    "encoded batches": lambda: stored().batch(2),
    "ragged": lambda: stored().map(Decode()).batch(2),
    "beside its bytes": lambda: photos().map(lambda e: {**e, "file": encoded(RAMP)}),
    "Pillow": lambda: stream(*((Image.fromarray(photo), n + 3) for n, photo in NUMBERED)),
    "channels first": lambda: photos().map(Process(layout="CHW")).batch(2),
    "plain floats": lambda: photos().map(Process(dtype="float32")),
    **{
        name: lambda name=name: stored().map(Decode(normalize=name, layout="CHW")).batch(2)
        for name in ("unit", "tf", "torch", "caffe")
    },
}


@pytest.mark.parametrize("name", PIPELINES)
def test_every_form_gives_the_same_pictures(name):
    shown = fl.preview(PIPELINES[name]())
    assert shown.captions == CAPTIONS
    np.testing.assert_array_equal(cells(shown), list(map(enlarged, PHOTOS)))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "image",
    [
        RAMP,
        RAMP[None],
        RAMP.ravel(),
        RAMP.astype(np.uint16) * 4,
        RAMP * 1j,
        RAMP * 1e-9,
        (RAMP / 255).astype(np.float16),
        np.stack([RAMP * (n == 10) for n in range(20)]),
        Image.fromarray(RAMP).convert("P"),
        Image.fromarray(RAMP.astype(np.uint16) * 4),
        encoded(RAMP.astype(np.uint16) * 4),
    ],
    ids=itertools.count(),
)
def test_bare_grey_values_of_any_type(image, batched):
    pipeline = stream(image, image)
    shown = fl.preview(pipeline.batch(2) if batched else pipeline)
    assert shown.captions == ["0", "1"]
    assert np.allclose(cells(shown), enlarged(RAMP), atol=1)


def test_an_endless_pipeline_gives_the_count():
    for endless in photos().repeat().batch(3), fl.from_generator(lambda: itertools.cycle(PHOTOS)):
        np.testing.assert_array_equal(
            cells(fl.preview(endless, 7))[5:], cells(fl.preview(endless, 2))
        )
        assert len(fl.preview(endless).captions) == 16


@pytest.mark.parametrize("streamed", [False, True])
def test_it_shows_the_coming_epoch_and_leaves_it(streamed):
    def pipeline():
        shuffled = photos().shuffle(1).map(Process(crop=RandomCrop(8), mirror=True))
        return (shuffled.filter(lambda _: True) if streamed else shuffled).batch(2)

    watched, unwatched = pipeline(), pipeline()
    for _ in range(3):
        shown = cells(fl.preview(watched))
        epoch = list(unwatched)
        np.testing.assert_equal(list(watched), epoch)
        np.testing.assert_array_equal(shown, [enlarged(i) for b in epoch for i in b["image"]])


MASK = coco_mask()[:32, :32]
BLACK = np.zeros((32, 32, 3), np.uint8)


@pytest.mark.parametrize(
    "example",
    [
        {"image": BLACK, "mask": MASK},
        {"image": BLACK, "mask": encoded(MASK)},
        {"image": BLACK.T, "label": MASK[None].astype("f4")},
        {"image": np.zeros((1, 9, 32, 32)), "label": np.stack([MASK * (n == 4) for n in range(9)])},
        (BLACK, MASK),
        (Image.fromarray(BLACK), Image.fromarray(MASK).convert("P")),
        (BLACK, {"masks": MASK[None]}),
    ],
    ids=itertools.count(),
)
def test_masks_are_tinted(example):
    (cell,) = cells(fl.preview(stream(example)))
    np.testing.assert_array_equal(cell.any(axis=-1), enlarged(MASK).any(axis=-1))


def test_a_target_image_is_not_taken_for_a_mask():
    np.testing.assert_array_equal(cells(fl.preview(stream((RAMP, RAMP.T)))), [enlarged(RAMP)])


@pytest.mark.parametrize("unit", [1, 32])
def test_boxes_are_drawn_where_they_lie(unit):
    target = {"boxes": np.array([[6, 10, 21, 30]]) / unit}
    (cell,) = cells(fl.preview(stream((BLACK, target)).batch(1)))
    rows, columns = cell.any(axis=-1).nonzero()
    drawn = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
    assert np.allclose(drawn * 32 / SIDE, [6, 10, 21, 30], atol=0.3)


def test_decoded_objects_are_drawn_as_stored_ones_are(tmp_path):
    coco = fl.read_coco(coco_file(tmp_path), masks=True)
    decode = Decode(boxes="image/object/bbox", masks="image/object/mask", normalize="torch")
    shown = fl.preview(coco.map(decode).batch(2))
    assert shown.captions == ["0: a.png", "1: b.png"]
    assert shown.image == fl.preview(coco).image != fl.preview(coco.select("image/encoded")).image
    assert np.ptp(cells(shown)[0][SIDE // 2, SIDE // 4]) > 30  # The white object is tinted.


def test_a_damaged_image_keeps_its_place():
    cut = encoded(PHOTOS[0], "JPEG")[:-100]
    shown = fl.preview(stream(encoded(PHOTOS[0]), cut, encoded(PHOTOS[2])))
    assert "truncated" in shown.captions[1]
    np.testing.assert_array_equal(cells(shown)[2], enlarged(PHOTOS[2]))
    with pytest.raises(fl.ImageError, match="truncated"):
        fl.preview(stream(cut))


def test_an_image_is_shown_beside_values_that_cannot_be():
    odd = {"masks": np.ones((2, 4, 4)), "y": [[1], [2, 3]], "label": None}
    shown = fl.preview(stream((PHOTOS[0], odd, np.full((3, 3), None))))
    assert "a mask is 4 x 4" in shown.captions[0]
    np.testing.assert_array_equal(cells(shown), [enlarged(PHOTOS[0])])


def test_it_is_saved_and_shown_in_a_notebook(tmp_path):
    shown = fl.preview(photos())
    shown.save(tmp_path / "sheet.png")
    for file in tmp_path / "sheet.png", io.BytesIO(shown._repr_png_()):
        with Image.open(file) as sheet:
            np.testing.assert_array_equal(sheet, shown.image)
    for path, message in ("a.txt", "end in .png"), ("no/a.png", "does not exist"):
        with pytest.raises(ValueError, match=message):
            shown.save(tmp_path / path)


@pytest.mark.parametrize(
    ("pipeline", "count", "error", "message"),
    [
        (photos().select("label"), 4, fl.FeatureError, r"no image.*label \(int64\)"),
        (stream({"x": np.ones(5), "label": np.eye(100)[0]}), 4, fl.FeatureError, r"\(5,\)"),
        (stream(("text", None)), 4, fl.FeatureError, "no image"),
        (stream({}), 4, fl.FeatureError, "hold nothing"),
        (photos().take(0), 4, fl.FeatureError, "empty"),
        (stream(), 4, fl.FeatureError, "empty"),
        (photos(), 0, ValueError, "count must be at least 1"),
        (photos(), 10**6, ValueError, "count must be at most"),
        (photos(), 2.5, TypeError, "count must be an integer"),
        (PHOTOS, 4, TypeError, "a Dataset or a Stream, not list"),
    ],
)
def test_mistakes_get_a_message(pipeline, count, error, message):
    with pytest.raises(error, match=message):
        fl.preview(pipeline, count)
