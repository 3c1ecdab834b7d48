"""`preset(config)`. tests/peers/vision compares it with timm and transformers themselves."""

import dataclasses
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image

from feedline.image import CenterPad, RandomResizedCrop, preset
from support.images import decoded, encode, picture

PHOTO = encode(picture(75, 101))
TIMM = {
    "input_size": [3, 40, 40],
    "interpolation": "bicubic",
    "mean": [0.4, 0.5, 0.6],
    "std": [0.2, 0.25, 0.3],
    "crop_pct": 0.9,
    "crop_mode": "center",
}
UNTYPED = {"size": 40, "image_mean": TIMM["mean"], "image_std": TIMM["std"]}


def processor(kind, **settings):
    return {"image_processor_type": f"{kind}ImageProcessor", **UNTYPED, **settings}


@pytest.mark.parametrize(
    ("config", "resample", "size", "corner"),
    [
        # 40 / 0.9 is 44, the long side 59, and torchvision rounds the corner 9.5 to even.
        (TIMM, Image.BICUBIC, (44, 59), (2, 10)),
        (TIMM | {"crop_mode": "squash"}, Image.BICUBIC, (44, 44), (2, 2)),
        (TIMM | {"crop_mode": "border"}, Image.BICUBIC, (33, 44), (-3, 2)),
        (UNTYPED, Image.BILINEAR, (40, 40), (0, 0)),
        (processor("ViT", resample=1), Image.LANCZOS, (40, 40), (0, 0)),
        (processor("ConvNext", crop_pct=0.9), Image.BICUBIC, (44, 59), (2, 9)),
        (processor("CLIP", crop_size=40), Image.BICUBIC, (40, 53), (0, 6)),
        (processor("DeiT", size=47, crop_size=40), Image.BICUBIC, (47, 47), (3, 3)),
    ],
)
def test_the_steps_written_out_with_pillow(config, resample, size, corner):
    expected = Image.new("RGB", (40, 40), (102, 128, 153))
    resized = Image.open(io.BytesIO(PHOTO)).resize(size[::-1], resample)
    expected.paste(resized, (-corner[1], -corner[0]))
    got = decoded(preset(config), PHOTO)[0]
    assert got.dtype == np.float32
    levels = (got.transpose(1, 2, 0) * TIMM["std"] + TIMM["mean"]) * 255
    assert np.abs(levels - expected).max() < 1.001


def test_convnext_squashes_from_384():
    below, at = (preset(processor("ConvNext", size=size)) for size in (383, 384))
    assert (below.resize, below.crop, at.resize, at.crop) == (437, (383, 383), (384, 384), None)


def test_steps_that_are_turned_off():
    off = dict.fromkeys(["do_resize", "do_center_crop", "do_rescale", "do_normalize"], False)
    got = decoded(preset(processor("CLIP", **off)), PHOTO)[0]
    assert got.dtype == np.float32
    np.testing.assert_array_equal(got.transpose(1, 2, 0), Image.open(io.BytesIO(PHOTO)))


@pytest.mark.parametrize("config", [TIMM | {"crop_mode": "border"}, processor("ConvNext")])
def test_the_training_crop_keeps_size_interpolation_and_normalisation(config):
    train = preset(config, augment=True, seed=3, fast=True)
    assert (train.crop, train.mirror, train.pad) == (RandomResizedCrop(40), True, None)
    assert (train.interpolation, train.normalize) == ("bicubic", preset(config).normalize)
    assert (train.seed, train.fast) == (3, True)
    assert decoded(train, PHOTO).shape == (1, 3, 40, 40)


def test_a_training_crop_needs_a_size():
    with pytest.raises(ValueError, match="augment=True needs a size"):
        preset(processor("CLIP", do_center_crop=False), augment=True)


def test_a_preset_pickles_and_can_be_varied():
    decode = preset(TIMM | {"crop_mode": "border"})
    assert pickle.loads(pickle.dumps(decode)) == decode and decode.pad == CenterPad(40)
    half = decoded(dataclasses.replace(decode, dtype="float16", layout="HWC"), PHOTO)
    np.testing.assert_allclose(half, decoded(decode, PHOTO).transpose(0, 2, 3, 1), atol=2e-3)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (TIMM | {"crop_mode": "corner"}, "crop_mode.*corner"),
        (TIMM | {"interpolation": "hamming"}, "interpolation.*hamming"),
        (TIMM | {"crop_border_pixels": 2}, "crop_border_pixels=2"),
        (TIMM | {"input_size": [4, 40, 40]}, "input_size has 4 channels"),
        (TIMM | {"input_size": 40}, "input_size"),
        (TIMM | {"input_size": [1, 40, 40]}, "mean has 3 values"),
        (TIMM | {"crop_pct": "0.9"}, "crop_pct"),
        (TIMM | {"crop_pct": -1}, "crop_pct"),
        (TIMM | {"crop_pct": 87.5}, "crop_pct"),
        (TIMM | {"crop_pct": 1e-320}, "crop_pct"),
        (TIMM | {"std": [1, 0, 1]}, "std"),
        (processor("Detr"), "DetrImageProcessor"),
        ({"feature_extractor_type": "WhisperFeatureExtractor"}, "Whisper"),
        (processor("ViT", resample=5), "resample.*5"),
        (processor("ViT", resample="bicubic"), "resample"),
        (processor("ViT", do_pad=True), "do_pad=True"),
        (processor("ViT", crop_pct=0.9), "crop_pct=0.9"),
        (processor("ViT", do_flip_channel_order=True), "do_flip_channel_order"),
        (processor("ViT", auto_map={"AutoImageProcessor": "own.Class"}), "auto_map"),
        (processor("ViT", do_normalize="false"), "do_normalize"),
        (processor("ViT", do_center_crop=True), "crop_size"),
        (processor("ViT", size={"shortest_edge": 8, "longest_edge": 9}), "longest_edge"),
        (processor("ViT", size=0), "size"),
        (processor("ViT", image_mean=None), "image_mean"),
        (processor("Beit", do_reduce_labels=True), "do_reduce_labels"),
        (processor("CLIP", use_square_size=True), "use_square_size"),
        (processor("ConvNext", size=[40, 40]), "shortest_edge"),
        (processor("ConvNext", do_center_crop=True), "do_center_crop"),
        (processor("ConvNext", crop_pct=1e-320), "crop_pct"),
        (UNTYPED | {"crop_pct": 0.875}, "no image_processor_type"),
        (UNTYPED | {"do_center_crop": True, "crop_size": 40}, "no image_processor_type"),
        ({"size": 224}, "no image_processor_type"),
        ({"model_type": "vit", "image_size": 224}, "neither"),
        ({}, "neither"),
    ],
)
def test_what_cannot_be_honoured_is_named(config, named):
    with pytest.raises((ValueError, TypeError), match=named):
        preset(config)


def save(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    text = json.dumps({"architecture": "é", "pretrained_cfg": TIMM}, indent=2, ensure_ascii=False)
    (tmp_path / "config.json").write_text(text, encoding, newline="\r\n")
    assert preset(tmp_path / "config.json") == preset(str(tmp_path)) == preset(model=TIMM)


def test_the_models_config_names_the_processor_of_an_old_file(tmp_path):
    save(tmp_path, preprocessor_config=UNTYPED, config={"model_type": "resnet"})
    file = tmp_path / "preprocessor_config.json"
    assert preset(tmp_path) == preset(file) == preset(processor("ConvNext")) != preset(UNTYPED)
    save(tmp_path, config={"model_type": "detr"})
    with pytest.raises(ValueError, match="model_type='detr'"):
        preset(tmp_path)


def test_a_processor_config_comes_first_if_it_holds_an_image_processor(tmp_path):
    save(tmp_path, preprocessor_config=processor("ViT"), processor_config={"patch_size": 14})
    assert preset(tmp_path) == preset(processor("ViT"))
    save(tmp_path, processor_config={"image_processor": processor("Blip")})
    assert preset(tmp_path) == preset(processor("Blip"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ('{"size": 2,}', "line 1"),
        ("[]", "JSON object"),
        ('{"mean": "x"}', "mean"),
    ],
)
def test_an_error_names_the_file(tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(ValueError, match=rf"config\.json.*{cause}"):
        preset(tmp_path)


def test_a_misspelt_name_or_setting_gets_the_nearest_one():
    with pytest.raises(ValueError, match=r"Did you mean 'mobilenet_v2'\? It may also be"):
        preset("MobileNetV2")
    with pytest.raises(ValueError, match=r"not 'xyz'\. It may also be"):
        preset("xyz")
    with pytest.raises(ValueError, match=r"Did you mean 'crop_pct'\? If that"):
        preset({"input_size": (3, 224, 224), "crop_percent": 0.9})


def test_names_and_paths_that_lead_nowhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path / "absent", "absent.json"):
        with pytest.raises(FileNotFoundError):
            preset(path)
    with pytest.raises(ValueError, match="folder on this machine"):
        preset("google/vit-base-patch16-224")
    (tmp_path / "resnet50").mkdir()
    with pytest.raises(ValueError, match=r"'resnet50' is not in fl\.image\.MODELS"):
        preset("resnet50")
    (tmp_path / "torchvision").mkdir()
    assert preset("torchvision").resize == 256
