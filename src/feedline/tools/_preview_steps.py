"""What a pipeline's steps tell `fl.preview` that its values do not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.augment import Mixup
from feedline.dataset._dataset import Dataset
from feedline.dataset._map_function import MapFunction
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._source import BuiltinSource
from feedline.dataset._stages import Stage
from feedline.dataset._stream import Stream
from feedline.dataset._transform import Key, Transform
from feedline.dataset.indexed._join import Join
from feedline.dataset.indexed._node import Apply, Node
from feedline.dataset.streaming._apply import StreamApply
from feedline.dataset.streaming._sources import FromDataset
from feedline.image import Decode, Views
from feedline.image._normalize import Normalize, as_normalize
from feedline.image._transform import ImageTransform
from feedline.tools._keys import as_text, entries, text_key
from feedline.tools._preview_levels import Trust


@dataclass
class Hints:
    """Keys are as `preview` spells them. A later function may have changed or dropped any value."""

    #: For each column of images, the normalisation of its last step; the last step comes first.
    normalizations: dict[str, Normalize | None] = field(default_factory=dict)
    #: Whether a user's function comes after the last step that makes images.
    doubtful: bool = False
    #: The columns that are as a `Decode` made them from 8-bit levels, apart from mixing.
    exact: set[str] = field(default_factory=set)
    #: For each column of images or views that has every band of its files, the layout.
    banded: dict[str, str] = field(default_factory=dict)
    #: For each column of views, its `Decode` or the tuple of them.
    views: dict[str, Any] = field(default_factory=dict)
    #: For each column of points, whether they are fractions of the image.
    points: dict[str, bool] = field(default_factory=dict)
    #: The key of the labels that `Mixup` has made, and the names of the classes among them.
    mixed: str | None = None
    names: dict[int, str] = field(default_factory=dict)
    #: If the source gives volumes or their patches, the number of spatial axes. Otherwise 0.
    spatial: int = 0

    def normalization_of(self, key: str) -> Normalize | None:
        """That of the step which made this key. If it has been renamed, that of the last step."""
        return self.normalizations.get(key, next(iter(self.normalizations.values()), None))

    def trust_in(self, key: str) -> Trust:
        return "exact" if key in self.exact else "doubtful" if self.doubtful else "likely"


def hints_of(dataset: Dataset | Stream, count: int) -> Hints:
    """`count` is the number of examples whose classes need names."""
    hints = Hints(exact=_as_decoded(dataset._current), spatial=_spatial_axes(dataset._current))
    for node, stage in _stages(dataset._current):
        transform = stage.transform if isinstance(stage, MapTransform) else None
        if type(stage) is MapFunction and not hints.normalizations and not hints.views:
            hints.doubtful = True
        elif isinstance(transform, Mixup) and hints.mixed is None:
            hints.mixed = str(transform.label)
            hints.names = _class_names(node.child, hints.mixed, dataset._info.epoch, count)
        elif isinstance(transform, Views):
            hints.views = {str(key): entry for key, entry in transform.views.items()} | hints.views
            for key, entry in transform.views.items():
                _note_bands(hints, key, entry if isinstance(entry, Decode) else entry[0])
        elif isinstance(transform, ImageTransform):
            if isinstance(transform, Decode):
                _note_bands(hints, transform.to, transform)
            for points in transform._followers.points:
                hints.points.setdefault(str(points.key), bool(points.normalized))
            for key in (transform.to,) if isinstance(transform, Decode) else transform._image_keys:
                if hints.normalizations.get(str(key)) is None:
                    hints.normalizations[str(key)] = as_normalize(transform.normalize)
    return hints


def _spatial_axes(node: Any) -> int:
    """A join goes by its first part."""
    origin = node.origin
    while children := getattr(origin, "_children", None):
        origin = children[0].origin
    return origin.spatial_axes if isinstance(origin, BuiltinSource) else 0


def _note_bands(hints: Hints, key: Key, decode: Decode) -> None:
    if decode.channels == "all":
        hints.banded.setdefault(str(key), decode.layout)


def _as_decoded(last: Any) -> set[str]:
    """The keys of the images and views of 8 bits that no step after their `Decode` may change."""
    exact: dict[str, bool] = {}
    for _, stage in _stages(last):
        if type(stage) is MapFunction:
            break
        if isinstance(stage, MapTransform) and not isinstance(stage.transform, Mixup):
            for key in stage.transform.outputs:
                exact.setdefault(str(key), _decodes_8_bits(stage.transform, key))
    return {key for key in exact if exact[key]}


def _decodes_8_bits(transform: Transform, key: Key) -> bool:
    """Subclasses do not count, since they may change what they decode."""
    if type(transform) is Views:
        entry = transform.views[key]
        return (entry if isinstance(entry, Decode) else entry[0])._bits == 8
    return type(transform) is Decode and key == transform.to and transform._bits == 8


def _stages(node: Any) -> Iterator[tuple[Any, Stage]]:
    """Each step that runs a stage, from the last one back. A join leads to its first part."""
    while node is not None:
        if isinstance(node, Apply | StreamApply):
            yield node, node._stage if isinstance(node, Apply) else node.stage
        if isinstance(node, Join | FromDataset):
            node = node._children[0] if isinstance(node, Join) else node._node
        else:
            node = getattr(node, "child", None)


def _class_names(unmixed: Any, label: str, epoch: int, count: int) -> dict[int, str]:
    """Read the first batches again, since a soft label does not show whose name is beside it."""
    text = text_key(label, dict.fromkeys(unmixed.info.keys or ()))
    if text is None:
        return {}
    batches = Dataset(unmixed) if isinstance(unmixed, Node) else Stream(unmixed)
    names: dict[int, str] = {}
    with batches.select(label, text)._uncounted().prefetch(0)._iterate(epoch) as iterator:
        for batch in iterator:
            for value, name in zip(batch[label], batch[text], strict=True):
                number = np.ravel(value)
                if number.size == len(entries(name)) == 1 and number.dtype.kind in "iu":
                    names[int(number[0])] = as_text(entries(name)[0])
            if (count := count - len(batch[label])) <= 0:
                break
    return names
