"""A trained ResNet-18 judges the `torchvision` preset."""

import numpy as np
import pytest

import feedline as fl
from support.peers import corpus, missing, peer
from support.torchvision_recipe import centre_crop, normalised

torch = peer("torch")
F = torch.nn.functional


@pytest.fixture(scope="module")
def weights():
    hub = peer("huggingface_hub")
    try:
        path = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        missing(f"timm/resnet18.a1_in1k cannot be downloaded: {error}")
    return peer("safetensors.torch").load_file(path)


def resnet18(weights, images):
    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = "running_mean", "running_var", "weight", "bias"
        return F.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))

    x = images.contiguous(memory_format=torch.channels_last)
    x = F.max_pool2d(layer(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in (f"layer{stage}.{place}" for stage in range(1, 5) for place in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu_()
        if halves:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (layer(y, f"{block}.conv2", f"{block}.bn2") + x).relu_()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def test_top_1_predictions_equal_those_through_pillow(weights):
    folder, to_torch = corpus("photos"), peer("feedline.integrations.torch").to_torch
    names, ours, pillows = [], [], []
    for batch in to_torch(fl.read_images(folder).map(fl.image.preset("torchvision")).batch(8)):
        names += (files := [name.decode() for name in batch["image/filename"]])
        images = [normalised(centre_crop(folder / name)) for name in files]
        ours += resnet18(weights, batch["image"]).argmax(1).tolist()
        pillows += resnet18(weights, torch.from_numpy(np.stack(images))).argmax(1).tolist()
    assert len(names) == len(list(folder.glob("*.JPEG"))) > 200
    agreement = np.mean(np.equal(ours, pillows))
    # Classes are numbered in the order of their WordNet ids, so a judge that can see gives
    # rising predictions for sorted photos; a blind one would agree with itself just as well.
    rising = np.mean(np.diff(np.array(ours)[np.argsort(names)]) > 0)
    print(f"{agreement:.1%} of {len(names)} agree; {rising:.1%} rise")
    assert agreement >= 0.99 and rising > 0.75
