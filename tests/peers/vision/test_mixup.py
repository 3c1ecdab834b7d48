"""Mixup against timm's: the same result for the same draws, and draws of the same distribution."""

import numpy as np
import pytest

from feedline.augment import Mixup
from support.peers import peer

torch, timm_mixup, stats = peer("torch"), peer("timm.data.mixup"), peer("scipy.stats")

HEIGHT, WIDTH, DRAWS = 23, 32, 3000
MARKS = np.arange(2, dtype="float32").repeat(HEIGHT * WIDTH).reshape(2, 1, HEIGHT, WIDTH)


def edges(image):
    """The top, bottom, left and right of the pixels that are wholly the other image's."""
    rows, columns = np.nonzero(image == 1)
    return (rows.min(), rows.max() + 1, columns.min(), columns.max() + 1) if len(rows) else None


def by_timm(mixup, images, labels):
    mixed = mixup(torch.from_numpy(images.copy()), torch.from_numpy(labels))
    return {"image": mixed[0].numpy(), "label": mixed[1].numpy()}


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_the_same_draws_give_timms_batch(kind, monkeypatch):
    rng = np.random.default_rng(0)
    images, labels = rng.normal(size=(8, 3, HEIGHT, WIDTH)).astype("f4"), rng.integers(0, 5, 8)
    marks = np.zeros((8, 1, HEIGHT, WIDTH))
    marks[-1] = 1
    ours = Mixup(5, smoothing=0.1, **{kind: 3.0})
    theirs = timm_mixup.Mixup(num_classes=5, label_smoothing=0.1)
    for index in range(20):
        taken = ours({"image": marks, "label": labels}, index=index)["image"][0, 0]
        draws = float(1 - taken.mean()), kind == "cutmix"
        monkeypatch.setattr(theirs, "_params_per_batch", lambda draws=draws: draws)
        box = edges(taken)
        monkeypatch.setattr(timm_mixup, "rand_bbox", lambda *_, box=box, **__: box)
        mixed = ours({"image": images, "label": labels}, index=index)
        expected = by_timm(theirs, images, labels)
        for key in ("image", "label"):
            np.testing.assert_allclose(mixed[key], expected[key], atol=1e-6, strict=True)


def figures(batches):
    """The shares of blends, and the shares and edges of boxes."""
    found = {name: [] for name in ("blend", "cut", "top", "bottom", "left", "right", "height")}
    for batch in batches:
        image, share = batch["image"][0, 0], round(float(batch["label"][0, 0]), 4)
        if not np.ptp(image):
            found["blend"].append(share)
            continue
        top, bottom, left, right = edges(image)
        for name, value in zip(list(found)[1:], (share, top, bottom, left, right), strict=False):
            found[name].append(value)
        found["height"].append(bottom - top)
    return found


@pytest.mark.parametrize(
    ("mixup", "cutmix", "p"), [(0.8, 1.0, 1.0), (0.2, 0.4, 0.7), (0, 1.0, 1.0)]
)
def test_the_draws_have_timms_distribution(mixup, cutmix, p):
    ours, labels = Mixup(2, mixup=mixup, cutmix=cutmix, p=p), np.arange(2)
    theirs = timm_mixup.Mixup(mixup, cutmix, prob=p, label_smoothing=0, num_classes=2)
    np.random.seed(0)
    expected = figures(by_timm(theirs, MARKS, labels) for _ in range(DRAWS))
    found = figures(ours({"image": MARKS, "label": labels}, index=n) for n in range(DRAWS))
    assert abs(len(found["cut"]) - len(expected["cut"])) < 0.04 * DRAWS
    for name, values in found.items():
        assert stats.ks_2samp(values, expected[name], method="asymp").pvalue > 0.002, name
