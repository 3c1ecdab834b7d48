"""The presets of four published models, on real photos, against each model's own transform."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from feedline.image import preset
from support.images import decoded
from support.peers import missing, peer

torch, timm, transformers = peer("torch"), peer("timm"), peer("transformers")
hub = peer("huggingface_hub")

TIMM, RESNET, VIT = "timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"
DINO = "facebook/dinov2-small"
# Each classifier sees every nth photo, so that all three take about a minute on two cores.
STRIDES = {TIMM: 1, RESNET: 3, VIT: 6}


def download(model, name):
    try:
        return Path(hub.hf_hub_download(model, name))
    except OSError as error:
        missing(f"{model} cannot be downloaded: {error}")


def config_file(model):
    return download(model, "config.json" if model == TIMM else "preprocessor_config.json")


def own_transform(model, backend=None):
    """From a path to a tensor. transformers resizes with torchvision unless told otherwise."""
    if model == TIMM:
        config = timm.get_pretrained_cfg(model.removeprefix("timm/")).to_dict()
        transform = timm.data.create_transform(**timm.data.resolve_data_config(config))
    else:
        processor = transformers.AutoImageProcessor.from_pretrained(model, backend=backend)

        def transform(image):
            return processor(image, return_tensors="pt")["pixel_values"][0]

    def load(path):
        with Image.open(path) as image:
            return transform(image.convert("RGB"))

    return load


def levels_apart(model, backend, photos):
    """How many values differ by 0, 1, 2 and more levels."""
    decode, theirs = preset(config_file(model)), own_transform(model, backend)
    level = decode.normalize._affine(3)[0][:, None, None].astype(np.float32)
    counts = np.zeros(4, int)
    for path in photos:
        ours = decoded(decode, path.read_bytes())[0]
        apart = np.abs(ours - theirs(path).numpy()) / level
        counts += np.bincount(np.ceil(apart - 0.01).clip(0, 3).astype(int).ravel(), minlength=4)
    print(f"{model}, {backend}: {counts} values are 0, 1, 2 and more levels apart")
    return counts


@pytest.mark.parametrize("model", [TIMM, RESNET, VIT, DINO])
def test_pixels_are_within_one_level_of_the_transform_on_pillow(model, photos):
    counts = levels_apart(model, "pil", photos)
    assert counts[0] and not counts[2:].any()


@pytest.mark.parametrize("model", [RESNET, VIT, DINO])
def test_pixels_are_near_those_of_the_processor_on_torchvision(model, photos):
    # torchvision's weights have fewer bits than Pillow's, and each of two passes rounds.
    counts = levels_apart(model, "torchvision", photos)
    assert not counts[3] and counts[2] < 1e-4 * counts.sum()


@pytest.mark.parametrize("model", [TIMM, RESNET, VIT, DINO])
def test_a_dict_a_file_and_a_folder_give_one_preset(model):
    download(model, "config.json")
    file = config_file(model)
    assert preset(json.loads(file.read_text())) == preset(str(file)) == preset(file.parent)


@pytest.mark.parametrize("model", STRIDES)
def test_top_1_predictions_agree(model, photos):
    download(model, "model.safetensors")
    if model == TIMM:
        network = timm.create_model(f"hf-hub:{model}", pretrained=True).eval()
    else:
        network = transformers.AutoModelForImageClassification.from_pretrained(model)
    decode = preset(config_file(model))
    default, on_pillow = own_transform(model), own_transform(model, "pil")

    def top_1(image):
        with torch.inference_mode():
            output = network(torch.as_tensor(image)[None])
        return int(getattr(output, "logits", output).argmax())

    ours, disagreements = [], 0
    for path in photos[:: 1 if os.environ.get("FEEDLINE_EVERY_PHOTO") else STRIDES[model]]:
        ours.append(top_1(decoded(decode, path.read_bytes())[0]))
        if ours[-1] != top_1(default(path)):
            # On a near tie, the two backends of transformers disagree with each other.
            assert ours[-1] == top_1(on_pillow(path)), path.name
            disagreements += 1
    # Classes are numbered in the order of the photos' names. A model that saw nothing would agree
    # with itself too, but its predictions would not rise.
    rising = np.mean(np.diff(ours) > 0)
    print(f"{model}: {disagreements} of {len(ours)} differ; {rising:.0%} rise")
    assert disagreements <= 2 and rising > 0.75
