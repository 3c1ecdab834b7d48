"""In a pipeline: `image/object/*` follows its boxes, and what is left behind draws a warning."""

import pickle

import numpy as np
import pytest

import feedline as fl
from feedline.image import Boxes, Decode, Process, RandomCrop
from support.images import encode, picture
from support.warned import warnings_of

BBOX, LABEL, TEXT = (f"image/object/{name}" for name in ("bbox", "class/label", "class/text"))
EDGES = [f"{BBOX}/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
IMAGE = picture(40, 120)
JPEG, MASK = encode(IMAGE), encode(np.eye(40, 120, dtype=np.uint8), "PNG")
CROP = Decode(crop=RandomCrop(40), boxes=BBOX)


def scene(count):
    """An image with `count` boxes side by side. Each box's height tells its label."""
    labels = np.arange(1, count + 1)
    left = (labels - 1) / 5
    edges = np.float32([left, 0 * left, left + 0.1, labels / 10])
    return {
        "image/encoded": JPEG,
        **dict(zip(EDGES, edges, strict=True)),
        LABEL: labels,
        TEXT: [b"%d" % label for label in labels],
        "image/object/count": np.array([count]),
        "image/object/difficult": np.array([], int),
    }


SCENES = [scene(index % 6) for index in range(24)]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return fl.write_tfrecord(SCENES, tmp_path_factory.mktemp("objects") / "a", shards=1).paths


def columns(examples):
    return fl.from_arrays({key: [each[key] for each in examples] for key in examples[0]})


def relabel(example):
    return {**example, LABEL: example[LABEL] + 0}


RAGGED = [key for key in SCENES[0] if key != "image/encoded"]
PIPELINES = {
    "dataset": lambda s, t: fl.read_tfrecord(s).map(t),
    "batched after": lambda s, t: fl.read_tfrecord(s).map(t).batch(5).unbatch(),
    "batched before": lambda s, t: fl.read_tfrecord(s).batch(5).map(t).unbatch(),
    "stream": lambda s, t: fl.stream_tfrecord(s).map(t),
    "stream of batches": lambda s, t: fl.stream_tfrecord(s).batch(5).map(t).unbatch(),
    "function": lambda s, t: (
        fl.read_tfrecord(s).map(relabel).map(t).batch(5, ragged=RAGGED).unbatch()
    ),
    "function of batches": lambda s, t: fl.read_tfrecord(s).batch(5).map(dict).map(t).unbatch(),
    "sequence": lambda s, t: fl.from_sequence(list(fl.read_tfrecord(s))).map(t),
    "generator": lambda s, t: fl.from_generator(lambda: iter(fl.read_tfrecord(s))).map(t),
    "calls": lambda s, t: (t(each, index=n) for n, each in enumerate(fl.read_tfrecord(s))),
}
each_pipeline = pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)


@each_pipeline
def test_object_columns_follow_their_boxes(shards, pipeline):
    made = list(pipeline(shards, CROP))
    for example, before in zip(made, SCENES, strict=True):
        labels = np.rint(example[EDGES[3]] * 10).astype(int).tolist()
        assert list(example[LABEL]) == labels
        assert list(example[TEXT]) == [b"%d" % label for label in labels]
        assert list(example["image/object/count"]) == [len(before[LABEL])]
        assert example.keys() == before.keys() - {"image/encoded"} | {"image"}
    assert 0 < sum(len(each[LABEL]) for each in made) < sum(len(each[LABEL]) for each in SCENES)


@pytest.mark.parametrize("first", [lambda data: data, lambda data: data.map(relabel)])
def test_a_later_select_changes_no_label(shards, first):
    data = first(fl.read_tfrecord(shards)).map(CROP)
    expected = [example[LABEL].tolist() for example in data]
    data.set_epoch(0)
    assert [example[LABEL].tolist() for example in data.select(LABEL)] == expected
    assert [labels.tolist() for labels in data.column(LABEL)] == expected


@pytest.mark.parametrize("first", [lambda data: data, lambda data: data.map(dict)])
def test_stacked_labels_become_ragged_only_under_a_crop(first):
    padded = {key: np.pad(scene(3)[key], (0, 2)) for key in [*EDGES, LABEL]}
    arrays = {"image": IMAGE, **padded, "image/object/colour": np.arange(3)}
    data = first(fl.from_arrays({key: np.stack([value] * 4) for key, value in arrays.items()}))
    batch = data.map(Process(crop=40, boxes=BBOX)).batch(4)[0]
    assert [labels.tolist() for labels in batch[LABEL]] == [[3]] * 4
    assert isinstance(batch[LABEL], fl.Ragged) and batch["image/object/colour"].shape == (4, 3)
    batch = data.map(Process(mirror=True, boxes=BBOX)).batch(4)[0]
    np.testing.assert_array_equal(batch[LABEL], [padded[LABEL]] * 4, strict=True)


def test_the_label_of_an_only_object_stays_an_array():
    edges = {key: np.full((4, 1), 0.2 if key.endswith("min") else 0.8) for key in EDGES}
    data = fl.from_arrays({"image": [IMAGE] * 4, **edges, LABEL: np.arange(4)[:, None]})
    batch = data.map(Process(crop=12, boxes=BBOX)).batch(4)[0]
    assert batch[LABEL].reshape(-1).tolist() == [0, 1, 2, 3]


def test_a_resize_to_the_same_size_leaves_no_mask_behind():
    data = fl.from_arrays({"image": [IMAGE], "mask": [IMAGE[..., 0]]})
    assert not warnings_of(lambda: list(data.map(Process(resize=IMAGE.shape[:2]))))


def test_stacked_labels_that_cannot_follow_draw_a_warning():
    arrays = {key: [value] for key, value in scene(3).items()} | {LABEL: np.array([[1, 2, 3]])}
    data = fl.from_arrays({**arrays, **{key: fl.Ragged(arrays[key]) for key in EDGES}})
    with pytest.warns(fl.FeedlineWarning, match=r"per_box=\['image/object/class/label'\]"):
        data.map(Decode(crop=40, boxes=BBOX))[0]


def test_a_flat_run_of_entries_for_each_box_stays_and_draws_a_warning():
    example = {**scene(3), "image/object/keypoint/x": np.arange(6)}
    with pytest.warns(fl.FeedlineWarning, match="6 entries for 3 boxes"):
        assert len(Decode(crop=40, boxes=BBOX)(example)["image/object/keypoint/x"]) == 6


def test_objects_follow_renamed_boxes_but_not_a_second_set():
    example = scene(3)
    example["faces"] = np.column_stack([example[edge] for edge in EDGES])
    decode = Decode(crop=40, boxes="faces")
    with pytest.warns(fl.FeedlineWarning, match="stay as they were"):
        assert decode(example)[LABEL].tolist() == [1, 2, 3]
    assert decode({k: v for k, v in example.items() if k not in EDGES})[LABEL].tolist() == [3]


def test_skipping_a_damaged_image_keeps_the_others_in_step(tmp_path):
    examples = [scene(5), {**scene(4), "image/encoded": b"junk"}, scene(3)]
    paths = fl.write_tfrecord(examples, tmp_path / "a", shards=1).paths
    data, decode = fl.read_tfrecord(paths, on_error="skip"), Decode(crop=40, boxes=BBOX)
    for batches in data.map(decode).batch(3), data.batch(3).map(dict).map(decode):
        (batch,) = batches
        assert [labels.tolist() for labels in batch[LABEL]] == [[3, 4], [3]]


@each_pipeline
def test_the_warning_for_an_invalid_box_names_its_example(tmp_path, pipeline, request):
    examples = [scene(2) for _ in range(12)]
    examples[7][EDGES[0]][0] = np.nan
    paths = fl.write_tfrecord(examples, tmp_path / "a", shards=1).paths
    made = []
    (text,) = warnings_of(lambda: made.extend(pipeline(paths, Decode(boxes=BBOX))))
    assert list(made[7][LABEL]) == [2]
    name = request.node.callspec.id
    place = {"calls": "the box", "sequence": "7: ", "generator": "7: "}.get(name, "record 7")
    assert place in text and "not finite" in text


@each_pipeline
def test_boxes_left_behind_draw_one_warning(shards, pipeline):
    (text,) = warnings_of(lambda: list(pipeline(shards, Decode(crop=40))))
    assert "cropped" in text and f"boxes={BBOX!r}" in text


FRACTIONS, PIXELS = np.array([[0.1, 0.1, 0.5, 0.5]]), np.array([[10, 10, 30, 30]])


@pytest.mark.parametrize(
    ("key", "value", "changes"),
    [
        ("boxes", FRACTIONS, "crop mirror pad"),
        ("objects/bbox", PIXELS.ravel(), "crop mirror resize"),
        ("mask", MASK, "crop mirror resize pad"),
        ("segmentation_mask", IMAGE[..., 0], "crop mirror resize pad"),
        ("image/object/mask", [MASK, MASK], "crop mirror resize pad"),
        ("masks", np.zeros((2, 40, 120), bool), "crop mirror resize pad"),
        ("boxes", np.empty((0, 4)), ""),
        ("box", "a name", ""),
        ("gt_boxes", np.ones((4, 7)), ""),
        ("mailbox", FRACTIONS, ""),
        ("attention_mask", np.ones(77, np.uint8), ""),
        ("mask", np.ones((8, 8)), ""),
        ("mask", True, ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize(("transform", "image"), [(Decode, JPEG), (Process, IMAGE)], ids=["D", "P"])
def test_which_changes_leave_what_behind_and_the_cure(transform, image, key, value, changes):
    data = columns([{transform().inputs[0]: image, key: value}] * 2)
    for change in {"crop": 20}, {"mirror": True}, {"resize": 20}, {"pad": 120}, {"layout": "CHW"}:
        texts = warnings_of(lambda: list(data.map(transform(**change))))  # noqa: B023
        assert len(texts) == (next(iter(change)) in changes)
        for text in texts:
            cure = eval(f"dict({text.partition('Pass ')[2].partition(' to move')[0]})")
            assert not warnings_of(lambda: list(data.map(transform(**change, **cure))))  # noqa: B023


@pytest.mark.parametrize("read", [fl.read_tfrecord, fl.stream_tfrecord])
def test_boxes_that_are_not_used_further_on_draw_none(shards, read):
    cropped = read(shards).map(Decode(crop=40))
    assert len(list(cropped.select("image", LABEL))) == 24
    later = cropped.shuffle(window=4).batch(4).map(fl.transforms.Rename({"image": "x"})).select("x")
    assert len(list(pickle.loads(pickle.dumps(later)))) == 6
    assert len(warnings_of(lambda: list(cropped.select("image", EDGES[0])))) == 1


def test_imagenet_s_boxes_draw_none_unless_they_are_asked_for():
    example = {key: scene(1)[key] for key in ["image/encoded", *EDGES]} | {"image/class/label": 1}
    data = columns([example]).map(fl.image.preset("resnet_v1", augment=True))
    assert not warnings_of(lambda: data[0])
    assert len(warnings_of(lambda: data.select("image", *EDGES)[0])) == 1


def test_a_mask_that_gets_the_same_geometry_in_a_step_of_its_own_draws_none():
    data = columns([{"image/encoded": JPEG, "mask": MASK, "boxes": PIXELS}])
    boxes = Boxes("boxes", normalized=False)
    image, mask = Decode(resize=20, boxes=boxes), Decode("mask", "mask", channels="mask", resize=20)
    for made in data.map(image).map(mask)[0], data.map(mask).map(image)[0]:
        assert made["mask"].shape == made["image"].shape[:2]
    with pytest.warns(fl.FeedlineWarning, match="masks='mask'"):
        data.map(Decode(resize=20, mirror=True, boxes=boxes)).map(mask)[0]


def test_a_subclass_s_own_apply_is_called():
    class Black(Decode):
        def apply(self, columns, context):
            return {"image": super().apply(columns, context)["image"] * 0}

    assert not columns([{"image/encoded": JPEG}]).map(Black(crop=8))[0]["image"].any()
