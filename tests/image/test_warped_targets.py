"""Masks, boxes and points under warps. Each is painted into its image, to see where it lands."""

import json

import numpy as np
import pytest

import feedline as fl
from feedline import augment as aug
from feedline.image import Boxes, CenterPad, Decode, Points, Process, RandomCrop, RandomScale
from support.images import apply, attempt, encode, picture
from support.peers import corpus
from support.warned import warnings_of

HEIGHT, WIDTH, COUNT = 90, 120, 48
PIPELINES = {
    "rotate": {"augment": [aug.Rotate((-180, 180))], "mirror": True},
    "affine": {"augment": [aug.Affine((-30, 30), (-0.4, 0.4), (0.8, 1.4), {"y": (-20, 20)})]},
    "turns": {"augment": [aug.Rotate90((0, 3)), aug.VerticalFlip(p=0.5)], "mirror": True},
    "there and back": {"augment": [aug.Affine(translate=0.4), aug.Affine(translate=-0.3)]},
    "border": {"crop": RandomCrop(80, padding=30), "mirror": True},
    "centred": {"resize": RandomScale(0.8, 1.3), "pad": CenterPad(160)},
    "one of": {"augment": [aug.OneOf([aug.Rotate((20, 60)), aug.VerticalFlip(), aug.Rotate90()])]},
    "all": {
        "resize": RandomScale(1, 1.5),
        "crop": RandomCrop((80, 100), padding=8),
        "mirror": True,
        "augment": [aug.Rotate((-30, 30), p=0.7), aug.Rotate90((0, 1))],
        "pad": CenterPad((111, 130)),
    },
}
each_pipeline = pytest.mark.parametrize("options", PIPELINES.values(), ids=PIPELINES)
BOXES = Boxes("boxes", normalized=False)
BLANK = np.zeros((100, 100), np.uint8)


def run(step, **columns):
    return list(fl.from_arrays(columns).map(step))


def one(options, image=BLANK, **columns):
    """What a `Process` makes of one example."""
    return run(Process(**options), image=[image], **{k: [v] for k, v in columns.items()})[0]


def extent(mask):
    y, x = np.nonzero(mask)
    return np.array([x.min(), y.min(), x.max() + 1, y.max() + 1])


@each_pipeline
def test_masks_land_on_their_pixels_and_have_their_own_fill(options):
    labels = np.random.default_rng(0).integers(1, 200, (COUNT, HEIGHT, WIDTH), np.uint8)
    step = Process(**options, interpolation="nearest", masks="mask", mask_fill=255)
    made = run(step, image=labels, mask=labels)
    for example in made:
        assert np.array_equal(example["mask"], np.where(example["image"], example["image"], 255))
    assert not all(map(np.array_equal, (example["mask"] for example in made), labels))


@pytest.mark.parametrize("policy", [aug.RandAugment(3, 20), aug.TrivialAugment()], ids=repr)
def test_masks_are_neither_blended_nor_recoloured_by_policies(policy):
    mask = np.full((HEIGHT, WIDTH), 1000, np.int16)
    mask[35:55, 50:70] = 7
    step = Decode(
        interpolation="bicubic",
        augment=[policy, aug.Invert(), lambda image, rng: image // 2, aug.RandomErasing(1)],
        masks="mask",
        mask_dtype="int16",
        mask_fill=-1,
        points="centre",
    )
    columns = {"image/encoded": [encode(picture(HEIGHT, WIDTH))], "mask": [mask]}
    columns["centre"] = [np.array([60, 45])]
    made = run(step, **{key: values * COUNT for key, values in columns.items()})
    assert set(np.unique([example["mask"] for example in made])) == {-1, 7, 1000}
    seen = [example for example in made if not np.isnan(example["centre"]).any()]
    assert len(seen) > COUNT / 2
    for example in seen:
        x, y = example["centre"].astype(int)
        assert example["mask"][y, x] == 7


@each_pipeline
def test_boxes_surround_what_is_left_of_their_objects(options):
    rng = np.random.default_rng(1)
    near = rng.integers(0, [WIDTH - 20, HEIGHT - 20], (COUNT, 4, 2))
    boxes = np.concatenate([near, near + rng.integers(6, 21, near.shape)], axis=2)
    images = np.zeros((COUNT, HEIGHT, WIDTH, 4), np.uint8)
    for row, channel in np.ndindex(COUNT, 4):
        left, top, right, bottom = boxes[row, channel]
        images[row, top:bottom, left:right, channel] = 255
    step = Process(**options, boxes=BOXES, per_box="channel")
    tight = 0
    for example in run(step, image=images, boxes=boxes, channel=np.tile(range(4), (COUNT, 1))):
        found = dict(zip(example["channel"].tolist(), example["boxes"], strict=True))
        for channel, painted in enumerate(example["image"].transpose(2, 0, 1) > 127):
            if painted.sum() > 4:
                margins = (extent(painted) - found[channel]) * [1, 1, -1, -1]
                assert margins.min() > -1
                tight += margins.max() < 1.7
            elif channel in found and not example["image"][..., channel].any():
                assert (found[channel][2:] - found[channel][:2]).min() < 2
    assert tight > COUNT


@each_pipeline
@pytest.mark.parametrize("normalized", [False, True])
def test_points_land_on_their_marks(options, normalized):
    points = np.random.default_rng(2).uniform(4, [WIDTH - 4, HEIGHT - 4], (COUNT, 4, 2))
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    across, down = points.transpose(2, 0, 1)[:, :, None, None]
    images = np.exp(-((x[..., None] - across) ** 2 + (y[..., None] - down) ** 2) / 4)
    step = Process(**options, points=Points("points", normalized=normalized))
    stored = points / [WIDTH, HEIGHT] if normalized else points
    errors = []
    for example in run(step, image=images.astype(np.float32), points=stored):
        marks = example["image"].transpose(2, 0, 1)
        y, x = np.indices(marks.shape[1:]) + 0.5
        made = example["points"] * (marks.shape[:0:-1] if normalized else 1)
        for mark, point in zip(marks, made, strict=True):
            if np.isnan(point).any():
                assert mark.sum() < 14 and (mark > 0.8).sum() < 4
            else:
                errors.append(abs(point - [(mark * x).sum(), (mark * y).sum()] / mark.sum()).max())
    assert len(errors) > COUNT and np.median(errors) < 0.02 and max(errors) < 2.5


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "float32", "int64"])
def test_lists_of_masks_turn_and_go_with_their_boxes(dtype):
    masks = np.random.default_rng(0).integers(0, 2, (2, 20, 40), np.uint8)
    boxes = [np.array([[0, 0, 5, 5], [15, 5, 25, 15]]), np.empty((0, 4))]
    step = Process(
        crop=(20, 16), augment=[aug.Rotate90()], boxes=BOXES, masks="m", mask_dtype=dtype
    )
    first, second = run(step, image=[masks[0]] * 2, m=[masks, masks[:0]], boxes=boxes)
    assert np.array_equal(first["m"], [np.rot90(masks[1, :, 12:28])]) and first["m"].dtype == dtype
    assert first["boxes"].tolist() == [[5, 3, 15, 13]] and second["m"].shape == (0, 16, 20)


def test_a_bad_example_does_not_disturb_the_targets_of_the_others():
    step = Decode(resize=(50, 50), augment=[aug.Rotate(90)], boxes=BOXES, masks="m", points="p")
    columns = {
        "image/encoded": [b"damaged", encode(BLANK, "PNG"), encode(BLANK, "PNG")],
        "m": [BLANK] * 3,
        "boxes": [np.array([[10, 20, 30, 40]])] * 3,
        "p": [np.array([[10, 20]]), np.zeros(5), np.array([[10, 20]])],
    }
    made, failures = attempt(step, columns)
    assert set(failures) == {0, 1}
    assert made["boxes"][2].tolist() == [[10, 35, 20, 45]] and made["p"][2].tolist() == [[10, 45]]


def test_a_box_is_found_once_for_all_warps():
    options = {"augment": [aug.Rotate(45), aug.Rotate(-45)], "boxes": BOXES}
    made = one(options, boxes=np.array([[40, 30, 60, 55]]))
    np.testing.assert_allclose(made["boxes"], [[40, 30, 60, 55]], atol=1e-4)


def test_a_box_is_clipped_to_the_crop_before_it_turns_and_never_enters_the_padding():
    options = {"crop": 40, "augment": [aug.Rotate(45)], "pad": CenterPad(60), "boxes": BOXES}
    made = one(options, boxes=np.array([[50, 50, 100, 100], [0, 40, 30, 60]]))
    half = 10 * 2**0.5
    np.testing.assert_allclose(made["boxes"], [[30, 30 - half, 50, 30 + half]], atol=1e-4)


def test_a_box_whose_object_has_left_is_dropped_though_its_corners_span_the_image():
    # After the turn, the strips pass the top left corner on the outside and on the inside.
    boxes = np.array([[0, 24, 200, 28], [0, 26, 200, 30]])
    options = {"augment": [aug.Affine(45, scale=2)], "boxes": BOXES, "per_box": "name"}
    made = one(options, np.zeros((200, 200), np.uint8), boxes=boxes, name=np.arange(2))
    assert made["name"].tolist() == [1]


def test_a_box_is_dropped_if_each_of_two_warps_cuts_off_a_part():
    shifts = [aug.Affine(translate={"x": share}) for share in (0.5, -1, 0.5)]
    made = one({"augment": shifts, "boxes": BOXES}, boxes=np.array([[40, 40, 60, 60]]))
    assert made["boxes"].shape == (0, 4)


def test_min_size_counts_pixels_of_the_output():
    boxes = np.array([[[0.1, 0.1, 0.2, 0.2], [0.1, 0.1, 0.9, 0.19], [0.5, 0.5, 1, 1]]])
    columns = {"image": BLANK[None], "boxes": boxes, "image/object/id": fl.Ragged([np.arange(3)])}
    (made,) = run(Process(resize=50, boxes=Boxes("boxes", min_size=5)), **columns)
    np.testing.assert_allclose(made["boxes"], boxes[0, [0, 2]], atol=1e-6)
    assert made["image/object/id"].tolist() == [0, 2]


def test_pairs_change_places_after_an_odd_number_of_flips():
    # Whatever happens to a face, its eyes and mouth must go round in the same direction.
    face = np.array([[40, 40, 1], [60, 40, 2], [50, 70, 2]])
    operations = [aug.VerticalFlip(p=0.5), aug.Rotate90((0, 3)), aug.Rotate((-20, 20))]
    step = Process(mirror=True, augment=operations, points=Points("face", mirror_pairs=[(0, 1)]))
    columns = {"image": np.zeros((COUNT, 100, 100)), "face": np.tile(face, (COUNT, 1, 1))}
    faces = next(iter(fl.from_arrays(columns).map(step).batch(COUNT)))["face"]
    assert faces.shape == (COUNT, 3, 3) and faces.dtype == np.float32
    assert (np.linalg.det(faces[:, 1:, :2] - faces[:, :1, :2]) > 0).all()
    assert {*map(tuple, faces[..., 2].tolist())} == {(1, 2, 2), (2, 1, 2)}


def test_a_mirror_is_the_width_less_x():
    points = np.tile([[0, 0], [10.25, 3]], (COUNT, 1, 1))
    made = run(Process(mirror=True, points="p"), image=np.zeros((COUNT, 8, 30)), p=points)
    assert {tuple(each["p"].ravel()) for each in made} == {(0, 0, 10.25, 3), (30, 0, 19.75, 3)}


def test_unseen_points_keep_their_places():
    three = np.array([[20, 20, 2], [90, 20, 1], [30, 30, 0], [np.nan, 5, 2], [-1, np.inf, 2]])
    shifts = [aug.Affine(translate={"x": share}) for share in (0.2, -0.1)]
    made = one({"augment": shifts, "points": ["three", "two"]}, three=three, two=three[:, :2])
    assert made["three"].tolist() == [[30, 20, 2]] + [[0, 0, 0]] * 4
    gone = [np.nan, np.nan]
    np.testing.assert_array_equal(made["two"], [[30, 20], gone, [40, 30], gone, gone])


@pytest.mark.parametrize(("key", "per_box"), [("joints", "joints"), ("image/object/joints", ())])
def test_points_of_objects_go_with_their_boxes(key, per_box):
    boxes = [np.array([[0, 0, 9, 9], [40, 40, 60, 60]]), np.empty((0, 4))]
    joints = [np.array([[[5, 5]] * 2, [[45, 50], [55, 50]]]), np.empty((0, 2, 2))]
    step = Process(crop=50, boxes=BOXES, per_box=per_box, points=key)
    first, second = run(step, image=[BLANK] * 2, boxes=boxes, **{key: joints})
    assert first[key].tolist() == [[[20, 25], [30, 25]]] and second[key].shape == (0, 2, 2)


def test_cocos_keypoints_stay_on_their_people():
    folder = corpus("coco") / "tiny_coco"
    file = json.loads((folder / "annotations/person_keypoints_val2017.json").read_text())
    columns = {"image/encoded": [], "boxes": [], "joints": []}
    for image in file["images"]:
        people = [each for each in file["annotations"] if each["image_id"] == image["id"]]
        columns["image/encoded"].append((folder / "val2017" / image["file_name"]).read_bytes())
        columns["boxes"].append(np.reshape([each["bbox"] for each in people], (-1, 4)))
        columns["joints"].append(np.reshape([each["keypoints"] for each in people], (-1, 17, 3)))
    step = Decode(
        resize=256,
        crop=RandomCrop(224),
        mirror=True,
        augment=[aug.Rotate((-30, 30))],
        boxes=Boxes("boxes", format="xywh", normalized=False),
        per_box="joints",
        points=Points("joints", mirror_pairs=np.arange(1, 17).reshape(8, 2)),
    )
    within = []
    for example in run(step, **columns):
        for box, joints in zip(example["boxes"], example["joints"], strict=True):
            places = joints[joints[:, 2] > 0, :2] - box[:2]
            within += ((places > -2) & (places < box[2:] + 2)).all(axis=1).tolist()
    assert len(within) > 50 and np.mean(within) > 0.97


def test_points_follow_the_first_key_at_its_scale():
    step = Process(("high", "low"), scales=(4, 1), augment=[aug.Rotate90()], points="p")
    columns = {"high": np.zeros((1, 40, 80)), "low": np.zeros((1, 10, 20)), "p": np.array([[8, 4]])}
    assert apply(step, columns)["p"].tolist() == [[4, 72]]


def test_the_wrong_unit_is_noticed():
    (text,) = warnings_of(lambda: one({"points": "p"}, p=np.array([[0.2, 0.7]])))
    assert "Points('p', normalized=True)" in text
    assert not warnings_of(lambda: one({"points": "p"}, p=np.array([[0.2, 0.7], [30, 9]])))
    with pytest.raises(fl.FeatureError, match="reach 30, so they are not fractions"):
        one({"points": Points("p", normalized=True)}, p=np.array([[30, 9]]))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.zeros((2, 51)), r"float64 \(2, 51\)"),
        (np.array(["a", "b"]), "not points"),
        (np.float32(3), "not points"),
        (np.full((3, 2), 9), "names the point 3"),
    ],
)
def test_other_values_are_not_taken_for_points(value, words):
    with pytest.raises(fl.FeatureError, match=words):
        one({"points": Points("p", mirror_pairs=[(0, 3)])}, p=value)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Points("p", mirror_pairs=(1, 2)), "pairs of places"),
        (lambda: Points("p", mirror_pairs=[(1, 2), (2, 3)]), "point 2 twice"),
        (lambda: Points("p", mirror_pairs=[(-1, 2)]), "mirror_pairs"),
        (lambda: Process(points=[2.5]), "must name a column"),
        (lambda: Process(points="p", masks="p"), "named twice"),
        (lambda: Boxes("boxes", min_size=-1), "min_size"),
    ],
)
def test_bad_arguments_are_refused(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


@pytest.mark.parametrize(
    ("options", "warned"),
    [
        ({"augment": [aug.Rotate(5)]}, {"mask", "pixel_boxes", "boxes"}),
        ({"augment": [aug.RandAugment()]}, {"mask", "pixel_boxes", "boxes"}),
        ({"augment": [aug.Invert()]}, set()),
        ({"pad": CenterPad(120)}, {"mask", "pixel_boxes", "boxes"}),
        ({"pad": 120}, {"mask", "boxes"}),
        ({"resize": RandomScale(0.5, 2)}, {"mask", "pixel_boxes"}),
    ],
)
def test_targets_that_are_left_behind_draw_a_warning(options, warned):
    boxes = np.array([[0.1, 0.1, 0.5, 0.5]])
    columns = {"mask": BLANK, "boxes": boxes, "pixel_boxes": boxes * 100}
    texts = warnings_of(lambda: one(options, **columns))
    assert {key for key in columns if any(f"in {key!r} stay" in text for text in texts)} == warned
