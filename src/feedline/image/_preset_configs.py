"""Finding a model's config, and telling which library it is for."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from feedline.image._decode import Decode
from feedline.image._preset_processors import FOR_MODEL_TYPE
from feedline.image._preset_timm import is_timm_config, timm_decode
from feedline.image._preset_transformers import TYPE_KEYS, is_processor_config, processor_decode
from feedline.image._preset_values import Config

# In the order in which transformers looks, each with the key that it must have.
_FILES = {
    "processor_config.json": "image_processor",
    "preprocessor_config.json": None,
    "config.json": None,
}


def decode_for_config(config: Config) -> Decode:
    for key in ("pretrained_cfg", "image_processor"):
        if isinstance(config.get(key), Mapping):
            return decode_for_config(config[key])
    if any(key in config for key in TYPE_KEYS) and "model_type" not in config:
        return processor_decode(config)
    if is_timm_config(config):
        return timm_decode(config)
    if is_processor_config(config) and "model_type" not in config:
        return processor_decode(config)
    raise ValueError(
        "this is neither timm's data config, with keys such as input_size and mean, nor a "
        "preprocessor_config.json, with keys such as size and image_mean"
    )


def decode_for_path(path: Path) -> Decode:
    """The `Decode` for a JSON file, or for the folder of a model."""
    file = _file_in(path) if path.is_dir() else path
    config = _read(file)
    if is_processor_config(config) and all(config.get(key) is None for key in TYPE_KEYS):
        config = {**config, **_type_from_model(file.with_name("config.json"))}
    try:
        return decode_for_config(config)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file}: {error}") from None


def _file_in(folder: Path) -> Path:
    for name, key in _FILES.items():
        if (file := folder / name).is_file() and (key is None or key in _read(file)):
            return file
    # A misspelt preset may be the name of a folder by chance, and an unknown name is a ValueError.
    raise ValueError(
        f"{str(folder)!r} is not in fl.image.MODELS, and that folder has no "
        "preprocessor_config.json or config.json"
    )


def _read(file: Path) -> Config:
    try:
        config = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"{file} must hold a JSON object, not {config!r:.60}")
    return config


def _type_from_model(file: Path) -> Config:
    """The `image_processor_type` that the model's own config implies, if there is one."""
    model = _read(file) if file.is_file() else {}
    if name := model.get("image_processor_type"):
        return {"image_processor_type": name}
    if (kind := model.get("model_type")) is None:
        return {}
    if str(kind) not in FOR_MODEL_TYPE:
        raise ValueError(f"{file}: preset does not know the image processor of model_type={kind!r}")
    return {"image_processor_type": f"{FOR_MODEL_TYPE[kind]}ImageProcessor"}
