"""The image processors of transformers that `preset` knows, and their defaults."""

from __future__ import annotations

from typing import Any

from feedline.image._preset_values import IMAGENET_MEAN, IMAGENET_STD

_BILINEAR = {"resample": 2}
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_OPENAI = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
    "do_convert_rgb": True,
}
_SHORT_SIDE = {"default_to_square": False}
_CROP = {"do_center_crop": True, "crop_size": 224}

COMMON_DEFAULTS: dict[str, Any] = {
    "do_convert_rgb": False,
    "do_resize": True,
    "size": 224,
    "default_to_square": True,
    "resample": 3,
    "do_center_crop": False,
    "crop_size": None,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": (0.5, 0.5, 0.5),
    "image_std": (0.5, 0.5, 0.5),
}
#: Where each class differs from `COMMON_DEFAULTS`, by its name without "ImageProcessor".
DEFAULTS: dict[str, dict[str, Any]] = {
    "Beit": {"crop_size": 224},
    "Bit": {**_OPENAI, **_SHORT_SIDE, **_CROP},
    "Blip": {**_OPENAI, "size": 384},
    "ChineseCLIP": {**_OPENAI, **_SHORT_SIDE, **_CROP},
    "CLIP": {**_OPENAI, **_SHORT_SIDE, **_CROP},
    "ConvNext": {**_SHORT_SIDE, "size": 384, "crop_pct": 0.875},
    "DeiT": {**_CROP, "size": 256},
    "Levit": {**_IMAGENET, **_SHORT_SIDE, **_CROP},
    "MobileNetV1": {**_BILINEAR, **_SHORT_SIDE, **_CROP, "size": 256},
    "MobileNetV2": {**_BILINEAR, **_SHORT_SIDE, **_CROP, "size": 256},
    "PoolFormer": {**_IMAGENET, **_SHORT_SIDE, **_CROP, "crop_pct": 0.9},
    "Pvt": {**_IMAGENET},
    "Segformer": {**_BILINEAR, **_IMAGENET, "size": 512},
    "Siglip": {**_SHORT_SIDE, "size": (224, 224), "do_convert_rgb": True},
    "ViT": {**_BILINEAR},
}

# Old configs name no class, so transformers picks it by the `model_type` in config.json.
_MODEL_TYPES = {
    "Beit": "beit data2vec-vision",
    "Bit": "bit dinov2 focalnet hiera",
    "Blip": "blip blip-2 instructblip",
    "ChineseCLIP": "chinese_clip",
    "CLIP": "altclip clip git groupvit",
    "ConvNext": "convnext convnextv2 cvt regnet resnet",
    "DeiT": "deit",
    "Levit": "levit",
    "MobileNetV1": "mobilenet_v1",
    "MobileNetV2": "mobilenet_v2",
    "PoolFormer": "poolformer",
    "Pvt": "pvt pvt_v2",
    "Segformer": "segformer upernet",
    "Siglip": "siglip",
    "ViT": "clipseg dinat ijepa swiftformer swin swinv2 vit vit_mae vit_msn",
}
FOR_MODEL_TYPE = {kind: name for name, kinds in _MODEL_TYPES.items() for kind in kinds.split()}
