"""How a user says what a key holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import dtype_hint, integer
from feedline.formats.tfrecord._tensor_types import TYPES_BY_NAME

DType = np.dtype[Any] | type[bytes] | type[str]

_MOST_BYTES = 1 << 34  # eight for each byte of the largest record


class _Feature:
    def _arguments(self) -> list[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class Fixed(_Feature):
    """A TFRecord feature that has the same number of values in every record.

    An example is a scalar or an array of `shape`. A batch is an array of `(B, *shape)`, or a
    `Ragged` for strings.

    Args:
        shape: The shape of one example's value. `()` is a scalar.
        dtype: A NumPy type of number, `bytes`, or `str` for UTF-8 text. Integer types and `bool`
            read int64 lists, and float types read float lists. A value that does not fit is an
            error.
        default: What a record without the key gives, as one value or a whole array. With None, such
            a record is an error. An empty list does not count as a missing key.

    Example:
        >>> report = fl.write_tfrecord([{"size": [480, 640]}], "train")
        >>> features = {"size": fl.Fixed((2,), "int32"), "weight": fl.Fixed((), "float32", 1.0)}
        >>> example = fl.read_tfrecord("train@1", features)[0]
        >>> example["size"].tolist(), float(example["weight"])
        ([480, 640], 1.0)
    """

    def __init__(self, shape: int | Iterable[int], dtype: Any, default: Any = None) -> None:
        self.dtype = _native(_dtype(dtype))
        self.shape: tuple[int, ...] = _shape(shape, self.dtype)
        if -1 in self.shape:
            raise ValueError("a Fixed shape has no free axis: use VarLen for sizes that vary")
        self.default = None if default is None else _default(default, self.shape, self.dtype)

    def _arguments(self) -> list[str]:
        default = [] if self.default is None else [f"default={self.default.tolist()!r}"]
        return [repr(self.shape), _name(self.dtype), *default]


class VarLen(_Feature):
    """A TFRecord feature that has any number of values in each record.

    An example is a flat array, which is empty if the record lacks the key. A batch is a `Ragged`.

    Args:
        dtype: A NumPy type of number, `bytes`, or `str` for UTF-8 text. With `shaped=True` it may
            be None, which gives each value the dtype that it was written with.
        shaped: Whether arrays of numbers that feedline wrote get their own shapes back.

    Example:
        >>> report = fl.write_tfrecord([{"tags": [4, 7]}, {"tags": [5]}], "train")
        >>> ds = fl.read_tfrecord("train@1", {"tags": fl.VarLen("int64")})
        >>> [tags.tolist() for tags in next(iter(ds.batch(2)))["tags"]]
        [[4, 7], [5]]
    """

    def __init__(self, dtype: Any, *, shaped: bool = False) -> None:
        self.dtype = None if dtype is None and shaped else _native(_dtype(dtype))
        self.shaped = bool(shaped)
        if shaped and isinstance(self.dtype, type):
            raise ValueError("only arrays of numbers are stored with their shapes")

    def _arguments(self) -> list[str]:
        return [_name(self.dtype), *["shaped=True"] * self.shaped]


class Raw(_Feature):
    """A TFRecord feature that holds an array's bytes, as `array.tobytes()` gives them.

    An example is an array of `shape`. A batch is an array of `(B, *shape)`, or a `Ragged` if the
    length of an axis is left open.

    Args:
        shape: The array's shape. One axis may be -1 or None, and is then as long as the bytes
            allow.
        dtype: The NumPy type of the stored numbers.

    Example:
        >>> report = fl.write_tfrecord([{"pixels": bytes(range(6))}], "train")
        >>> ds = fl.read_tfrecord("train@1", {"pixels": fl.Raw((-1, 3), "uint8")})
        >>> ds[0]["pixels"].tolist()
        [[0, 1, 2], [3, 4, 5]]
    """

    def __init__(self, shape: int | Iterable[int | None], dtype: Any) -> None:
        kind = _dtype(dtype)
        if isinstance(kind, type):
            raise TypeError(f"Raw holds numbers: for a string, use Fixed((), {kind.__name__})")
        self.dtype: np.dtype[Any] = kind
        self.shape: tuple[int, ...] = _shape(shape, kind)
        if self.shape.count(-1) > 1 or (-1 in self.shape and 0 in self.shape):
            raise ValueError(f"the bytes cannot settle the free axes of the shape {self.shape}")

    def _arguments(self) -> list[str]:
        return [repr(self.shape), _name(self.dtype)]


class SerializedTensor(_Feature):
    """A TFRecord feature that holds a tensor written by `tf.io.serialize_tensor`.

    An example is an array. A batch is one array too, or a `Ragged` for strings or if the shape is
    left open. A tensor of another shape or type is a `FeatureError`, which says what it holds.
    Ragged and sparse tensors are not read.

    Args:
        shape: The tensor's shape. Any axis may be -1 or None to allow any length, and `shape=None`
            allows any number of axes.
        dtype: The tensor's own type, or `bytes` or `str`. A type that NumPy lacks comes in a wider
            one that holds its values exactly: "bfloat16" and the smaller floats in float32, and
            quantised or 4-bit integers in plain integers.

    Example:
        >>> stored = bytes.fromhex("0804120812020802120208032206") + bytes(range(6))
        >>> report = fl.write_tfrecord([{"image": stored}], "train")
        >>> ds = fl.read_tfrecord("train@1", {"image": fl.SerializedTensor((-1, 3), "uint8")})
        >>> ds[0]["image"].tolist()
        [[0, 1, 2], [3, 4, 5]]
    """

    def __init__(self, shape: int | Iterable[int | None] | None, dtype: Any) -> None:
        named = TYPES_BY_NAME.get(dtype) if isinstance(dtype, str) else None
        if named:
            dtype = bytes if named.dtype.hasobject else named.dtype
        self.dtype = _native(_dtype(dtype))
        self.shape = None if shape is None else _shape(shape, self.dtype)

    def parse(self, data: bytes) -> Any:
        """Parse one serialized tensor, such as a record that `tf.data.Dataset.save` wrote.

        Args:
            data: The bytes that `tf.io.serialize_tensor` gave.

        Returns:
            A new array, or a scalar if the tensor has no axes.

        Example:
            >>> stored = bytes.fromhex("0804120812020802120208032206") + bytes(range(6))
            >>> fl.SerializedTensor(None, "uint8").parse(stored).shape
            (2, 3)
        """
        from feedline.formats.tfrecord._tensors import TensorParser

        return TensorParser(self, "the value").values(data).copy()[()]

    def _arguments(self) -> list[str]:
        return [repr(self.shape), _name(self.dtype)]


Feature = Fixed | VarLen | Raw | SerializedTensor


def checked_features(name: str, features: Any) -> dict[str, Feature]:
    """A copy of a reader's argument, if it maps keys to features."""
    if not isinstance(features, Mapping):
        example = '{"label": fl.Fixed((), "int64")}'
        raise TypeError(f"{name} must be a dict such as {example}, not {features!r:.80}")
    for key, feature in features.items():
        if not isinstance(key, str):
            raise TypeError(f"the keys of {name} must be str, not {key!r}")
        if not isinstance(feature, Feature):
            kinds = "a Fixed, VarLen or Raw, or a SerializedTensor"
            raise TypeError(f"{name}[{key!r}] must be {kinds}, not {feature!r:.80}")
    return dict(features)


def can_be_fixed(shape: tuple[int, ...], dtype: DType) -> bool:
    """Whether `Fixed` takes this shape. A stored array may have more axes, or longer empty ones."""
    width = 1 if isinstance(dtype, type) else dtype.itemsize
    return len(shape) <= 32 and math.prod(max(size, 1) for size in shape) * width <= _MOST_BYTES


def _dtype(dtype: Any) -> DType:
    try:
        kind = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError):
        kind = None
    if kind is not None and kind.kind in "SU" and kind.itemsize == 0:
        return bytes if kind.kind == "S" else str
    if kind is None or kind.kind not in "biufc":
        problem = f"dtype must be a NumPy type of number, bytes or str, not {dtype!r}"
        raise TypeError(problem + dtype_hint(dtype, "bytes", "str"))
    return cast("np.dtype[Any]", kind)


def _native(dtype: DType) -> DType:
    return dtype if isinstance(dtype, type) else dtype.newbyteorder("=")


def _name(dtype: DType | None) -> str:
    if dtype is None or isinstance(dtype, type):
        return getattr(dtype, "__name__", "None")
    return f'"{dtype.name if dtype.isnative else dtype.str}"'


def _shape(shape: Any, dtype: DType) -> tuple[int, ...]:
    if shape is None or isinstance(shape, str | bytes):
        raise TypeError(f"shape must be a tuple of integers, or () for a scalar, not {shape!r}")
    axes = shape if isinstance(shape, Iterable) else [shape]
    sizes = tuple(-1 if axis is None else integer("each axis of shape", axis, -1) for axis in axes)
    if not can_be_fixed(sizes, dtype):
        raise ValueError(f"no record, of at most 2 GiB, holds an array of shape {sizes}")
    return sizes


def _default(value: Any, shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    given = np.array(value, object if isinstance(dtype, type) else None)
    if given.size != 1 and given.size != math.prod(shape):
        raise ValueError(f"default has {given.size} values, but the shape is {shape}")
    given = given.reshape(() if given.size == 1 else shape)
    if isinstance(dtype, type):
        if not all(isinstance(item, bytes | str) for item in given.flat):
            raise TypeError(f"default must be {dtype.__name__}, not {value!r:.80}")
        encoded = [item.encode() if isinstance(item, str) else item for item in given.flat]
        items = [item.decode() for item in encoded] if dtype is str else encoded
        return np.array(items, object).reshape(given.shape)
    if given.dtype.kind not in "biufc":
        raise TypeError(f"default must be a number, not {value!r:.80}")
    converted = convert(given, dtype)
    if converted is None:
        raise ValueError(f"the default {value!r:.80} does not fit {dtype}")
    return converted


def convert(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """A copy in `dtype`; None if that would change a value by more than a float's rounding."""
    if values.dtype.kind == "c" and dtype.kind != "c":
        return None
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
        if dtype.kind in "fc":
            return result if np.array_equal(np.isfinite(result), np.isfinite(values)) else None
        return result if np.array_equal(result, values) else None
