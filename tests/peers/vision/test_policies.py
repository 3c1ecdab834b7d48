"""The policies against torchvision's and timm's: the same outputs, as often."""

import random
from functools import cache

import numpy as np
import pytest
from PIL import Image
from scipy.stats import ks_2samp

from feedline import augment as aug
from support.peers import peer
from support.policies import outputs, textured

torch = peer("torch")
v2 = peer("torchvision.transforms.v2")
timm_augment = peer("timm.data.auto_augment")
timm_erasing = peer("timm.data.random_erasing")

IMAGE = textured(24, 35)
MEAN = (124, 116, 104)
COUNT = 4000
# With about a hundred comparisons, right code would fail for one seed in a thousand.
UNLIKELY = 1e-5


def seed_peers():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def peer_outputs(transform, image, count):
    seed_peers()
    source = Image.fromarray(image)
    return np.stack([np.asarray(transform(source)) for _ in range(count)])


def timm_policy(config, interpolation="bicubic", fill=MEAN):
    options = {"img_mean": fill, "interpolation": Image.Resampling[interpolation.upper()]}
    return timm_augment.rand_augment_transform(config, options)


def distinct(images):
    return {image.tobytes() for image in images}


def assert_same_outputs(operation, transform, image=IMAGE, count=300):
    """With one change at a fixed magnitude, these many draws reach every possible output."""
    theirs = distinct(peer_outputs(transform, image, count))
    assert distinct(outputs(operation, image, count)) == theirs
    return len(theirs)


def assert_close_outputs(operation, transform):
    """Each output of either has a partner, which is within one level on 99% of values."""
    ours = np.unique(outputs(operation, IMAGE, 300), axis=0).astype(int)
    theirs = np.unique(peer_outputs(transform, IMAGE, 300), axis=0)
    close = (abs(ours[:, None] - theirs) <= 1).mean(axis=(2, 3, 4)) >= 0.99
    assert len(ours) == len(theirs) > 20
    assert close.any(axis=0).all() and close.any(axis=1).all()


@pytest.mark.parametrize("magnitude", range(31))
def test_each_change_of_randaugment_is_torchvisions(magnitude):
    # With a side of 331 every shift is a whole number, which rounding may or may not reach.
    image = textured(9, 331) if magnitude % 3 == 1 else IMAGE
    ours = aug.RandAugment(1, magnitude, interpolation="nearest")
    assert_same_outputs(ours, v2.RandAugment(1, magnitude), image)


def test_each_change_of_trivialaugment_is_torchvisions_at_every_magnitude():
    ours = aug.TrivialAugment(interpolation="nearest", fill=(1, 2, 250))
    theirs = v2.TrivialAugmentWide(fill=(1, 2, 250))
    assert assert_same_outputs(ours, theirs, count=12000) > 500


@pytest.mark.parametrize("increasing", ["", "-inc0", "-inc1"])
@pytest.mark.parametrize(
    "magnitude", ["m0", "m3", "m5", "m9", "m10", "m12", "m12-mmax30", "m25-mmax22"]
)
def test_each_change_of_timms_randaugment_is_timms(magnitude, increasing):
    config = f"rand-n1-p1-{magnitude}{increasing}"
    ours = aug.RandAugment.timm(config, interpolation="nearest")
    assert_same_outputs(ours, timm_policy(config, "nearest"))


def test_grey_images_get_the_peers_changes():
    grey, config = IMAGE[..., 1].copy(), "rand-n1-p1-m7-inc1"
    assert_same_outputs(aug.RandAugment(1, interpolation="nearest"), v2.RandAugment(1), grey)
    ours = aug.RandAugment.timm(config, interpolation="nearest")
    assert_same_outputs(ours, timm_policy(config, "nearest", 117), grey)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_interpolated_changes_are_the_peers(interpolation):
    mode, config = v2.InterpolationMode(interpolation), "rand-n1-p1-m9-inc1"
    ours = aug.RandAugment(1, 14, interpolation=interpolation)
    assert_close_outputs(ours, v2.RandAugment(1, 14, interpolation=mode))
    ours = aug.RandAugment.timm(config, interpolation=interpolation)
    assert_close_outputs(ours, timm_policy(config, interpolation))


def statistics(images):
    """Numbers that tell the changes and their magnitudes apart, with a row for each kind."""
    values = images.astype(np.float32)
    found = [values.mean(axis=(1, 2, 3)), values.std(axis=(1, 2, 3))]
    found += [abs(values - IMAGE).mean(axis=(1, 2, 3))]
    found += [abs(values[..., 0] - values[..., 2]).mean(axis=(1, 2))]
    found += [abs(np.diff(values, axis=axis)).mean(axis=(1, 2, 3)) for axis in (1, 2)]
    found += [(images == fill).all(axis=3).sum(axis=(1, 2)) for fill in (0, MEAN)]
    # Many outputs come again and again. Without this, a last bit would move a whole step of the
    # distribution function.
    return found + np.random.default_rng(images.sum()).normal(0, 0.05, np.shape(found))


def least_p_value(ours, theirs):
    return min(ks_2samp(*pair, method="asymp").pvalue for pair in zip(ours, theirs, strict=True))


@cache
def peer_statistics(name):
    if name.startswith("rand-"):
        return statistics(peer_outputs(timm_policy(name), IMAGE, COUNT))
    return statistics(peer_outputs(getattr(v2, name)(), IMAGE, COUNT))


def compare(operation, name):
    interpolation = "bicubic" if name.startswith("rand-") else "nearest"
    ours = outputs(operation, IMAGE, COUNT, interpolation=interpolation)
    return least_p_value(statistics(ours), peer_statistics(name))


DEIT = "rand-m9-mstd0.5-inc1"
CONFIGS = [DEIT, "rand-m7-n3-mstd101-p0.8", "rand-m8-mstd4-mmax12-inc1", "rand-n3-p1-m6-tweights"]


@pytest.mark.parametrize(
    ("operation", "name"),
    [
        (aug.RandAugment(), "RandAugment"),
        (aug.TrivialAugment(), "TrivialAugmentWide"),
        *((aug.RandAugment.timm(config), config) for config in CONFIGS),
    ],
    ids=str,
)
def test_a_policy_has_its_peers_distribution(operation, name):
    assert compare(operation, name) > UNLIKELY


@pytest.mark.parametrize(
    ("operation", "name"),
    [
        (aug.RandAugment(magnitude=10), "RandAugment"),
        (aug.RandAugment(ops=3), "RandAugment"),
        (aug.RandAugment(p=0.9), "RandAugment"),
        (aug.TrivialAugment(p=0.9), "TrivialAugmentWide"),
        (aug.RandAugment(1, 15), "TrivialAugmentWide"),
        (aug.RandAugment.timm("rand-m8-mstd0.5-inc1"), DEIT),
        (aug.RandAugment.timm("rand-m9-mstd4-inc1"), DEIT),
        (aug.RandAugment.timm("rand-m9-mstd0.5"), DEIT),
        (aug.RandAugment.timm("rand-m9-mstd0.5-inc1-p0.6"), DEIT),
        (aug.RandAugment.timm("rand-n3-p1-m6-inc1"), CONFIGS[3]),
    ],
    ids=str,
)
def test_the_comparison_tells_a_wrong_magnitude_or_probability(operation, name):
    assert compare(operation, name) < UNLIKELY


BLANK = np.full((24, 40, 3), 100, np.float32)


def box_statistics(images):
    """Where the changed values are, and what they hold."""
    changed = images != 100
    rows, columns = changed.any(axis=(2, 3)), changed.any(axis=(1, 3))
    count = changed.sum(axis=(1, 2, 3))
    values = np.where(changed, images, 0)
    found = [count, rows.sum(axis=1), columns.sum(axis=1)]
    found += [side[:, ::way].argmax(axis=1) for side in (rows, columns) for way in (1, -1)]
    found += [(values**power).sum(axis=(1, 2, 3)) / count.clip(1) for power in (1, 2)]
    return [*found, values.max(axis=(1, 2, 3))]


PEER_ERASINGS = {
    "torchvision": lambda: v2.RandomErasing(),
    "torchvision, wide": lambda: v2.RandomErasing(1, (0.3, 0.9), (0.2, 0.5), "random"),
    "pixel": lambda: timm_erasing.RandomErasing(0.25, mode="pixel", device="cpu"),
    "rand": lambda: timm_erasing.RandomErasing(1, mode="rand", max_count=3, device="cpu"),
}


@cache
def peer_box_statistics(name):
    seed_peers()
    transform, image = PEER_ERASINGS[name](), torch.from_numpy(BLANK).permute(2, 0, 1)
    erased = [transform(image.clone()).permute(1, 2, 0).numpy() for _ in range(COUNT)]
    return box_statistics(np.stack(erased))


@pytest.mark.parametrize(
    ("operation", "name", "is_same"),
    [
        (aug.RandomErasing(0.5), "torchvision", True),
        (
            aug.RandomErasing(area=(0.3, 0.9), aspect=(2, 5), fill="noise"),
            "torchvision, wide",
            True,
        ),
        (aug.RandomErasing(0.25, fill="noise"), "pixel", True),
        (aug.RandomErasing(fill="random_color", count=(1, 3)), "rand", True),
        (aug.RandomErasing(0.5, area=(0.02, 0.25)), "torchvision", False),
        (aug.RandomErasing(0.5, aspect=(0.3, 1)), "torchvision", False),
        (aug.RandomErasing(0.35, fill="noise"), "pixel", False),
        (aug.RandomErasing(0.25, fill="random_color"), "pixel", False),
        (aug.RandomErasing(fill="random_color", count=(1, 2)), "rand", False),
    ],
    ids=str,
)
def test_erasing_has_the_peers_distribution_with_their_arguments_only(operation, name, is_same):
    ours = box_statistics(outputs(operation, BLANK, COUNT))
    assert (least_p_value(ours, peer_box_statistics(name)) > UNLIKELY) == is_same
