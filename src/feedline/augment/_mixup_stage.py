"""`Mixup` as a step of a pipeline, where it sees the other columns too."""

from __future__ import annotations

import copy
import importlib
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self

from feedline._errors import first_few, warn
from feedline.dataset._chunk import Chunk
from feedline.dataset._context import Context, Execution, MemoryOrigin, Origin
from feedline.dataset._elements import MissingKeyError, as_dict, like, to_numpy
from feedline.dataset._info import PipelineInfo
from feedline.dataset._later_stages import WatchfulStage
from feedline.dataset._map_transform import MapTransform, ids_of_call
from feedline.dataset._ragged import Ragged
from feedline.dataset._stages import Stage, Wanted

if TYPE_CHECKING:
    from feedline.augment._mixup import Mixup

_TARGETS = re.compile(
    r"(^|[/_.])(b?box(es)?|[xy]m(in|ax)|masks?|seg|segmaps?|segments|segmentations?"
    r"|(key)?points|landmarks|joints)($|[/_.])",
    re.IGNORECASE,
)
_LIKELY_KEYS = {
    "image": re.compile("(.*/)?(images?|img|pixels|pixel_values|x)", re.IGNORECASE),
    "label": re.compile("(.*[/_])?(labels?|targets?|class|cls|y)", re.IGNORECASE),
}


class MixupStage(MapTransform, WatchfulStage):
    """Hands over the mark of padding, and warns of targets that are not mixed."""

    def __init__(self, before: PipelineInfo, mixup: Mixup, seed: int) -> None:
        self._mixup = mixup
        if not before.batched:
            raise ValueError(
                "Mixup mixes the examples of a batch: map it after batch(). If a generator yields "
                "whole batches, call it on each of them, or use unbatch().batch(size)."
            )
        if before.keys is not None:
            self._check_keys(before.keys)
        super().__init__(before, mixup, seed)
        # The draws need it. Each forked worker would otherwise take a fifth of a second to load it.
        importlib.import_module("scipy.special")
        # A subclass needs the mark of padding too, so it is called as our own transforms are.
        self._builtin, self._known = True, before.keys
        self._used: Wanted = None
        self._in_place = self._warned_of_targets = self._warned_of_padding = False

    def owning(self, keys: frozenset[Any]) -> Self:
        owner = copy.copy(self)
        owner._in_place = self._mixup.image in keys
        return owner

    def followed_by(self, later: Stage, used: Wanted) -> Self:
        if used in (None, self._used):
            return self
        told = copy.copy(self)
        told._used = used
        return told

    def needs(self, wanted: Wanted) -> Wanted:
        if wanted is None or self._unwanted(wanted):
            return wanted
        # A later `select` must not hide the padding, which would change the result.
        if self._known is None:
            return None
        return wanted.union(self._inputs, {self._mixup.valid}.intersection(self._known))

    def apply(self, chunk: Chunk, wanted: Wanted, origin: Origin, execution: Execution) -> Chunk:
        for batch in () if self._unwanted(wanted) else chunk.items():
            columns = as_dict(batch)
            if self._known is None:
                self._check_keys(columns)
            if self.info.padded and not self._warned_of_padding:
                self._check_padding(columns)
            if not self._warned_of_targets:
                self._check_targets(columns, self._used if wanted is None else wanted)
        return super().apply(chunk, wanted, origin, execution)

    def _call_builtin(self, columns: dict[Any, Any], context: Context) -> Mapping[Any, Any]:
        keys = (*self._inputs, self._mixup.valid)
        given = {key: columns[key] for key in keys if key in columns}
        return self._mixup._run(given, context, self._in_place)

    def _check_keys(self, present: Collection[Any]) -> None:
        mixup = self._mixup
        needed = {"image": mixup.image, "label": mixup.label}
        if mixup.valid != "valid":
            needed["valid"] = mixup.valid
        for name, key in needed.items():
            if key not in present:
                raise MissingKeyError(
                    f"Mixup needs the key {key!r}.",
                    f"{_advice(name, present)} "
                    f"The keys present: {', '.join(map(repr, present)) or 'none'}.",
                )

    def _check_padding(self, present: Collection[Any]) -> None:
        if self._mixup.valid not in present:
            warn(
                "Mixup cannot tell padding rows from real ones, and mixes them: the column "
                "'valid' is gone. Keep it, and pass its key as valid if that has changed."
            )
            self._warned_of_padding = True

    def _check_targets(self, columns: dict[Any, Any], used: Wanted) -> None:
        keys = [
            key
            for key, column in columns.items()
            if isinstance(key, str)
            and key not in self._inputs
            and (used is None or key in used)
            and _TARGETS.search(key)
            and _has_values(column)
        ]
        # ImageNet's shards hold boxes that few programs use.
        if used is None and not any(str(key).startswith("image/object/class/") for key in columns):
            keys = [key for key in keys if not key.startswith("image/object/bbox/")]
        if keys:
            warn(
                f"Mixup mixes the images, but the masks, boxes or points in "
                f"{first_few(list(map(repr, keys)), 4)} do not follow. "
                "Leave them out with select() if they are not needed."
            )
            self._warned_of_targets = True


def _advice(name: str, present: Collection[Any]) -> str:
    """How to mend the argument `name`, whose key is missing."""
    if 0 in present and name != "valid":
        return "A tuple's keys are positions, as in image=0, label=1."
    if name == "image" and "image/encoded" in present:
        return "Put fl.image.Decode before it."
    pattern = _LIKELY_KEYS.get(name)
    likely = [str(key) for key in present if pattern and pattern.fullmatch(str(key))]
    if not likely:
        return f"Pass the right one as {name}."
    return f'Pass {name}="{min(likely, key=lambda key: "object" in key)}".'


def _has_values(column: Any) -> bool:
    """Whether some example has more than a single number, such as a count, in the column."""
    if isinstance(column, Ragged | list):
        return any(hasattr(entry, "__len__") and len(entry) for entry in column)
    return getattr(column, "ndim", 0) > 1 and 0 not in column.shape


def mix_one_batch(mixup: Mixup, batch: Any, index: int | None, epoch: int) -> Any:
    """Do the work of `Mixup.__call__`."""
    stage = MixupStage(PipelineInfo(batched=True), mixup, seed=0)
    ids = ids_of_call(index, epoch)
    batch = tuple(batch) if isinstance(batch, list) else batch  # as a DataLoader gives it
    values = {k: to_numpy(v) if k in mixup.inputs else v for k, v in as_dict(batch).items()}
    label = values.get(mixup.label)
    if isinstance(label, int | float) or getattr(label, "ndim", 1) < 1:
        raise TypeError("Mixup takes a whole batch, not one example")
    # The images have just been copied.
    stage = stage.owning(frozenset(mixup.inputs))
    chunk = Chunk(ids, [like(batch, values)], members=[ids])
    chunk = stage.apply(chunk, None, MemoryOrigin(), Execution())
    if chunk.failures:
        raise chunk.failures[0].error
    return chunk.items()[0]
