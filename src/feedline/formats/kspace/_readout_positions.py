"""Where ISMRMRD's samples lie: by counters, by stored coordinates, or by both."""

import math
from typing import Any, NamedTuple

import numpy as np

from feedline._errors import CorruptRecordError, printable, warn
from feedline.formats.kspace._header import EncodingSpace
from feedline.formats.kspace._readouts import (
    Readout,
    ReadoutTable,
    counted_cells,
    extent,
    kept_samples,
)
from feedline.formats.kspace._trajectory import (
    UNIT_CHOICES,
    ScanOptions,
    arrange,
    may_be_weights,
    units_of,
    warn_if_folded,
    warn_if_weights,
)
from feedline.mri._arrays import Array
from feedline.mri._frequencies import in_radians

_PARTITION = "kspace_encode_step_2"


class ImageReadouts(NamedTuple):
    rows: Array
    encoding: EncodingSpace
    shape: tuple[int, ...]


class ReadoutPositions:
    """The trajectory of one measurement. Two coordinates of a volume make a stack, as of stars."""

    def __init__(
        self, table: ReadoutTable, heads: Any, images: list[ImageReadouts], options: ScanOptions
    ) -> None:
        self._path, self._cartesian, self._units = table.path, options.cartesian, options.units
        self._given: Array | None = None
        self._most_axes = 3  # of the stored columns
        self.warnings: list[str] = []
        if options.trajectory is not None:
            self._use_trajectory(options, heads, images)
        elif not options.cartesian:
            self._look_at_stored(table, heads, images)
        # The images of one encoding are alike.
        for image in {image.encoding: image for image in images}.values():
            self._check_counters(image, heads[image.rows])

    def on_grid(self, encoding: EncodingSpace) -> bool:
        return self._given is None and (self._cartesian or encoding.cartesian)

    def om(self, image: ImageReadouts, readouts: list[Readout]) -> Array:
        shape, heads = image.shape, np.array([each.head for each in readouts])
        if self._given is not None:
            points = self._given
        elif self._cartesian or not readouts[0].points.shape[1]:
            cells = counted_cells(heads, image.encoding)
            return in_radians(cells, shape, "cycles/fov")
        else:
            points = np.concatenate(_coordinates(image, readouts, self._most_axes))
        om = in_radians(points, shape[: points.shape[1]], str(self._units))
        if om.shape[1] == len(shape):
            return om
        partitions = heads["idx"][_PARTITION].astype(np.int64)
        kz = (partitions - image.encoding.centre[1]) * (2 * math.pi / shape[2])
        return np.column_stack([om, kz.repeat(kept_samples(heads))])

    def _check_counters(self, image: ImageReadouts, heads: Any) -> None:
        """Warn of readouts that the header's matrix has no room for."""
        if len(image.shape) == 2 and np.ptp(heads["idx"][_PARTITION]):
            self.warnings.append(
                "its readouts count several partitions, but its header's matrix has one, so they "
                "are all taken to lie in one plane."
            )
        if self._given is not None or (heads["trajectory_dimensions"][0] and not self._cartesian):
            return
        low, high = extent(heads, image.encoding)
        sizes = (high - low + 1).tolist()
        # Reversed echoes may reach one cell further than the others.
        if any(found > size + 1 for found, size in zip(sizes, image.shape, strict=True)):
            self.warnings.append(
                f"its lines span {tuple(sizes)} cells, and fold over in an image of {image.shape}. "
                "Give a shape (--shape) that holds them."
            )

    def _use_trajectory(
        self, options: ScanOptions, heads: Any, images: list[ImageReadouts]
    ) -> None:
        """Use the caller's trajectory for every image."""
        assert options.trajectory is not None
        self._units = units_of(options.trajectory, options)
        for rows, encoding, _ in images:
            kept = kept_samples(heads[rows])
            read, spokes = (kept[0], len(kept)) if (kept == kept[0]).all() else (kept.sum(), 1)
            stack, _ = arrange(options.trajectory.values, int(read), spokes, (), self._path)
            self._given = stack.reshape(-1, axes := stack.shape[-1])
            if axes not in (len(encoding.matrix), _fewest_axes(heads[rows], encoding)):
                raise ValueError(
                    f"{printable(self._path)} has a matrix of {encoding.matrix}, "
                    f"but the trajectory has {axes} axes"
                )
        warn_if_weights(stack[0], self._path)
        warn_if_folded(stack, images[-1].shape[:axes], self._units, self._path)

    def _look_at_stored(self, table: ReadoutTable, heads: Any, images: list[ImageReadouts]) -> None:
        """The format fixes neither the units nor the columns. The first sound image shows them."""
        for rows, encoding, _ in images:
            columns = heads["trajectory_dimensions"][rows[0]]
            if columns < _fewest_axes(heads[rows], encoding) and (
                columns or not encoding.cartesian
            ):
                raise ValueError(
                    f"{printable(self._path)} does not store where its samples lie. Give "
                    "trajectory (--trajectory): a file, or 'cartesian' to go by its line counters"
                )
        for image in images:
            if heads["trajectory_dimensions"][image.rows[0]]:
                try:
                    lines = _coordinates(image, readouts := table.read(image.rows), 3)
                except CorruptRecordError:
                    continue  # reported when this example is read
                axes = self._count_axes(
                    image, readouts, _fewest_axes(heads[image.rows], image.encoding)
                )
                lines = [points[:, :axes] for points in lines]
                self._units = self._units or _evident_units(lines, image.encoding, self._path)
                warn_if_folded(np.concatenate(lines), image.shape[:axes], self._units, self._path)
                return

    def _count_axes(self, image: ImageReadouts, readouts: list[Readout], fewest: int) -> int:
        """How many stored columns are coordinates. Writers add others, such as density weights."""
        lines = [each.points for each in readouts if len(each.points)]
        axes = min(lines[0].shape[1], len(image.shape))
        if axes == 3:
            # The readouts of a stack all reach as far in the plane. Those of half a sphere do not.
            reaches = [np.hypot(points[:, 0], points[:, 1]).max() for points in lines]
            is_stack = min(reaches) > 0.8 * max(reaches)
            is_flat = not np.ptp(np.concatenate(lines)[:, 2])
            if fewest == 2 and (is_flat or (is_stack and may_be_weights(lines))):
                axes = self._most_axes = 2
            else:
                warn_if_weights(lines, self._path)
        if any(points[:, axes:].any() for points in lines):
            column = "third" if axes == 2 else "fourth"
            self.warnings.append(
                f"its trajectory is not read from the {column} column on, which seems to hold "
                "density weights." + " The partition counter gives kz." * (axes < len(image.shape))
            )
        return axes


def _fewest_axes(heads: Any, encoding: EncodingSpace) -> int:
    """Two coordinates are enough where the readouts count the partitions."""
    return 2 if np.ptp(heads["idx"][_PARTITION]) else len(encoding.matrix)


def _coordinates(image: ImageReadouts, readouts: list[Readout], most: int) -> list[Array]:
    lines = [each.points[:, : min(most, len(image.shape))] for each in readouts]
    for number, points in zip(image.rows, lines, strict=True):
        if not np.isfinite(points).all():
            raise CorruptRecordError(f"readout {number} has a trajectory that is not finite.")
    return lines


def _evident_units(lines: list[Array], encoding: EncodingSpace, path: str) -> str:
    size = encoding.matrix[0]
    spans = {"cycles/pixel": 1.0, "radians/pixel": 2 * math.pi, "cycles/fov": float(size)}
    if encoding.cartesian and len(lines[0]) > 1:
        # Neighbours on a grid are one cycle per field of view apart, which proves the units.
        steps = np.abs(np.diff(lines[0][:, 0]))
        for units, span in spans.items():
            if np.allclose(steps, span / size, rtol=1e-3, atol=0):
                return units
    reach = float(np.abs(np.concatenate(lines)).max(initial=0))
    spans["cycles/fov"] = float(max(encoding.matrix[: lines[0].shape[1]]))
    fitting = [units for units, span in spans.items() if 0.9 < reach / (span / 2) < 1.1]
    facts = f"{printable(path)} does not give its trajectory's units. It reaches {reach:.4g}"
    if len(fitting) != 1:
        raise ValueError(f"{facts} for a matrix of {encoding.matrix}. Give {UNIT_CHOICES}")
    warn(f'{facts}, so it is read as "{fitting[0]}". Give units (--units) to confirm that.')
    return fitting[0]
