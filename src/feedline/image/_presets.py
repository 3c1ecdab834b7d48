"""The preprocessing that well-known models were trained with."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

from feedline._arguments import hint
from feedline.image._decode import Decode
from feedline.image._normalize import NormalizeName
from feedline.image._preset_configs import decode_for_config, decode_for_path
from feedline.image._sizes import RandomResizedCrop

Model = Literal[
    "resnet_v1",
    "resnet_v2",
    "inception_v3",
    "mobilenet_v1",
    "mobilenet_v2",
    "efficientnet_b0",
    "efficientnet_b3",
    "torchvision",
]
# For each model: the short side after resizing, the side of the crop, and the normalisation.
_PRESETS: dict[str, tuple[int, int, NormalizeName | None]] = {
    "resnet_v1": (256, 224, "caffe"),
    "resnet_v2": (342, 299, "tf"),
    "inception_v3": (342, 299, "tf"),
    "mobilenet_v1": (256, 224, "tf"),
    "mobilenet_v2": (256, 224, "tf"),
    "efficientnet_b0": (256, 224, None),
    "efficientnet_b3": (342, 300, None),
    "torchvision": (256, 224, "torch"),
}
#: The names of the models that `preset` knows without a config.
MODELS: tuple[Model, ...] = get_args(Model)


class ConfigObject(Protocol):
    """timm's `PretrainedCfg`, or an image processor of transformers."""

    def to_dict(self) -> Mapping[str, Any]: ...


def preset(
    model: Model | str | os.PathLike[str] | Mapping[str, Any] | ConfigObject,
    augment: bool = False,
    *,
    seed: int = 0,
    fast: bool = False,
) -> Decode:
    """Return the `Decode` that prepares images for a pretrained model.

    To change one of its settings, use `dataclasses.replace(preset(model), dtype="float16")`.

    Args:
        model: A name in `MODELS`, or the model's own config. That is timm's data config or
            `pretrained_cfg`, or transformers' image processor or preprocessor_config.json. A config
            may be a dict, a JSON file or the model's folder.
        augment: False gives the model's steps for evaluation. True takes a `RandomResizedCrop` and
            a random mirror in place of the resize and centre crop, and keeps the model's size,
            interpolation and normalisation.
        seed: The seed of the random crop and mirror.
        fast: Lets a large JPEG be decoded at 1/2, 1/4 or 1/8 of its size, which changes the pixels.

    Returns:
        A `Decode` from "image/encoded" to "image", which is `float32`. "torchvision" and configs
        put the channels first, and the other names put them last.

    Raises:
        ValueError: The name is unknown, or the config has a setting that feedline cannot follow.

    Example:
        >>> from PIL import Image
        >>> Image.new("RGB", (320, 240), "orange").save("photo.jpg")
        >>> image = fl.read_images(["photo.jpg"]).map(fl.image.preset("torchvision"))[0]["image"]
        >>> image.shape, image.dtype.name
        ((3, 224, 224), 'float32')
    """
    decode = replace(_for_evaluation(model), seed=seed, fast=fast)
    if not isinstance(augment, bool):
        raise TypeError(f"augment must be True or False, not {augment!r}")
    if not augment:
        return decode
    if (size := decode._geometry.fixed_size) is None:
        raise ValueError("augment=True needs a size to crop to, and this config fixes none")
    return replace(decode, resize=None, crop=RandomResizedCrop(size), mirror=True, pad=None, fill=0)


def _for_evaluation(model: Any) -> Decode:
    if isinstance(model, str) and model in _PRESETS:
        return _named(model)
    if hasattr(model, "to_dict"):
        model = model.to_dict()
    if isinstance(model, Mapping):
        return decode_for_config(model)
    if isinstance(model, os.PathLike) or (isinstance(model, str) and _is_path(model)):
        return decode_for_path(Path(model).expanduser())
    raise ValueError(
        f"model must be one of {', '.join(map(repr, MODELS))}, not {model!r:.200}"
        f"{hint(model, MODELS) or '.'} It may also be a model's config: a dict, or a JSON file or "
        "a folder on this machine."
    )


def _is_path(text: str) -> bool:
    return text.lower().endswith(".json") or os.path.exists(os.path.expanduser(text))


def _named(model: str) -> Decode:
    short_side, crop, normalize = _PRESETS[model]
    tensorflow = model != "torchvision"
    return Decode(
        resize=short_side,
        crop=crop,
        antialias=not tensorflow,
        rounding="tensorflow" if tensorflow else "torchvision",
        normalize=normalize,
        layout="HWC" if tensorflow else "CHW",
        dtype="float32",
        dct="fast" if tensorflow else "accurate",
        fancy_upsampling=not tensorflow,
    )
