"""`Reconstruct`: a transform from k-space to images."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from feedline._arguments import integer, nearest, one_of
from feedline.dataset._context import Context
from feedline.dataset._elements import MissingKeyError, check_keys
from feedline.dataset._info import PipelineInfo
from feedline.dataset._ragged import Ragged
from feedline.dataset._source import Column
from feedline.dataset._transform import Key
from feedline.mri._arrays import Array, image_shape
from feedline.mri._checks import non_negative, numeric
from feedline.mri._coils import rss
from feedline.mri._crop import Window, centre_window, cut, cut_target, header_crop
from feedline.mri._frequencies import Units, in_radians
from feedline.mri._maps import Estimator
from feedline.mri._method import CoilData, Method, checked_coil_maps, require_coils
from feedline.mri._per_example import (
    NUFFTCache,
    PerExampleTransform,
    checked_maps,
    checked_trajectory,
    sound,
)
from feedline.mri._samples import (
    Samples,
    as_grid,
    by_coil,
    cells_of,
    grid_shape,
    is_whole_grid,
    may_be_segmentation,
    onto_grid,
    sampling_mask,
)
from feedline.mri._stage import AdaptingStage, OptionalColumns
from feedline.mri._zero_filled import zero_filled
from feedline.mri.backends.opencl._devices import DeviceLike
from feedline.mri.solvers._callback import Callback
from feedline.mri.solvers._regularised import Loss

MethodName = Literal["gridding", "cg", "espirit", "tv", "wavelet"]
Norm = Literal["backward", "ortho"]

_ITERATIONS = {"gridding": 0, "cg": 10, "espirit": 10, "tv": 100, "wavelet": 50}
_TV_STRENGTHS = {"l2": 0.003, "l1": 0.3}
_WAVELET_STRENGTH = 0.002
_ESTIMATORS = get_args(Estimator)


class Reconstruct(PerExampleTransform):
    """A transform that reconstructs an image from each example's k-space.

    It replaces the columns `kspace`, `om` and `shape` with the column `image`, at the scale of the
    image that was scanned. K-space without `om` is a grid, on which cells that are zero in all
    coils count as not measured. If there is a column `calibration`, ESPIRiT's maps come from it,
    and so do lowpass maps unless the centre of k-space is fully sampled.

    Args:
        method: "gridding" takes one step, and gives the zero-filled image of a grid. "cg" is
            CG-SENSE weighted by `density`, and "espirit" is the same with ESPIRiT's maps. "tv"
            and "wavelet" add the penalties of the solvers of those names.
        key: The column of k-space, `(coils, M)` or `(coils, *shape)`.
        to: The column for the image.
        trajectory: One trajectory `(M, ndim)` for all examples, or "cartesian" for a grid, which
            is 2-D unless `shape` says otherwise. None takes the column `om`.
        shape: One image size for all examples. None takes the column `shape`.
        maps: The sensitivity maps, `(coils, *shape)` or `(sets, coils, *shape)`, or the name of
            their column, or "lowpass" or "espirit" to estimate them. None means "espirit" for the
            methods "espirit" and "wavelet" and for several sets, and otherwise "lowpass". But
            gridding to magnitudes then uses no maps, and takes the coils' root sum of squares.
        sets: How many sets of maps ESPIRiT finds. The magnitude is the root sum of squares of
            their images. With several sets, complex images are `(sets, *shape)`.
        iterations: How many iterations to take. None means 10 for "cg" and "espirit", 100 for
            "tv" and 50 for "wavelet".
        l2: For "cg" and "espirit", the strength of a penalty on the image's energy.
        strength: The strength of the penalty of "tv" or "wavelet". None means 0.002 for
            "wavelet", and 0.003 for "tv", or 0.3 with the loss "l1".
        loss: For "tv", "l2" squares the errors in the data, and "l1" ignores spikes.
        noise: The column of a noise scan, `(coils, n)`, with which to whiten the coils first.
            None leaves them as they are.
        mask: Whether the column `mask` says which cells of k-space count. None means that it
            does with `crop="header"`, `norm="ortho"`, several sets, or the methods "espirit" and
            "wavelet". In those cases, a mask that looks like a segmentation of the image is an
            error, and you must pass True or False.
        coils: Compress to at most this many virtual coils first. None keeps all coils.
        crop: The sizes of the centre to keep, or None for the whole image. "header" follows
            fastMRI: it takes the sizes from the column `crop` or `target`, and cuts `target` too.
        norm: "backward" inverts the unscaled transform of `NUFFT` and `Simulate`. Data from an
            orthonormal FFT, such as fastMRI's, needs "ortho", or its image comes out
            `sqrt(prod(shape))` times too faint.
        magnitude: Whether to give float32 magnitudes rather than complex64 images.
        keep: Whether to leave k-space and the other input columns in the example.
        units: The units of `trajectory`. The column `om` is always in radians per pixel.
        eps: The relative error that the NUFFT may have.
        device: Where the transforms run: "cpu", "opencl", "opencl:N", "opencl:local" or an entry
            of `devices()`. All but "cpu" need the extra `opencl`.

    Example:
        >>> truth = fl.mri.phantom((32, 32))
        >>> kspace = fl.mri.fft(fl.mri.simulate_maps((32, 32), coils=4) * truth)
        >>> scans = fl.from_arrays({"kspace": kspace[None]})
        >>> example = scans.map(fl.mri.Reconstruct(norm="ortho"))[0]
        >>> list(example), np.allclose(example["image"], truth, atol=1e-5)
        (['image'], True)
    """

    def __init__(
        self,
        method: MethodName = "gridding",
        *,
        key: Key = "kspace",
        to: Key = "image",
        trajectory: Literal["cartesian"] | ArrayLike | None = None,
        shape: Iterable[int] | None = None,
        maps: Estimator | str | ArrayLike | None = None,
        sets: int = 1,
        iterations: int | None = None,
        l2: float = 0.0,
        strength: float | None = None,
        loss: Loss = "l2",
        noise: Key | None = None,
        mask: bool | None = None,
        coils: int | None = None,
        crop: Literal["header"] | Iterable[int] | None = None,
        norm: Norm = "backward",
        magnitude: bool = True,
        keep: bool = False,
        units: Units = "radians/pixel",
        eps: float = 1e-4,
        device: DeviceLike = "cpu",
    ) -> None:
        one_of("method", method, get_args(MethodName))
        self._key, self._to, self._maps, self._units = key, to, checked_maps(maps), units
        self._magnitude = bool(magnitude)
        self._ortho = one_of("norm", norm, get_args(Norm)) == "ortho"
        named = maps if isinstance(maps, str) and maps in _ESTIMATORS else None
        espirit = _uses_espirit(method, named, maps is not None, integer("sets", sets, 1))
        default = _TV_STRENGTHS[one_of("loss", loss, get_args(Loss))]
        if method == "wavelet":
            default = _WAVELET_STRENGTH
            one_of('the loss of "wavelet"', loss, ("l2",))
        self._method = Method(
            "cg" if method == "espirit" else method,
            _ITERATIONS[method] if iterations is None else integer("iterations", iterations, 1),
            non_negative("l2", l2),
            non_negative("strength", default if strength is None else strength),
            loss,
            "espirit" if espirit else "lowpass",
            sets,
            None if coils is None else integer("coils", coils, 1),
            method == "gridding" and self._magnitude and not (named or espirit),
            NUFFTCache(eps, device),
        )

        self._by_header = isinstance(crop, str)
        if isinstance(crop, str):
            one_of("a crop that is not sizes", crop, ("header",))
        self._crop = None if crop is None or isinstance(crop, str) else image_shape(crop)
        self._shape = None if shape is None else image_shape(shape)
        self._on_grid = isinstance(trajectory, str)
        self._om = None
        if isinstance(trajectory, str):
            one_of("a trajectory that is not an array", trajectory, ("cartesian",))
        elif trajectory is not None:
            self._om = checked_trajectory(trajectory, units)
        elif units != "radians/pixel":
            raise ValueError("units goes with trajectory; the column om is in radians per pixel")
        if self._shape is not None:
            centre_window(self._shape, self._crop or self._shape)
            if self._om is not None:
                in_radians(self._om, self._shape, units)

        # A call that version 0.1 could make may meet a `mask` that is meant for something else.
        is_new = self._by_header or self._ortho or method in ("wavelet", "espirit") or sets > 1
        if not isinstance(mask, bool | None):
            raise TypeError(f"mask must be True, False or None, not {mask!r:.40}")
        self._obeys_mask, self._trusts_mask = is_new if mask is None else mask, bool(mask)
        self._noise_keys = () if noise is None else (noise,)
        self.inputs = (
            key,
            *(["om"] if trajectory is None else []),
            *(["shape"] if shape is None and not self._on_grid else []),
            *([maps] if isinstance(maps, str) else []),
        )
        self.outputs = tuple(dict.fromkeys([*(self.inputs if keep else ()), to]))

    def apply(self, columns: dict[Any, Column], context: Context) -> dict[Any, Column]:
        made = [self._to, *["target"] * self._cuts_target(columns)]
        if self._by_header:
            varies = any(isinstance(columns.get(key), Ragged) for key in ("crop", "target"))
        else:
            sized_by = columns.get("shape", columns[self._key])
            varies = isinstance(sized_by, Ragged) and not (self._shape or self._crop)
        return self._run(columns, context, lambda _: self._example, made, made if varies else [])

    def _feedline_stage(self, before: PipelineInfo, seed: int) -> AdaptingStage:
        optional = OptionalColumns(
            spare=tuple({"om", "shape", *_ESTIMATORS} - {self._key, self._to}),
            read=(*["crop"] * self._by_header, *["mask"] * self._obeys_mask, *self._noise_keys),
            arrays=("calibration",),
            changed=("target",) * (self._by_header and self._to != "target"),
        )
        return AdaptingStage(before, self, seed, optional, self._check_keys)

    def _check_keys(self, present: Collection[Key]) -> None:
        name = type(self).__name__
        check_keys([self._key, *self._noise_keys, *["mask"] * self._trusts_mask], present, name)
        if "shape" in self.inputs and (self._om is not None or "om" in present):
            check_keys(["shape"], present, name)
        if isinstance(maps := self._maps, str) and maps not in (*present, *_ESTIMATORS):
            meant = nearest(maps, (*present, *_ESTIMATORS))
            if meant in _ESTIMATORS:
                raise MissingKeyError(
                    f"{name}(maps={maps!r}) names neither a key nor a way to estimate maps.",
                    f"Did you mean {meant!r}?",
                )
        if self._by_header and "crop" not in present and not self._cuts_target(present):
            raise MissingKeyError(
                f"{name}(crop=\"header\") needs the key 'crop' or 'target'.",
                'Ask for it, as in read_kspace(path, columns=("kspace", "target", "crop")).',
            )

    def _masks_and_drops(self, key: Key) -> bool:
        """Whether the values of `key` that lie outside the column `mask` can have no effect."""
        by_columns = "om" in self.inputs and "shape" in self.inputs
        return self._obeys_mask and by_columns and key == self._key and key not in self.outputs

    def _cuts_target(self, present: Collection[Key]) -> bool:
        return self._by_header and self._to != "target" and "target" in present

    def _example(
        self, values: dict[Any, Any], callback: Callback | None = None
    ) -> dict[Key, Array]:
        """Reconstruct one example. Arrays that do not go together raise ValueError or TypeError."""
        shape, data, om = self._layout(values)
        made: dict[Key, Array] = {}
        if self._by_header:
            crop = values["crop"] if "crop" in values else np.shape(values["target"])[-len(shape) :]
            sizes, window = header_crop(shape, image_shape(np.asarray(crop).tolist()))
            if self._cuts_target(values):
                made["target"] = cut_target(sound("target", values["target"]), sizes)
        else:
            window = centre_window(shape, self._crop or shape)
        known, mask = self._coil_data(values, len(data), shape), self._mask(values, data, om, shape)
        if om is None and (image := self._quick_image(data, known, mask, window)) is not None:
            return made | {self._to: image}

        image = self._method.image(self._samples(data, om, shape, mask), shape, known, callback)
        image = cut(image, window) * (math.sqrt(math.prod(shape)) if self._ortho else 1)
        if self._magnitude:
            image = rss(image) if image.ndim > len(shape) else np.abs(image)
        return made | {self._to: image}

    def _layout(self, values: dict[Any, Any]) -> tuple[tuple[int, ...], Array, Array | None]:
        """The image's size, k-space with coils first, and `om` unless that is a whole grid."""
        kspace = numeric(repr(self._key), values[self._key])
        shape = self._shape
        if shape is None and self._on_grid:
            shape = image_shape(kspace.shape[-2:])
        elif shape is None and "shape" in values:
            shape = image_shape(sound("shape", values["shape"]).tolist())
        if self._on_grid and shape:
            return shape, as_grid(kspace, shape), None
        if shape is None or (self._om is None and "om" not in values):
            shape = grid_shape(kspace, shape)
            return shape, as_grid(kspace, shape), None
        if self._om is not None:
            om = in_radians(self._om, shape, self._units)
        elif is_whole_grid(om := numeric("'om'", values["om"]), shape):
            return shape, by_coil(kspace, len(om)).reshape(-1, *shape), None
        else:
            om = in_radians(sound("om", om), shape, self._units)
        data = by_coil(kspace, len(om))
        if is_whole_grid(om, shape):
            return shape, data.reshape(-1, *shape), None
        return shape, data, om

    def _coil_data(self, values: dict[Any, Any], coils: int, shape: tuple[int, ...]) -> CoilData:
        maps = self._maps
        if isinstance(maps, str):  # A column comes before a method of the same name.
            maps = sound(maps, values[maps]) if maps in values else None
        known = CoilData(None if maps is None else checked_coil_maps(maps, coils, shape))
        scan = values.get("calibration")
        # Other values of this name are the user's own. A file without the scan gives an empty one.
        is_scan = isinstance(scan, np.ndarray) and scan.dtype.kind == "c"
        used = maps is None and not self._method.sums_squares and "calibration" not in self.inputs
        if used and is_scan and np.ndim(values["calibration"]) == 1 + len(shape):
            scan = sound("calibration", values["calibration"])
            known = known._replace(calibration=scan if scan.any() else None)
        for key in self._noise_keys:
            require_coils(key, scan := np.atleast_1d(sound(key, values[key])), coils)
            known = known._replace(noise=scan if scan.any() else None)
        return known

    def _mask(
        self, values: dict[Any, Any], data: Array, om: Array | None, shape: tuple[int, ...]
    ) -> Array | None:
        """The cells that count, if the example has a mask that is to be obeyed."""
        if not self._obeys_mask or "mask" not in values:
            return None
        given = np.asarray(values["mask"])
        if (mask := sampling_mask(given, shape)) is None:
            raise ValueError(
                f"'mask' must be zeros and ones that broadcast to k-space of {shape}, not "
                f"{given.dtype} {given.shape}. If it is something else, pass mask=False"
            )
        if om is None and not self._trusts_mask and may_be_segmentation(mask, data):
            raise ValueError(
                "k-space has values outside 'mask', which may therefore be a segmentation. "
                "Pass mask=True to apply it to k-space, or mask=False to pass over it"
            )
        return mask

    def _quick_image(
        self, grid: Array, known: CoilData, mask: Array | None, window: Window
    ) -> Array | None:
        """The image from one native call, or None if the settings need more than zero-filling."""
        method, shape = self._method, grid.shape[1:]
        mixes = known.noise is not None or (method.coils or len(grid)) < len(grid)
        plain = method.sums_squares and known.maps is None and method.plans.on_processor
        if mixes or not plain or len(shape) != 2:
            return None
        return zero_filled(grid, mask, window, math.prod(shape) ** (-0.5 if self._ortho else -1))

    def _samples(
        self, data: Array, om: Array | None, shape: tuple[int, ...], mask: Array | None
    ) -> Samples:
        """Finite k-space without what `mask` leaves out, on a grid if it lies on one."""
        if om is None:
            return Samples(sound(self._key, data if mask is None else np.where(mask, data, 0)))
        data = sound(self._key, data)
        if (cells := cells_of(om, shape)) is None:
            return Samples(data, om)
        kept = data.any(axis=0)
        if mask is not None:
            kept &= np.broadcast_to(mask, shape).ravel()[cells]
        if not kept.all():
            data, om, cells = data[:, kept], om[kept], cells[kept]
        samples = onto_grid(data, cells, shape)
        repeats = samples.counts is not None and samples.counts.max() > 1
        # A mean would spread the spikes that the loss "l1" is there to pass over.
        return Samples(data, om) if repeats and self._method.loss == "l1" else samples


def _uses_espirit(method: str, named: str | None, has_maps: bool, sets: int) -> bool:
    """Whether maps are estimated by ESPIRiT. `named` is the estimator that `maps` names."""
    if named == "espirit":
        return True
    if has_maps and (sets > 1 or method == "espirit"):
        what = f"sets={sets}" if sets > 1 else 'the method "espirit"'
        raise ValueError(f"{what} is for ESPIRiT's maps, so it does not go with other maps")
    return not has_maps and (sets > 1 or method in ("espirit", "wavelet"))
