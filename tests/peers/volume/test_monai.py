"""The steps and `blend` against MONAI, whose arrays have their channels first."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import feedline as fl
from feedline.volume import Flip, Gain, Gamma, Rotate90, Window, ZScore, blend
from support.peers import peer

monai, torch = peer("monai"), peer("torch")
theirs = monai.transforms


@pytest.fixture
def image(rng):
    values = rng.normal(40, 200, (19, 22, 13, 2)).astype(np.float32)
    return values * (rng.random(values.shape) < 0.7)


@pytest.fixture
def columns(tmp_path, image, cache):
    np.save(tmp_path / "case.npy", image)
    return {"image": str(tmp_path / "*.npy")}


def by_monai(transform, image):
    return np.moveaxis(transform(torch.tensor(np.moveaxis(image, -1, 0))).numpy(), 0, -1)


@pytest.mark.parametrize(
    ("step", "transform"),
    [
        (Flip("image", (0, 2), 1), theirs.Flip((0, 2))),
        (Rotate90("image", (1, 2), 3), theirs.Rotate90(3, (1, 2))),
        (
            Window("image", -175, 250, to=(-1, 1)),
            theirs.ScaleIntensityRange(-175, 250, -1, 1, True),
        ),
        (Gain("image", 1.2), theirs.ScaleIntensity(None, None, factor=0.2)),
        (Gamma("image", 0.7), theirs.AdjustContrast(0.7)),
        (Gamma("image", 1.5), theirs.AdjustContrast(1.5)),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps(image, step, transform):
    expected = by_monai(transform, image)
    assert_allclose(step(image), expected, rtol=0, atol=1e-6 * np.ptp(expected))


@pytest.mark.parametrize("nonzero", [False, True])
def test_patches_get_the_z_scores_of_the_whole_volume(image, columns, nonzero):
    grid = fl.read_patches(columns, (8, 8, 8), stride=8, statistics="image")
    (case,) = blend(grid.map(ZScore("image", nonzero=nonzero)).batch(4), "image")
    expected = by_monai(theirs.NormalizeIntensity(nonzero=nonzero, channel_wise=True), image)
    assert_allclose(case["image"], expected, atol=1e-5)


@pytest.mark.parametrize(("weights", "mode"), [("gaussian", "gaussian"), ("uniform", "constant")])
@pytest.mark.parametrize("size", [(8, 12, 6), (8, 12, 16)], ids=["inside", "padded"])
@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence:UserWarning")
def test_sliding_window_inference(image, columns, weights, mode, size):
    # The convolution pads each patch, so overlapping predictions differ.
    torch.manual_seed(0)
    network = torch.nn.Conv3d(2, 3, 5, padding=2)
    grid = fl.read_patches(columns, size, stride=[side // 2 for side in size])
    batches = grid.map(fl.transforms.ChannelsFirst(spatial=3)).batch(4)
    predicted = (batch | {"out": network(torch.from_numpy(batch["image"]))} for batch in batches)
    (case,) = blend(predicted, "out", weights=weights, channels="first")

    def infer(volume):
        infer = monai.inferers.sliding_window_inference
        return infer(volume[None], size, 4, network, overlap=0.5, mode=mode)[0].detach()

    assert_allclose(case["out"], by_monai(infer, image), atol=1e-3)


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_batches_of_other_libraries_in_bfloat16(image, columns, library):
    if library == "torch":
        convert, narrow = torch.tensor, torch.Tensor.bfloat16
    else:
        convert, narrow = peer("jax.numpy").asarray, lambda array: array.astype("bfloat16")

    def converted(batch):
        made = {key: convert(batch[key]) for key in ("corner", "shape", "grid", "affine")}
        return made | {"name": list(batch["name"]), "out": narrow(convert(batch["image"]))}

    (case,) = blend(map(converted, fl.read_patches(columns, (16, 16, 8), stride=8).batch(4)), "out")
    assert_array_equal(case["out"], torch.tensor(image).bfloat16().float().numpy(), strict=True)
    assert case["affine"].dtype == np.float64
