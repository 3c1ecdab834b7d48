"""The `Decode` for a preprocessor_config.json of transformers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from feedline._arguments import integer
from feedline.image._decode import Channels, Decode
from feedline.image._normalize import Normalize
from feedline.image._preset_processors import COMMON_DEFAULTS, DEFAULTS
from feedline.image._preset_values import (
    Config,
    before_crop,
    mean_and_std,
    output_of,
    positive,
    refuse_unknown,
)
from feedline.image._sizes import CenterPad, Size, as_side, as_size
from feedline.image._transform import Interpolation

TYPE_KEYS = ("image_processor_type", "feature_extractor_type")
_RESAMPLE: dict[int, Interpolation] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_NOT_ABOUT_PIXELS = {
    *TYPE_KEYS,
    *("processor_class", "_processor_class", "_valid_processor_keys", "image_seq_length"),
    *("device", "disable_grouping", "input_data_format", "return_tensors"),
}
# Settings that can be honoured only at this value.
_ONLY = {
    "data_format": "channels_first",
    "do_pad": False,
    "do_reduce_labels": False,
    "reduce_labels": False,
    "use_square_size": False,
}
_CONVNEXT_SQUASHES_FROM = 384


def is_processor_config(config: Config) -> bool:
    return any(key in config for key in (*TYPE_KEYS, *COMMON_DEFAULTS))


def processor_decode(config: Config) -> Decode:
    """The steps of the image processor that transformers makes of this config."""
    kind = _kind(config)
    defaults = COMMON_DEFAULTS | DEFAULTS[kind]
    harmless = {key for key, value in _ONLY.items() if config.get(key) == value}
    known = {*defaults, *_NOT_ABOUT_PIXELS, *harmless}
    refuse_unknown(config, known, f"a config of {kind}ImageProcessor")
    config = {**defaults, **config}
    resize, crop = _resize_and_crop(kind, config)
    mean = config["image_mean"]
    grey = isinstance(mean, list | tuple) and len(mean) == 1 and not _flag(config, "do_convert_rgb")
    channels: Channels = 1 if grey else 3
    scale = (
        positive("rescale_factor", config["rescale_factor"]) if _flag(config, "do_rescale") else 1
    )
    normalize = Normalize(scale=scale)
    if _flag(config, "do_normalize"):
        normalize = mean_and_std(config, ("image_mean", "image_std"), int(channels), scale)
    decode = Decode(
        interpolation=_interpolation(config["resample"]),
        channels=channels,
        normalize=None if normalize == Normalize() else normalize,
        layout="CHW",
        dtype="float32",
        alpha_on_white=_flag(config, "do_convert_rgb"),
    )
    if crop is None or (resize is not None and np.less_equal(crop, resize).all()):
        return replace(decode, resize=resize, crop=crop)
    black = output_of(0, normalize, int(channels))
    return replace(decode, resize=resize, crop=crop, pad=CenterPad(crop), fill=black)


def _kind(config: Config) -> str:
    """The name of the processor's class, without its ending."""
    for key in TYPE_KEYS:
        if (name := config.get(key)) is not None:
            match = re.fullmatch(r"(\w+)(ImageProcessor(Fast|Pil)?|FeatureExtractor)", str(name))
            if not match or match[1] not in DEFAULTS:
                raise ValueError(
                    f"preset cannot honour {key}={name!r}. It knows the image processors of "
                    f"{', '.join(DEFAULTS)}; for another, write the Decode yourself."
                )
            return match[1]
    # ViT's own configs name no class. Another class would show itself by a crop, or by leaving
    # out what only its defaults can say.
    crops = "crop_pct" in config or config.get("do_center_crop", config.get("crop_size"))
    if crops or not {"size", "image_mean", "image_std"} <= config.keys():
        raise ValueError(
            "the config has no image_processor_type, which decides what its sizes mean and what "
            "its missing keys are. Add it, or pass the model's folder, whose config.json tells."
        )
    return "ViT"


def _resize_and_crop(kind: str, config: Config) -> tuple[int | Size | None, Size | None]:
    crop = None
    if _flag(config, "do_center_crop"):
        if kind in ("ConvNext", "Segformer"):
            raise ValueError(f"preset cannot honour do_center_crop=True for {kind}ImageProcessor")
        size = _size("crop_size", config["crop_size"], square=True)
        if not isinstance(size, tuple):
            raise ValueError(f"crop_size needs a height and a width, not {config['crop_size']!r}")
        crop = size
    if not _flag(config, "do_resize"):
        return None, crop
    size = _size("size", config["size"], _flag(config, "default_to_square"))
    if kind == "ConvNext":
        if isinstance(size, tuple):
            raise ValueError(f"ConvNext's size needs a shortest_edge, not {config['size']!r}")
        if size >= _CONVNEXT_SQUASHES_FROM:
            return (size, size), None
        return before_crop(size, config["crop_pct"]), (size, size)
    if kind == "Levit" and isinstance(size, int):
        return int(256 / 224 * size), crop
    if kind == "PoolFormer" and config["crop_pct"] is not None:
        height, width = as_size("size", size)
        sides = before_crop(height, config["crop_pct"]), before_crop(width, config["crop_pct"])
        return sides[0] if height == width else sides, crop
    return size, crop


def _size(name: str, value: Any, square: bool) -> int | Size:
    """A short side, or `(height, width)`. `square` says which of them a bare number is."""
    if not isinstance(value, Mapping):
        bare = not isinstance(value, list | tuple)
        return as_side(name, value) if bare and not square else as_size(name, value)
    sides = {key: side for key, side in value.items() if side is not None}
    if sides.keys() == {"height", "width"}:
        return as_size(name, (sides["height"], sides["width"]))
    if sides.keys() == {"shortest_edge"}:
        return as_side(name, sides["shortest_edge"])
    raise ValueError(
        f"preset cannot honour {name}={sides!r}. It takes a height and a width, or a "
        "shortest_edge alone."
    )


def _interpolation(resample: Any) -> Interpolation:
    if integer("resample", resample) not in _RESAMPLE:
        choices = ", ".join(f"{code} ({name})" for code, name in _RESAMPLE.items())
        raise ValueError(f"resample must be one of {choices}, not {int(resample)}")
    return _RESAMPLE[resample]


def _flag(config: Config, key: str) -> bool:
    """A null turns the step off, as it does in transformers."""
    if not isinstance(config[key], bool | None):
        raise TypeError(f"{key} must be true or false, not {config[key]!r}")
    return bool(config[key])
