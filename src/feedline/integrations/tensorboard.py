"""Images in TensorBoard, without TensorFlow."""

from __future__ import annotations

import itertools
import os
import socket
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer, one_of
from feedline._extras import require
from feedline.augment._operation import Layout
from feedline.dataset._elements import to_numpy
from feedline.formats.tfrecord._encode import encode_record
from feedline.image._display import to_levels, to_picture, to_png
from feedline.storage._publish import writing

__all__ = ["ImageWriter", "log_images"]

_Batch = TypeVar("_Batch")


class ImageWriter:
    """Write images to a new TensorBoard event file, in which each is visible at once.

    This needs the extra `tensorboard`, and never imports TensorFlow.

    Args:
        logdir: A local folder for the event file. It is made if it is missing.

    Example:
        >>> from pathlib import Path
        >>> from feedline.integrations.tensorboard import ImageWriter
        >>> writer = ImageWriter("logs")
        >>> writer.write(np.zeros((8, 3, 32, 32)), step=0, name="output", layout="CHW")
        >>> writer.close()
        >>> [path.name for path in Path("logs").iterdir()]
        ['events.out.tfevents...']
    """

    def __init__(self, logdir: str | os.PathLike[str]) -> None:
        # TensorBoard's own writer imports TensorFlow if it is installed, so use only its messages.
        self._event = _event_type()
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{uuid.uuid4().hex}"
        self._path = _local_folder(logdir) / name
        with writing(self._path.parent):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("xb")
        self._append(self._event(wall_time=time.time(), file_version="brain.Event:2"))

    def write(
        self, images: Any, step: int, *, name: str = "batch", count: int = 3, layout: Layout = "HWC"
    ) -> None:
        """Log the first images of a batch.

        `uint8` is shown as it is. Any other dtype is scaled, image by image.

        Args:
            images: A batch of images, as an array, a PyTorch tensor or a `Ragged`.
            step: The step at which TensorBoard shows them.
            name: The start of each tag. The tags are `NAME/image/0`, `NAME/image/1` and so on,
                or `NAME/image` if `count` is 1.
            count: How many images to log, from the start of the batch.
            layout: "HWC" if the channels come last, or "CHW" if they come first. An image has
                1, 3 or 4 channels, or no axis for them.
        """
        _check(name, count, layout)
        event = self._event(wall_time=time.time(), step=integer("step", step))
        for place, image in enumerate(itertools.islice(images, count)):
            levels = to_levels(_channels_last(image, layout))
            tag = f"{name}/image/{place}" if count > 1 else f"{name}/image"
            stored = event.summary.value.add(tag=tag).image
            stored.height, stored.width, stored.colorspace = levels.shape
            stored.encoded_image_string = to_png(to_picture(levels))
        self._append(event)

    def close(self) -> None:
        """Close the event file. Leaving a `with` block does the same."""
        with writing(self._path):
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _append(self, event: Any) -> None:
        with writing(self._path):
            self._file.write(encode_record(event))
            self._file.flush()


def log_images(
    batches: Iterable[_Batch],
    logdir: str | os.PathLike[str],
    *,
    key: str | int = "image",
    count: int = 3,
    name: str = "batch",
    layout: Layout = "HWC",
    every: int = 1,
    first_step: int = 0,
) -> Iterator[_Batch]:
    """Log the first images of each batch to TensorBoard as your loop takes the batches.

    `uint8` is shown as it is. Any other dtype is scaled, image by image. This needs the extra
    `tensorboard`, and never imports TensorFlow.

    Args:
        batches: A batched dataset, or any other iterable of batches.
        logdir: A local folder for the event file. It is made if it is missing.
        key: The images' column in a dict, or their place in a tuple. For a tuple, the default
            means the first place.
        name: The start of each tag. The tags are `NAME/image/0`, `NAME/image/1` and so on,
            or `NAME/image` if `count` is 1.
        count: How many images to log, from the start of the batch.
        layout: "HWC" if the channels come last, or "CHW" if they come first. An image has
            1, 3 or 4 channels, or no axis for them.
        every: Log only the steps that are multiples of this. Images are encoded on the thread of
            your loop, so each logged step costs it some time.
        first_step: The step of the first batch, for a later epoch or a resumed run.

    Returns:
        An iterator over the same batches, unchanged.

    Example:
        >>> from feedline.integrations.tensorboard import log_images
        >>> batches = fl.from_arrays({"image": np.zeros((6, 32, 32, 3), "uint8")}).batch(4)
        >>> [batch["image"].shape for batch in log_images(batches, "logs", count=2)]
        [(4, 32, 32, 3), (2, 32, 32, 3)]
    """
    _check(name, count, layout)
    _event_type()
    folder, every = _local_folder(logdir), integer("every", every, 1)
    steps = enumerate(batches, integer("first_step", first_step))

    def logged() -> Iterator[_Batch]:
        with ImageWriter(folder) as writer:
            for step, batch in steps:
                if step % every == 0:
                    writer.write(_images(batch, key), step, name=name, count=count, layout=layout)
                yield batch

    return logged()


def _event_type() -> Any:
    return require("tensorboard.compat.proto.event_pb2", "tensorboard", "Logging images").Event


def _local_folder(logdir: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(logdir):
        raise ValueError("logdir must be a local folder, not a URL")
    return Path(logdir).expanduser().absolute()


def _check(name: str, count: int, layout: Layout) -> None:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}")
    integer("count", count, 1)
    one_of("layout", layout, get_args(Layout))


def _images(batch: Any, key: str | int) -> Any:
    if isinstance(batch, Mapping):
        return batch[one_of("key", key, batch)]
    if isinstance(batch, tuple | list):
        return batch[0 if key == "image" else int(one_of("key", key, range(len(batch))))]
    return batch


def _channels_last(image: Any, layout: Layout) -> NDArray[Any]:
    given: NDArray[Any] = np.asarray(to_numpy(image))
    if given.dtype.kind not in "biufc":
        raise TypeError("images must be arrays of numbers: decode them with fl.image.Decode")
    moved = np.moveaxis(given, 0, -1) if layout == "CHW" and given.ndim == 3 else given
    pixels = moved[..., None] if moved.ndim == 2 else moved
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4) or not pixels.size:
        raise ValueError(
            f"an image must have a height, a width and 1, 3 or 4 channels, and this one is "
            f'{given.shape} with layout="{layout}". Pass a whole batch, and its layout.'
        )
    return pixels
