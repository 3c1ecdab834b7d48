"""Stands in for `official.vision.data.tfrecord_lib` of the TensorFlow Model Garden."""

from __future__ import annotations

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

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
_ValueType = Literal["int64", "int64_list", "float", "float_list", "bytes", "bytes_list"]
_LOG_EVERY = 100
_log = logging.getLogger(__name__)


@dataclass
class Features:
    """The features of an `Example`, in place of `tf.train.Features`.

    Args:
        feature: A dict from each key to what `convert_to_feature` gave, or to a `tf.train.Feature`.

    Example:
        >>> from feedline.compat import tfrecord_lib
        >>> tfrecord_lib.Features(feature={"label": tfrecord_lib.convert_to_feature(3)}).feature
        {'label': {'int64_list': {'value': [3]}}}
    """

    feature: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Example:
    """One record to write, in place of `tf.train.Example`.

    Args:
        features: The record's `Features`.

    Example:
        >>> from feedline.compat import tfrecord_lib
        >>> features = tfrecord_lib.Features({"label": tfrecord_lib.convert_to_feature(3)})
        >>> record = tfrecord_lib.Example(features=features).SerializeToString()
        >>> report = fl.write_tfrecord([record], "train")
        >>> int(fl.read_tfrecord("train@1")[0]["label"])
        3
    """

    features: Features = field(default_factory=Features)

    def SerializeToString(self) -> bytes:
        """Encode the example as the bytes of a `tf.train.Example`."""
        return encode_payload(self.features.feature)


def convert_to_feature(value: Any, value_type: _ValueType | None = None) -> _Feature:
    """Turn a value or a list of values into a feature.

    Args:
        value: A number, `bytes` or a `str`, or a list or array of them. An array is flattened.
        value_type: The type to store: "bytes", "int64" or "float", each with or without "_list".
            With None it is taken from the values, and a list with any float is stored as floats. An
            empty list needs a type.

    Returns:
        A dict that both this module's `Features` and TensorFlow's accept as a feature.

    Example:
        >>> from feedline.compat import tfrecord_lib
        >>> tfrecord_lib.convert_to_feature([1, 2.5])
        {'float_list': {'value': [1.0, 2.5]}}
    """
    if isinstance(value, np.ndarray):
        values = list(value.ravel())
    else:
        values = list(value) if isinstance(value, list | tuple | range) else [value]
    if value_type is not None:
        names = [one_of("value_type", value_type, get_args(_ValueType)).removesuffix("_list")]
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
    """Make the seven features that describe an image.

    Args:
        height: The height in pixels, for `image/height`.
        width: The width in pixels, for `image/width`.
        filename: The file's name, for `image/filename`.
        image_id: Any id, whose text goes to `image/source_id`.
        encoded_str: The file's bytes, for `image/encoded`. Their hash goes to `image/key/sha256`.
        encoded_format: The name of the format, such as "jpg", for `image/format`.

    Returns:
        A dict from those keys to features, to which you can add more.

    Example:
        >>> from feedline.compat import tfrecord_lib
        >>> features = tfrecord_lib.image_info_to_feature_dict(48, 64, "a.jpg", 7, b"...", "jpg")
        >>> features["image/source_id"]
        {'bytes_list': {'value': [b'7']}}
    """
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
    """Read an image file's pixels as they are stored. A palette image gives its indices.

    Args:
        image_path: The path of the file.

    Returns:
        An array of `(H, W)`, or of `(H, W, C)` if the image has several channels.

    Example:
        >>> from PIL import Image
        >>> from feedline.compat import tfrecord_lib
        >>> Image.new("L", (3, 2), 7).save("mask.png")
        >>> tfrecord_lib.read_image("mask.png").tolist()
        [[7, 7, 7], [7, 7, 7]]
    """
    with Image.open(image_path) as image:
        return np.array(image)


def encode_mask_as_png(mask: ArrayLike) -> bytes:
    """Encode a mask as a PNG that keeps every value, with 16 bits if 8 are too few.

    Args:
        mask: An array of `(H, W)` or `(H, W, 1)`, with booleans or whole numbers from 0 to 65535.

    Returns:
        The bytes of the PNG file.

    Example:
        >>> from pathlib import Path
        >>> from feedline.compat import tfrecord_lib
        >>> size = Path("mask.png").write_bytes(tfrecord_lib.encode_mask_as_png([[0, 300]]))
        >>> tfrecord_lib.read_image("mask.png").tolist()
        [[0, 300]]
    """
    array = np.asarray(mask)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype not in (np.bool_, np.uint8, np.uint16):
        if not np.all((array >= 0) & (array <= 65535)) or np.any(array % 1):
            raise ValueError("a PNG mask holds whole numbers from 0 to 65535")
        array = array.astype(np.uint8 if array.max(initial=0) < 256 else np.uint16)
    return to_png(Image.fromarray(array))


def check_and_make_dir(directory: str | os.PathLike[str]) -> None:
    """Make a folder and its parents, unless it exists.

    Args:
        directory: The folder's path. For an empty path or a URL, nothing is done.

    Example:
        >>> import os
        >>> from feedline.compat import tfrecord_lib
        >>> tfrecord_lib.check_and_make_dir("out/shards")
        >>> os.path.isdir("out/shards")
        True
    """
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
    """Write shards named `OUTPUT_PATH-00000-of-0000N.tfrecord`, in place of any earlier ones.

    Args:
        output_path: The path up to the shard's number. It may be a URL, which needs the extra
            `remote`.
        annotation_iterator: The items to write, one for each example.
        process_func: A function that turns an item into `(example, skipped)`, where `skipped` is
            the number of annotations that it left out.
        num_shards: The number of shards, which take the examples in turn.
        multiple_processes: How many processes run `process_func`. None means one for each core, and
            0 runs it in this process.
        unpack_arguments: Whether to call `process_func(*item)`, in place of `process_func(item)`.
        storage_options: Settings for the fsspec file system of a URL, such as credentials.

    Returns:
        The total number of skipped annotations.

    Example:
        >>> from feedline.compat import tfrecord_lib
        >>> def annotate(label, skipped):
        ...     features = {"label": tfrecord_lib.convert_to_feature(label)}
        ...     return tfrecord_lib.Example(tfrecord_lib.Features(features)), skipped
        >>> items = [(7, 0), (8, 2), (9, 1)]
        >>> tfrecord_lib.write_tf_record_dataset("val", items, annotate, 2, multiple_processes=0)
        3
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
