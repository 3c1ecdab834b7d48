"""The examples of training recipes, on their own pictures and on a flat folder of photos."""

import numpy as np
import pytest
from PIL import Image

from support.examples import EXAMPLES, run_example


@pytest.fixture(params=["drawn", "a folder"])
def run(request, tmp_path, monkeypatch):
    """Runs a script, and gives its first batch once it has saved its preview."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    (tmp_path / "photos").mkdir()
    for n in range(16):
        pixels = np.random.default_rng(n).integers(0, 256, (90 + 20 * n, 200, 3), np.uint8)
        Image.fromarray(pixels).save(f"photos/class{n % 4}_{n}.jpg")

    def first_batch(script, preview, *options):
        folder = ["photos"] if request.param == "a folder" else []
        batches = run_example(script, *folder, *options)["batches"]
        with Image.open(preview) as sheet:
            assert np.std(sheet) > 20
        return batches[0]

    return first_batch


@pytest.mark.parametrize(("recipe", "size"), [("deit", 224), ("resnet", 176)])
def test_classification(run, recipe, size):
    batch = run("deit.py", f"{recipe}.png", "--recipe", recipe)
    labels = batch["image/class/label"]
    assert (batch["image"].shape, labels.shape) == ((16, 3, size, size), (16, 4))
    np.testing.assert_allclose(labels.sum(axis=1), 1, atol=1e-6)
    assert labels.min() == pytest.approx(0.1 / 4)
    names = sorted(set(batch["image/class/text"]))
    own = [names.index(name) for name in batch["image/class/text"]]
    assert (labels[np.arange(16), own] + labels[np.arange(16), own[::-1]] > 0.9).all()


def test_dino(run):
    batch = run("dino.py", "dino.png")
    assert batch["global"].shape == (16, 2, 3, 224, 224)
    assert batch["local"].shape == (16, 8, 3, 96, 96)
    assert len({view.tobytes() for view in batch["local"][0]}) == 8


def test_segmentation(run):
    batch = run("segmentation.py", "segmentation.png")
    assert (batch["image"].shape, batch["mask"].shape) == ((8, 3, 320, 320), (8, 320, 320))
    assert np.unique(batch["mask"]).tolist() == [0, 1, 2, 255]
    is_filled = np.abs(batch["image"]).max(axis=1) < 0.02
    assert (
        is_filled[batch["mask"] == 255].mean() > 0.98 > 0.02 > is_filled[batch["mask"] < 3].mean()
    )
