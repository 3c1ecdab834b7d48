"""How a dataset is stored, and so by which route it can be read."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5t, h5z

from feedline._arguments import nearest
from feedline._errors import FeatureError, FeedlineError, Location, StorageError, printable
from feedline.formats.hdf5._links import member

#: An attribute by which `write_hdf5` says what the values of a variable-length dataset are.
KIND_ATTRIBUTE = "feedline.kind"
#: The kinds whose shapes or lengths lie in a second dataset, whose name ends in SIZES.
SIZED_KINDS = ("array", "bytes list", "str list")
SIZES = ".sizes"

DEFLATE, SHUFFLE, CHECKSUM = h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32
#: The groups in which MATLAB keeps the contents of cells and objects.
MATLAB_GROUPS = ("#refs#", "#subsystem#")
_FILTER_NAMES = {
    1: "deflate",
    2: "shuffle",
    3: "fletcher32",
    4: "szip",
    305: "lzo",
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32015: "zstd",
}


class DatasetLayout(NamedTuple):
    """How one dataset is stored. A scalar counts as one row."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # as stored
    chunks: tuple[int, ...] | None
    filters: tuple[tuple[int, str], ...]
    #: Whether we can turn the stored bytes into values without h5py.
    direct: bool
    #: Where a contiguous dataset begins, if it is direct.
    offset: int | None
    #: "bytes" or "str" for strings, one of SIZED_KINDS, or "" for anything else.
    kind: str

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape[1:] + self.dtype.shape

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks or ()) * self.dtype.itemsize

    @property
    def chunk_counts(self) -> tuple[int, ...]:
        """How many chunks there are along each axis."""
        return tuple(-(-n // step) for n, step in zip(self.shape, self.chunks or (), strict=True))

    @property
    def native(self) -> np.dtype[Any]:
        base = self.dtype.base
        # `isnative` does not look into fields that are arrays.
        return base if base.isnative and not base.names else base.newbyteorder("=")

    @property
    def slab_rows(self) -> int:
        """How many rows are decoded together and cached; 0 if rows can be read one by one."""
        if not self.chunks or self.dtype.hasobject:
            return 0
        return self.chunks[0] if self.filters or self.chunks[1:] != self.shape[1:] else 0


def layout_of(dataset: h5py.Dataset, name: str, handle: h5py.File) -> DatasetLayout:
    """The layout of a dataset that `has_values`."""
    identifier, dtype, shape = dataset.id, dataset.dtype, dataset.shape
    plist = identifier.get_create_plist()
    chunks = plist.get_chunk() if plist.get_layout() == h5d.CHUNKED else None
    filters = filters_of(plist)
    # An external link leads to offsets in another file.
    direct = _lies_as_in_memory(dataset) and identifier.fileno == handle.id.fileno
    offset = None
    if chunks:
        codes = [code for code, _ in filters]
        # Some versions of HDF5 list the chunks wrongly when a later axis can grow.
        direct &= dataset.maxshape[1:] == shape[1:] and hasattr(identifier, "chunk_iter")
        # Where this process is writing the file, listing the chunks would store them anew.
        direct &= handle.mode == "r"
        # h5py adds its checksum last, and netCDF first.
        packers = codes[1:] if codes[:1] == [CHECKSUM] else codes
        packers = codes[:-1] if codes[-1:] == [CHECKSUM] else packers
        direct &= packers in ([], [DEFLATE], [SHUFFLE, DEFLATE])
        if SHUFFLE in codes:
            direct &= plist.get_filter(codes.index(SHUFFLE))[2] == (dtype.itemsize,)
    elif direct:
        plain = plist.get_layout() == h5d.CONTIGUOUS and not plist.get_external_count()
        stored = plain and 0 < identifier.get_storage_size() == math.prod(shape) * dtype.itemsize
        offset = identifier.get_offset() if stored else None
        direct = offset is not None
    marked = dtype.hasobject and KIND_ATTRIBUTE in dataset.attrs  # `get` would hide a failed read
    kind = dataset.attrs[KIND_ATTRIBUTE] if marked else None
    kind = kind if isinstance(kind, str) and kind in ("bytes", *SIZED_KINDS) else string_kind(dtype)
    return DatasetLayout(name, shape, dtype, chunks, filters, direct, offset, kind)


def filters_of(plist: Any) -> tuple[tuple[int, str], ...]:
    """The code and name of each filter in a dataset's creation properties."""
    return tuple(
        (code, _FILTER_NAMES.get(code) or printable(label.decode(errors="replace")) or str(code))
        for code, _, _, label in map(plist.get_filter, range(plist.get_nfilters()))
    )


def string_kind(dtype: np.dtype[Any]) -> str:
    """Strings that declare UTF-8 are "str"; other strings, and opaque values, are "bytes"."""
    base = dtype.base
    if (info := h5py.check_string_dtype(base)) is not None:
        return "str" if info.encoding == "utf-8" else "bytes"
    return "bytes" if base.kind == "V" and base.names is None else ""


def has_values(dataset: h5py.Dataset) -> bool:
    """False of references, of a dataset with no shape, and of types that NumPy lacks."""
    try:
        dtype = dataset.dtype
    except TypeError:
        return False
    return dataset.shape is not None and not _refers(dtype)


def filter_problem(
    name: str, filters: Iterable[tuple[int, str]], path: str
) -> FeedlineError | None:
    """The error for a filter that is not installed, after loading the extra if it is there."""
    for code, label in filters:
        if h5z.filter_avail(code):
            continue
        remedy = "The extra feedline[hdf5-filters] lacks it: point HDF5_PLUGIN_PATH at its plugin."
        try:
            importlib.import_module("hdf5plugin")
        except ImportError:
            remedy = 'Install the extra feedline[hdf5-filters]: pip install ".[hdf5-filters]".'
        if not h5z.filter_avail(code):
            cause = f"{name!r} needs the filter {label} ({code}), which is not installed."
            return StorageError(cause, remedy, Location(path))
    return None


def datasets_in(group: h5py.Group) -> list[str]:
    """The names of all datasets at or below a group, links included."""
    return [name for name, item in members_of(group) if isinstance(item, h5py.Dataset)]


def members_of(group: h5py.Group) -> Iterator[tuple[Any, Any]]:
    """Yield the name and object of everything in a group and its subgroups, each entered once.

    The object is None if it cannot be opened, or if its name is not UTF-8 and so comes as bytes.
    """
    seen, waiting = {group.id}, [("", group)]
    while waiting:
        prefix, parent = waiting.pop()
        for key in parent:
            if not isinstance(key, str):
                yield prefix.encode() + key, None
                continue
            yield prefix + key, (item := member(parent, key))
            if isinstance(item, h5py.Group) and item.id not in seen and key not in MATLAB_GROUPS:
                seen.add(item.id)
                waiting.append((f"{prefix}{key}/", item))


def unopened(name: str | bytes) -> str:
    """Why a member of a group is None."""
    if isinstance(name, bytes):
        return f"{name!r} cannot be read, since its name is not UTF-8."
    return f"{name!r} is damaged, or is a link to nothing."


def not_found(
    what: str, handle: h5py.File, wanted: str = "", is_group: bool = False
) -> FeatureError:
    """An error that lists what the file has instead, and suggests the name nearest to `wanted`."""
    names: list[str] = []
    with suppress(OSError, RuntimeError):
        names = sorted(datasets_in(handle))
    listed = ", ".join(map(repr, names[:20])) + f" and {len(names) - 20:,} more" * (len(names) > 20)
    choices = {name.rpartition("/")[0] for name in names} if is_group else names
    remedy = f"{did_you_mean(wanted.strip('/'), choices)}The file's datasets: {listed or 'none'}."
    return FeatureError(what, remedy, Location(handle.filename))


def did_you_mean(wanted: str, names: Iterable[str]) -> str:
    """The first sentence of a remedy, if `wanted` may be a misspelling of one of `names`."""
    name = nearest(wanted, names) if wanted else None
    return f"Did you mean {name!r}? " if name else ""


def _refers(dtype: np.dtype[Any]) -> bool:
    base = dtype.base
    if base.names:
        return any(_refers(base[name]) for name in base.names)
    inner = h5py.check_vlen_dtype(base)
    return _refers(inner) if isinstance(inner, np.dtype) else bool(h5py.check_ref_dtype(base))


def _lies_as_in_memory(dataset: h5py.Dataset) -> bool:
    """False where HDF5 converts: odd precisions, padding with spaces, pointers into a heap."""
    dtype = dataset.dtype
    if dtype.hasobject or dtype.subdtype:
        return False
    try:
        return bool(dataset.id.get_type().equal(h5t.py_create(dtype, logical=True)))
    except (TypeError, ValueError):
        return False
