"""Several views of each image, from one decoding."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import integer
from feedline._buffers import allocate
from feedline._native import image as native
from feedline._threading import cached_property
from feedline.dataset._chunk import Chunk
from feedline.dataset._context import Context, Execution, Origin
from feedline.dataset._info import PipelineInfo
from feedline.dataset._map_transform import MapTransform
from feedline.dataset._ragged import Indices
from feedline.dataset._random import fold
from feedline.dataset._source import Column
from feedline.dataset._stages import Wanted
from feedline.dataset._transform import Key, Transform
from feedline.image._augmenting import Drawing, needing_levels
from feedline.image._box_forms import as_keys
from feedline.image._canvas import Room
from feedline.image._decode import Decode
from feedline.image._decode_batch import blank_column
from feedline.image._doubts import Doubts, Findings
from feedline.image._encoded import EncodedImages, encoded_spans, sound_rows
from feedline.image._left_behind_stage import LeftBehindStage
from feedline.image._picture import Bands
from feedline.image._plans import Plans
from feedline.image._rendering import only_bands
from feedline.image._sizes import set_fields

# The arguments that say what is decoded, and how.
_SHARED = ("key", "channels", "_bits", "exif", "dct", "fancy_upsampling", "fast", "alpha_on_white")


@dataclass(frozen=True)
class Views(Transform):
    """Decode each image once, and make several views of it, as SimCLR and DINO need.

    Each view has random draws of its own. The views replace the encoded image. They take no masks,
    boxes or points.

    Args:
        views: A dict from the name of each new column to a `Decode`, or to a list of them. A list's
            results must have one shape and type, and a batch holds them as `(batch, views, ...)`.
            All the `Decode` steps must agree on `key`, `channels`, `bits`, `exif`, `dct`,
            `fancy_upsampling`, `fast` and `alpha_on_white`.
        seed: With the epoch, the example's index and each view's own seed, it decides every draw.

    Example:
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 48), "orange").save("photo.jpg")
        >>> large = fl.image.Decode(crop=fl.image.RandomResizedCrop(32))
        >>> small = fl.image.Decode(crop=fl.image.RandomResizedCrop(16))
        >>> views = fl.image.Views({"global": large, "local": [small] * 8})
        >>> batch = fl.read_images(["photo.jpg"]).map(views).batch(1)[0]
        >>> batch["global"].shape, batch["local"].shape
        ((1, 32, 32, 3), (1, 8, 16, 16, 3))
    """

    views: Mapping[Key, Decode | Sequence[Decode]]
    _: KW_ONLY
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.views, Mapping) or not self.views:
            raise TypeError(f"views must be a dict of names and Decodes, not {self.views!r}")
        outputs = as_keys("views", list(self.views))
        set_fields(self, views={name: _checked(name, self.views[name]) for name in outputs})
        decodes = self._decodes
        for name in _SHARED:
            if len(values := dict.fromkeys(getattr(each, name) for each in decodes)) > 1:
                raise ValueError(
                    f"the views are decoded once, so they need the same {name.lstrip('_')}, "
                    f"not {' and '.join(map(repr, values))}"
                )
        set_fields(
            self,
            inputs=(decodes[0].key,),
            outputs=outputs,
            seed=integer("seed", self.seed),
            random=any(each.random for each in decodes),
        )

    def __hash__(self) -> int:
        return hash((frozenset(self.views.items()), self.seed))

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> MapTransform:
        return _ViewsStage(before, self, seed, self._decodes)

    @cached_property
    def _doubts(self) -> Doubts:
        """The doubts of calls outside a pipeline."""
        return Doubts()

    @property
    def _decodes(self) -> list[Decode]:
        return [each for entry in self.views.values() for each in _listed(entry)]

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        column = columns[self.inputs[0]]
        images = self._read_headers(column, context)
        bands = None
        if self._decodes[0].channels == "all":
            if not (kinds := images.by_bands()):
                return {name: _blank(entry, context.rows) for name, entry in self.views.items()}
            bands = only_bands(kinds)
        keys = context._random_keys() if self.random else np.zeros(context.rows, np.int64)
        made: dict[Any, Column] = {}
        runs: list[_Run] = []
        for name, entry in self.views.items():
            named = fold(keys, int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:8]))
            stack = None
            if not isinstance(entry, Decode):
                stack = _stack(entry, bands, context.rows)
            for decode, group in groupby(enumerate(_listed(entry)), lambda pair: pair[1]):
                places = np.array([place for place, _ in group])
                runs.append(_Run(name, decode, bands, places, stack, images.sizes, named, context))
        regions = _share_regions(runs, images)
        drawings = [run.drawing(sound_rows(context)) for run in runs]
        pairs = list(zip(runs, drawings, strict=True))
        images.draw_views([(each.first, run.rendering.prepare) for run, each in pairs], regions)
        for run, drawing in pairs:
            canvas = drawing.finish(sound_rows(context).repeat(run.count), context)
            if run.stack is None:
                canvas.values = run.rendering.finish(canvas.values)
                made[run.name] = canvas.column(run.decode._geometry.fixed_size)
            findings = Findings(run.decode._doubts)
            run.decode._judge_normalize(column, images, context, findings)
            findings.tell()
        stacked = {run.name: (run.rendering, run.stack) for run in runs if run.stack is not None}
        made |= {name: rendering.finish(stack) for name, (rendering, stack) in stacked.items()}
        return {name: made[name] for name in self.outputs}

    def _read_headers(self, column: Column, context: Context) -> EncodedImages:
        decodes = self._decodes
        operations = [step for each in decodes for step in each._geometry.augment]
        options = decodes[0]._options._replace(
            max_samples=min(each.max_samples for each in decodes),
            needs_levels=needing_levels(operations, knows_type=decodes[0].channels == "all"),
            native_jpeg=all(each._options.native_jpeg for each in decodes),
        )
        return EncodedImages(encoded_spans(self.inputs[0], column), options, context)


class _ViewsStage(LeftBehindStage):
    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        self._check_left_behind(chunk, wanted, origin)
        return super().apply(chunk, wanted, origin, execution)


class _Run:
    """Neighbouring views that have one `Decode`. Its plans have `count` rows for each example."""

    def __init__(
        self,
        name: Key,
        decode: Decode,
        bands: Bands | None,
        places: Indices,
        stack: NDArray[Any] | None,
        sizes: Indices,
        keys: Indices,
        context: Context,
    ) -> None:
        self.name, self.decode, self.count = name, decode, len(places)
        self.rendering, self.stack, self._room = decode._rendering(bands), stack, None
        keys = fold(keys.repeat(self.count), np.tile(places, context.rows), decode.seed)
        own = Context(len(keys), keys=keys.copy)
        self.plans = decode._plan(sizes.repeat(self.count, axis=0), self.rendering.setting, own)
        for row, error in own._errors.items():
            context.fail(row // self.count, error)
        if stack is not None:
            numbers = np.arange(context.rows)[:, None] * stack.shape[1] + places
            self._room = Room(stack.reshape(-1), numbers.ravel() * math.prod(stack.shape[2:]))

    def drawing(self, sound: NDArray[np.bool_]) -> Drawing:
        rows = sound.repeat(self.count)
        return Drawing(self.rendering.style, self.plans, self.rendering.source, rows, self._room)


def _share_regions(runs: list[_Run], images: EncodedImages) -> Plans:
    """Return plans that decode what all views of a JPEG need, and point the views into that."""
    rows = len(images.sizes)
    regions = Plans.whole(images.sizes)
    regions.orientation[:] = images.orientations
    decodes = [run.decode for run in runs]
    if all(each.fast and each._filter != native.Filter.NEAREST for each in decodes):
        most = [run.plans.most_shrink().reshape(rows, run.count) for run in runs]
        regions.shrink[:] = np.where(images.native, np.hstack(most).min(axis=1), 1)
        for run in runs:
            run.plans.reduce(regions.shrink.repeat(run.count))
    starts = np.hstack([run.plans.start.reshape(rows, run.count, 2) for run in runs])
    lengths = np.hstack([run.plans.length.reshape(rows, run.count, 2) for run in runs])
    regions.start[:] = starts.min(axis=1) * images.native[:, None]
    regions.length[:] = (starts + lengths).max(axis=1) - regions.start
    regions.resized[:] = regions.size[:] = regions.canvas[:] = regions.length
    for run in runs:
        run.plans.start -= regions.start.repeat(run.count, axis=0)
        run.plans.orientation[:] = np.where(images.native, 1, images.orientations).repeat(run.count)
    return regions


def _listed(entry: Decode | Sequence[Decode]) -> Sequence[Decode]:
    return [entry] if isinstance(entry, Decode) else entry


def _shape(decode: Decode) -> tuple[int, ...]:
    """The shape of a view, with 0 for channels that only the files can tell."""
    size = decode._geometry.fixed_size
    if size and decode.channels == "all":
        return tuple(blank_column(decode, 1)[0].shape)
    return decode._style().shape(*size) if size else ()


def _stack(decodes: Sequence[Decode], bands: Bands | None, rows: int) -> NDArray[Any]:
    """Room for these views of each image."""
    style, *others = (each._rendering(bands).style for each, _ in groupby(decodes))
    if any(other.dtype != style.dtype for other in others):
        raise ValueError(f'stacked views of {bands} must all be resized, or have dtype="float32"')
    size = decodes[0]._geometry.fixed_size
    assert size is not None
    return allocate((rows, len(decodes), *style.shape(*size)), style.dtype)


def _blank(entry: Decode | Sequence[Decode], rows: int) -> Column:
    if isinstance(entry, Decode):
        return blank_column(entry, rows)
    return blank_column(entry[0], rows, len(entry))


def _checked(name: Key, entry: Any) -> Decode | tuple[Decode, ...]:
    decodes = tuple(entry) if isinstance(entry, tuple | list) else (entry,)
    if not decodes or not all(isinstance(each, Decode) for each in decodes):
        raise TypeError(f"the view {name!r} must be a Decode or a list of them, not {entry!r}")
    for each in decodes:
        if type(each).apply is not Decode.apply:
            raise TypeError(f"Views cannot call the apply of {type(each).__name__}")
        if each._followers.keys or each.channels == "mask":
            raise ValueError(
                f"the view {name!r} has masks, boxes or points, which Views leaves out"
            )
    if isinstance(entry, Decode):
        return entry
    if not all(map(_shape, decodes)):
        raise ValueError(
            f"the views in {name!r} are stacked, so each needs a crop, a pad or a size"
        )
    if len(forms := dict.fromkeys(f"{each._dtype} {_shape(each)}" for each in decodes)) > 1:
        raise ValueError(
            f"the views in {name!r} are stacked, but they are {' and '.join(forms)}. "
            "Give each kind a name of its own."
        )
    return decodes
