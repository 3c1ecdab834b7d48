"""`preset(config)` against the transforms that timm and transformers make of the same config."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from feedline.image import preset
from feedline.image._preset_processors import DEFAULTS, FOR_MODEL_TYPE
from support.images import decoded, encode, picture
from support.peers import peer

timm, transformers = peer("timm"), peer("transformers")
peer("timm.data")

SIZES = [(75, 100), (101, 67), (90, 90), (23, 31), (40, 203), (210, 140), (135, 100)]
IMAGES = [encode(picture(*size, seed=n), quality=92) for n, size in enumerate(SIZES)]


def levels_apart(decode, data, theirs):
    ours, normalize = decoded(decode, data)[0], decode.normalize
    assert ours.shape == theirs.shape and ours.dtype == np.float32
    level = normalize._affine(len(ours))[0][:, None, None] if normalize else 1
    return np.abs((ours - np.asarray(theirs)) / level).max()


def opened(data, mode="RGB"):
    return Image.open(io.BytesIO(data)).convert(mode)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("crop_pct", [0.875, 0.95, 1.0, 1.15])
@pytest.mark.parametrize("size", [(48, 48), (45, 45), (32, 57), (56, 40)])
def test_timms_crops(mode, crop_pct, size):
    config = {"input_size": (3, *size), "crop_mode": mode, "crop_pct": crop_pct}
    transform = timm.data.create_transform(**timm.data.resolve_data_config(config))
    for data in IMAGES:
        assert levels_apart(preset(config), data, transform(opened(data))) < 1.001


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("channels", [1, 3])
def test_timms_interpolations_and_channels(interpolation, channels):
    mode = "L" if channels == 1 else "RGB"
    config = timm.data.resolve_data_config(
        {"input_size": (channels, 40, 40), "mean": [0.3], "std": [0.2], "crop_mode": "border"}
        | {"interpolation": interpolation}
    )
    transform = timm.data.create_transform(**config)
    for data in (encode(opened(data, mode)) for data in IMAGES):
        assert levels_apart(preset(config), data, transform(opened(data, mode))) < 1.001


def test_resized_sizes_are_timms_where_a_side_ends_in_a_half():
    sizes = np.stack(np.meshgrid(np.arange(200, 500), [320, 384, 448, 640]), -1).reshape(-1, 2)
    for mode, longest in (("border", 1.0), ("center", 0.0)):
        resize = preset({"input_size": (3, 224, 240), "crop_pct": 1, "crop_mode": mode}).resize
        params = timm.data.transforms.ResizeKeepRatio.get_params
        theirs = [params(Image.new("1", (w, h)), (224, 240), longest) for h, w in sizes.tolist()]
        assert resize.resized(sizes).tolist() == theirs


def test_every_pretrained_config_of_timm():
    names = timm.list_pretrained()
    assert len(names) > 1500
    distinct = {}
    for name in names:
        config = timm.get_pretrained_cfg(name)
        resolved = timm.data.resolve_data_config(pretrained_cfg=config.to_dict())
        assert preset(config) == preset(resolved), name
        # The mean and the deviation do not change the geometry.
        key = [resolved[key] for key in ("input_size", "crop_pct", "crop_mode", "interpolation")]
        distinct[str(key)] = resolved
    for config in distinct.values():
        theirs = timm.data.create_transform(**config)(opened(IMAGES[1]))
        assert levels_apart(preset(config), IMAGES[1], theirs) < 1.001, config


def processor(folder, config, backend="pil"):
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return transformers.AutoImageProcessor.from_pretrained(folder, backend=backend)


def pixels(processor, data, mode="RGB"):
    return processor(opened(data, mode))["pixel_values"][0]


SETTINGS = [
    {},
    {"size": 57, "crop_size": 44},
    {"size": {"shortest_edge": 51}, "crop_size": {"height": 40, "width": 47}, "resample": 1},
    {"size": 40, "crop_size": 32, "resample": 0, "do_normalize": False},
    {"size": 40, "crop_size": 32, "resample": 2, "do_normalize": False, "do_rescale": False},
    {"size": 40, "crop_size": 32, "rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": 1},
    {"size": 40, "crop_size": 32, "image_mean": [0.1, 0.5, 0.3], "image_std": [0.3, 0.2, 0.4]},
    {"do_resize": False, "do_center_crop": False},
    {"size": 40, "do_center_crop": None, "do_normalize": None},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=json.dumps)
@pytest.mark.parametrize("kind", DEFAULTS)
def test_each_processor(kind, settings, tmp_path):
    config = {"image_processor_type": f"{kind}ImageProcessor", **settings}
    theirs = processor(tmp_path, config)
    assert preset(tmp_path) == preset(config) == preset(theirs)
    for data in IMAGES[: None if settings else 2]:
        assert levels_apart(preset(config), data, pixels(theirs, data)) < 1.001


@pytest.mark.parametrize(
    "config",
    [
        {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 383},
        {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 384, "crop_pct": None},
        {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 50, "crop_pct": 0.95},
        {"feature_extractor_type": "BeitFeatureExtractor", "size": 50, "reduce_labels": False},
        {"image_processor_type": "ViTImageProcessorFast", "size": [40, 60]},
        {"image_processor_type": "ViTImageProcessor", "size": 40, "default_to_square": False},
        {"image_processor_type": "ViTImageProcessor", "do_center_crop": True, "crop_size": 201},
        {"image_processor_type": "LevitImageProcessor", "size": {"height": 230, "width": 241}},
        {"image_processor_type": "PoolFormerImageProcessor", "size": [224, 224]},
        {"image_processor_type": "PoolFormerImageProcessor", "size": [224, 240]},
        {"image_processor_type": "PoolFormerImageProcessor", "crop_pct": None},
    ],
    ids=json.dumps,
)
def test_the_rules_of_one_processor(config, tmp_path):
    theirs = processor(tmp_path, config)
    for data in IMAGES[:3]:
        assert levels_apart(preset(config), data, pixels(theirs, data)) < 1.001


def test_a_grey_processor(tmp_path):
    config = {"image_processor_type": "ViTImageProcessor", "image_mean": [0.1], "image_std": [0.3]}
    data = encode(opened(IMAGES[0], "L"))
    assert (
        levels_apart(preset(config), data, pixels(processor(tmp_path, config), data, "L")) < 1.001
    )


def test_a_crop_larger_than_the_image_is_padded_as_the_default_backend_does(tmp_path):
    # The Pillow backend puts the extra pixel of an odd padding on the other side.
    config = {"image_processor_type": "CLIPImageProcessor", "do_resize": False, "crop_size": 80}
    theirs = processor(tmp_path, config, "torchvision")
    for data in IMAGES:
        assert levels_apart(preset(config), data, pixels(theirs, data)) < 0.001


def test_each_model_type_has_the_processor_that_transformers_picks():
    theirs = peer("transformers.models.auto.image_processing_auto").IMAGE_PROCESSOR_MAPPING_NAMES
    for model_type, kind in FOR_MODEL_TYPE.items():
        assert theirs[model_type]["torchvision"] == f"{kind}ImageProcessor"


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_do_convert_rgb_blends_onto_white(mode, tmp_path):
    image = opened(IMAGES[0], "RGBA")
    image.putalpha(image.getchannel("G").transpose(Image.Transpose.ROTATE_180))
    data = encode(image.convert(mode), "PNG")
    theirs = processor(tmp_path, {"image_processor_type": "CLIPImageProcessor"})
    expected = theirs(Image.open(io.BytesIO(data)))["pixel_values"][0]
    assert levels_apart(preset(tmp_path), data, expected) < 1.001
