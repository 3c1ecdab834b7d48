"""The preprocessing that well-known models were trained with."""

from __future__ import annotations

from feedline._arguments import one_of
from feedline.image._decode import Decode
from feedline.image._sizes import RandomResizedCrop

# For each model: the short side after resizing, the side of the crop, and the normalisation.
_PRESETS = {
    "resnet_v1": (256, 224, "caffe"),
    "resnet_v2": (342, 299, "tf"),
    "inception_v3": (342, 299, "tf"),
    "mobilenet_v1": (256, 224, "tf"),
    "mobilenet_v2": (256, 224, "tf"),
    "efficientnet_b0": (256, 224, None),
    "efficientnet_b3": (342, 300, None),
    "torchvision": (256, 224, "torch"),
}
#: The names that `preset` takes.
MODELS = tuple(_PRESETS)


def preset(model: str, augment: bool = False, *, seed: int = 0, fast: bool = False) -> Decode:
    """The `Decode` for a model: its centre crop, or with `augment` the usual training crop.

    `dataclasses.replace(preset(model), key="jpeg", dtype="float16")` gives a variant.
    """
    short_side, crop, normalize = _PRESETS[one_of("model", model, MODELS)]
    if not isinstance(augment, bool):
        raise TypeError(f"augment must be True or False, not {augment!r}")
    tensorflow = model != "torchvision"
    return Decode(
        resize=None if augment else short_side,
        crop=RandomResizedCrop(crop) if augment else crop,
        mirror=augment,
        antialias=not tensorflow,
        rounding="tensorflow" if tensorflow else "torchvision",
        normalize=normalize,
        layout="HWC" if tensorflow else "CHW",
        dtype="float32",
        dct="fast" if tensorflow else "accurate",
        fancy_upsampling=not tensorflow,
        seed=seed,
        fast=fast,
    )
