"""Stands in for `official.vision.data.tfrecord_lib` of the TensorFlow Model Garden."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from feedline._arguments import integer, one_of
from feedline._errors import printable
from feedline.formats.tfrecord._encode import encode_payload
from feedline.formats.tfrecord._writer import write_tfrecord
from feedline.image._display import to_png
from feedline.storage._remote import Options, redact
from feedline.storage._report import Skip

__all__ = [
    "Example",
    "Features",
    "check_and_make_dir",
    "convert_to_feature",
    "encode_mask_as_png",
    "image_info_to_feature_dict",
    "read_image",
    "write_tf_record_dataset",
]

_Feature = dict[str, dict[str, list[Any]]]
_ACCEPTED = {
    "int64": (int, np.integer, np.bool_),
    "float": (float, np.floating, int, np.integer, np.bool_),
    "bytes": (bytes, bytearray, memoryview, str),
}
_VALUE_TYPES = [name + ending for name in _ACCEPTED for ending in ("", "_list")]
_LOG_EVERY = 100
_log = logging.getLogger(__name__)


@dataclass
class Features:
    """Stands in for `tf.train.Features`."""

    feature: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Example:
    """Stands in for `tf.train.Example`."""

    features: Features = field(default_factory=Features)

    def SerializeToString(self) -> bytes:
        """The payload of a record."""
        return encode_payload(self.features.feature)


def convert_to_feature(value: Any, value_type: str | None = None) -> _Feature:
    """A feature, as a dict that both our `Features` and TensorFlow's accept.

    `value_type` is "bytes", "int64" or "float", each also with "_list". Without it, a list
    that holds any float is stored as floats.
    """
    if isinstance(value, np.ndarray):
        values = list(value.ravel())
    else:
        values = list(value) if isinstance(value, list | tuple | range) else [value]
    if value_type is not None:
        names = [one_of("value_type", value_type, _VALUE_TYPES).removesuffix("_list")]
    elif values:
        names = list(_ACCEPTED)
    else:
        raise ValueError("an empty list has no type: pass value_type, such as 'float_list'")
    types = set(map(type, values))
    for name in names:
        if all(issubclass(each, _ACCEPTED[name]) for each in types):
            plain: Callable[[Any], Any] = {"int64": int, "float": float}.get(name, _as_bytes)
            return {f"{name}_list": {"value": list(map(plain, values))}}
    found = " and ".join(sorted(each.__name__ for each in types))
    raise ValueError(f"cannot make a feature of type {' or '.join(names)} from {found}")


def _as_bytes(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


def image_info_to_feature_dict(
    height: int, width: int, filename: str, image_id: Any, encoded_str: bytes, encoded_format: str
) -> dict[str, _Feature]:
    """The seven features that describe an image."""
    values = {
        "image/height": height,
        "image/width": width,
        "image/filename": filename,
        "image/source_id": str(image_id),
        "image/key/sha256": hashlib.sha256(encoded_str).hexdigest(),
        "image/encoded": encoded_str,
        "image/format": encoded_format,
    }
    return {key: convert_to_feature(value) for key, value in values.items()}


def read_image(image_path: str | os.PathLike[str]) -> NDArray[Any]:
    """An image's pixels as stored: a palette image gives its indices."""
    with Image.open(image_path) as image:
        return np.array(image)


def encode_mask_as_png(mask: ArrayLike) -> bytes:
    """A mask as PNG, with every value kept: 8 bits deep, or 16 where it needs them."""
    array = np.asarray(mask)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype not in (np.bool_, np.uint8, np.uint16):
        if not np.all((array >= 0) & (array <= 65535)) or np.any(array % 1):
            raise ValueError("a PNG mask holds whole numbers from 0 to 65535")
        array = array.astype(np.uint8 if array.max(initial=0) < 256 else np.uint16)
    return to_png(Image.fromarray(array))


def check_and_make_dir(directory: str | os.PathLike[str]) -> None:
    """Make a folder and its parents, unless it is there."""
    # Scripts pass `os.path.dirname(output)`, which may be empty. Object stores have no folders.
    if os.fspath(directory) and "://" not in os.fspath(directory):
        os.makedirs(directory, exist_ok=True)


def write_tf_record_dataset(
    output_path: str | os.PathLike[str],
    annotation_iterator: Iterable[Any],
    process_func: Callable[..., tuple[Any, int]],
    num_shards: int,
    multiple_processes: int | None = None,
    unpack_arguments: bool = True,
    *,
    storage_options: Options | None = None,
) -> int:
    """Write `{output_path}-%05d-of-%05d.tfrecord`, in place of any earlier shards.

    `process_func` returns an example and the number of annotations that it skipped; the sum of
    those is returned. `multiple_processes` is None for one a core, and 0 for none.
    `output_path` may be a URL, with fsspec's `storage_options`.
    """
    if not callable(process_func):
        raise TypeError(f"process_func must be a function, not {process_func!r}")
    if multiple_processes is not None:
        integer("multiple_processes", multiple_processes)

    def process(item: Any) -> list[Any]:
        made = process_func(*item) if unpack_arguments else process_func(item)
        if not isinstance(made, tuple | list) or len(made) != 2:
            raise TypeError(
                f"process_func must return (example, skipped), not {type(made).__name__}"
            )
        example, skipped = made
        # The script gives only a count, which travels in the place of an id.
        return [example, Skip("annotations", int(skipped), partial=True)] if skipped else [example]

    report = write_tfrecord(
        _logged(annotation_iterator),
        output_path,
        shards=integer("num_shards", num_shards, 1),
        process=process,
        workers=multiple_processes,
        processes=True,
        overwrite=True,
        storage_options=storage_options,
    )
    skipped: int = sum(count for counts in report.skipped_parts.values() for count in counts)
    _log.info(
        "Wrote %d records to %s, and skipped %d annotations.",
        report.records,
        printable(redact(os.fspath(output_path))),
        skipped,
    )
    return skipped


def _logged(items: Iterable[Any]) -> Iterator[Any]:
    for position, item in enumerate(items):
        if position % _LOG_EVERY == 0:
            _log.info("On image %d", position)
        yield item
