"""The `Decode` for timm's data config."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from feedline._arguments import one_of
from feedline.image._decode import Decode
from feedline.image._preset_values import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Config,
    before_crop,
    mean_and_std,
    output_of,
    refuse_unknown,
)
from feedline.image._sizes import CenterPad, Size, as_side
from feedline.image._timm_resize import TimmResize

# What `resolve_data_config` gives for a missing key.
_DEFAULTS: dict[str, Any] = {
    "input_size": (3, 224, 224),
    "interpolation": "bicubic",
    "mean": IMAGENET_MEAN,
    "std": IMAGENET_STD,
    "crop_pct": 0.875,
    "crop_mode": "center",
}
# The rest of a `pretrained_cfg`. timm's transform uses the `test_` sizes only when asked to.
_ABOUT_THE_MODEL = {
    *("url", "file", "state_dict", "hf_hub_id", "hf_hub_filename", "source", "custom_load"),
    *("architecture", "tag", "first_conv", "classifier", "pool_size", "num_features"),
    *("num_classes", "label_offset", "label_names", "label_descriptions", "labels"),
    *("license", "description", "origin_url", "paper_name", "paper_ids", "notes"),
    *("fixed_input_size", "min_input_size", "test_input_size", "test_crop_pct", "test_pool_size"),
}


def is_timm_config(config: Config) -> bool:
    # ConvNeXt's processor has a `crop_pct` too.
    return any(key in config for key in _DEFAULTS if key != "crop_pct")


def timm_decode(config: Config) -> Decode:
    """The steps of `create_transform(**resolve_data_config(config))`."""
    refuse_unknown(config, {*_DEFAULTS, *_ABOUT_THE_MODEL}, "timm's data config")
    config = _DEFAULTS | {key: value for key, value in config.items() if value is not None}
    channels, size = _input_size(config["input_size"])
    mode = one_of("crop_mode", config["crop_mode"], ("center", "squash", "border"))
    height, width = (before_crop(side, config["crop_pct"]) for side in size)
    resize: int | Size | TimmResize
    if mode == "squash":
        resize = height, width
    elif mode == "center" and height == width:
        resize = height
    else:
        resize = TimmResize((height, width), cover=mode == "center")
    normalize = mean_and_std(config, ("mean", "std"), channels, 1 / 255)
    decode = Decode(
        resize=resize,
        crop=size,
        pad=CenterPad(size) if mode == "border" or config["crop_pct"] > 1 else None,
        interpolation=config["interpolation"],
        rounding="torchvision",
        channels=channels,
        normalize=normalize,
        layout="CHW",
        dtype="float32",
    )
    if decode.pad is None:
        return decode
    mean = [round(255 * value) for value in np.ravel(normalize.mean).tolist()]
    return replace(decode, fill=output_of(mean if mode == "border" else 0, normalize, channels))


def _input_size(value: object) -> tuple[Literal[1, 3], Size]:
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError(f"input_size must be (channels, height, width), not {value!r}")
    channels, height, width = (as_side("input_size", side) for side in value)
    if channels not in (1, 3):
        raise ValueError(f"input_size has {channels} channels, and Decode gives only 1 or 3")
    return 1 if channels == 1 else 3, (height, width)
