"""A column of encoded images: their sizes first, and then their pixels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._errors import VERIFY_OR_SKIP, FeatureError, ImageError
from feedline._native import image as native
from feedline.dataset._context import Context
from feedline.dataset._ragged import Indices, Spans, byte_spans
from feedline.dataset._source import Column
from feedline.image._canvas import Canvas
from feedline.image._decode_options import DecodeOptions
from feedline.image._errors import jpeg_error, too_large
from feedline.image._headers import Headers, labels_request
from feedline.image._picture import LEVELS, Bands, Picture
from feedline.image._plans import Plans

_JPEG_LEVELS = np.dtype(np.uint8)
_Render = Callable[..., list[tuple[int, native.Fault, str]]]
#: A canvas, and what makes decoded pixels fit to be drawn into it.
Target = tuple[Canvas, Callable[[NDArray[Any]], NDArray[Any]]]


def jpeg_library() -> str | None:
    """Return the version of libjpeg-turbo that decodes JPEG.

    Returns:
        A text such as "2.1.5", or "unknown" for a library that states no version, such as a fork.
        None means that Pillow decodes JPEG, which is slower.

    Example:
        >>> version = fl.image.jpeg_library()
        >>> print("JPEG is decoded by", f"libjpeg-turbo {version}" if version else "Pillow")
        JPEG is decoded by ...
    """
    version = native.JPEG_LIBRARY_VERSION
    if version < 0:
        return "unknown"
    return f"{version // 10**6}.{version // 1000 % 1000}.{version % 1000}" if version else None


class EncodedImages:
    """Reads the headers. An image that cannot be decoded goes to `context`, and has size 1 x 1."""

    def __init__(self, spans: Spans, options: DecodeOptions, context: Context) -> None:
        self._spans, self._options, self._context = spans, options, context
        self._headers = headers = Headers(spans, options.headers())
        self.sizes, self.orientations = headers.sizes, headers.orientations
        #: The JPEGs that the native decoder takes. Only these can be decoded in part, or smaller.
        self.native = headers.is_jpeg
        self._pictures: dict[int, Picture] = {}
        for row in headers.others:
            try:
                self._read_header(row)
            except ImageError as error:
                self._fail(row, error)
        for row in headers.oversized:
            height, width = self.sizes[row]
            self._fail(row, too_large("is", height, width, headers.bands[row], options.max_samples))

    def by_bands(self) -> dict[Bands, list[int]]:
        """The rows that have not failed, by what channels="all" gives of them."""
        rows: dict[Bands, list[int]] = {}
        wanted = np.flatnonzero(sound_rows(self._context)).tolist()
        numbers, bits = self._headers.bands.tolist(), self._headers.bits.tolist()
        kinds: dict[tuple[int, int], list[int]] = {}  # of the rows that native code takes
        for row in wanted:
            if row in self._pictures:
                rows.setdefault(self._bands_of(row), []).append(row)
                continue
            if (kind := (numbers[row], bits[row])) not in kinds:
                kinds[kind] = rows.setdefault(self._bands_of(row), [])
            kinds[kind].append(row)
        return rows

    def draw(self, into: Target, rows: NDArray[np.bool_]) -> None:
        """Decode these rows, which have not failed, into the canvas."""
        canvas = into[0]
        options, target = self._options.jpeg(canvas.style.bgr), canvas.target(_JPEG_LEVELS)
        render = partial(native.render_jpegs, options=options, target=target)
        self._draw([into], render, 0, rows)

    def draw_views(self, into: Sequence[Target], regions: Plans) -> None:
        """Decode every row that has not failed, and draw it into its rows of each canvas.

        Of a JPEG only its region is decoded, and the canvases' plans refer to that.
        """
        targets = [canvas.target(_JPEG_LEVELS) for canvas, _ in into]
        render = partial(
            native.render_jpeg_views,
            options=self._options.jpeg(bgr=False),
            regions=regions.table,
            targets=targets,
        )
        self._draw(into, render, into[0][0].style.channels, sound_rows(self._context))

    def _draw(
        self,
        into: Sequence[Target],
        render_jpegs: _Render,
        held_per_jpeg_pixel: int,
        sound: NDArray[np.bool_],
    ) -> None:
        context, spans, headers = self._context, self._spans, self._headers
        canvases = [canvas for canvas, _ in into]
        for_steps = max(canvas.held_bytes(_JPEG_LEVELS) for canvas in canvases)
        request, source = self._png_request(into, sound)

        def draw_rows(start: int, stop: int) -> None:
            for canvas in canvases:
                views = len(canvas.plans.table) // len(sound)
                canvas.clear(start * views, stop * views)
            jpegs, pngs, others, held = headers.sort(
                sound, start, stop, request, held_per_jpeg_pixel
            )
            if len(jpegs):
                with context._decoding(held + for_steps):
                    faults = render_jpegs(spans.buffer, spans.starts, spans.ends, jpegs)
                for row, fault, detail in faults:
                    context.fail(row, jpeg_error(fault, detail))
            if len(pngs) and request is not None:
                targets = [canvas.target(source) for canvas in canvases]
                with context._decoding(held + for_steps * source.itemsize):
                    others += headers.draw_pngs(pngs, request, targets, context)
            for row in others:
                try:
                    self._draw_picture(row, into, for_steps)
                except ImageError as error:
                    context.fail(row, error)

        headers.in_slices(draw_rows, context)

    def _png_request(
        self, into: Sequence[Target], sound: NDArray[np.bool_]
    ) -> tuple[native.PngRequest | None, np.dtype[Any]]:
        """What to ask of the PNGs among these rows, and its type. None leaves them to Pillow."""
        options, style = self._options, into[0][0].style
        if options.channels == "mask":
            return labels_request(style.dtype), style.dtype
        source = LEVELS[options.bits > 8]
        if options.channels == "all":
            if not sound.any():
                return None, source
            source = self._bands_of(int(sound.argmax())).dtype  # All of the rows are alike.
            if source not in LEVELS or not all(_keeps(prepare, source) for _, prepare in into):
                return None, source
        return native.PngRequest(options.reading, style.channels, source.itemsize, 0), source

    def _draw_picture(self, row: int, into: Sequence[Target], for_steps: int) -> None:
        """A PNG that proves odd after its header is opened only now."""
        picture = self._pictures.pop(row, None) or self._open(row)
        with self._context._decoding(picture.held_bytes() + for_steps):
            decoded = self._options.pixels_of(picture, [canvas.style for canvas, _ in into])[None]
            del picture
            for canvas, prepare in into:
                image, views = prepare(decoded), len(canvas.plans.table) // len(self.sizes)
                canvas.draw(
                    row * views,
                    image if views == 1 else np.broadcast_to(image, (views, *image.shape[1:])),
                )
            del decoded, image

    def _bands_of(self, row: int) -> Bands:
        if row in self._pictures:
            return self._options.bands_of(self._pictures[row].bands)
        number, bits = int(self._headers.bands[row]), int(self._headers.bits[row])
        return self._options.bands_of(Bands(number, LEVELS[bits > 8]))

    def _read_header(self, row: int) -> None:
        options, precision = self._options, self._headers.bits[row]
        if precision not in (0, 8):
            raise ImageError(
                f"the JPEG has {precision}-bit samples, and only 8 are read", VERIFY_OR_SKIP
            )
        picture = self._pictures[row] = self._open(row)
        size = picture.height, picture.width
        if size[0] * size[1] * picture.channels > options.max_samples:
            raise too_large("is", *size, picture.channels, options.max_samples)
        self.orientations[row] = orientation = picture.orientation() if options.exif else 1
        self.sizes[row] = size[::-1] if orientation >= 5 else size

    def _fail(self, row: int, error: ImageError) -> None:
        self._context.fail(row, error)
        self.sizes[row] = 1

    def _open(self, row: int) -> Picture:
        from feedline.image._open_picture import open_picture

        picture = open_picture(bytes(self._spans[row]), self._options.max_samples)
        if picture.is_jpeg and not native.JPEG_LIBRARY_VERSION:
            _announce_slow_route()
        return picture


def _keeps(prepare: Callable[[NDArray[Any]], NDArray[Any]], levels: np.dtype[Any]) -> bool:
    """Whether it passes all levels of this type on as they are."""
    try:
        return bool(prepare(np.array([np.iinfo(levels).max], levels)).dtype == levels)
    except FeatureError:
        return False


def encoded_spans(key: object, column: Column) -> Spans:
    """The column as byte strings, or an error that says what it holds instead."""
    if isinstance(column, Spans) and column.kind is not str and is_encoded(column.buffer):
        return column
    values = list(column)
    for value in values:
        if not is_encoded(value):
            found = type(value).__name__
            if isinstance(value, np.ndarray):
                found = f"{value.dtype} arrays of shape {value.shape}"
            raise FeatureError(
                f"{key!r} holds {found}, where one encoded image for each example is needed",
                "For images that are already arrays, use fl.image.Process.",
            )
    return byte_spans([np.ascontiguousarray(v) if isinstance(v, np.ndarray) else v for v in values])


def is_encoded(value: object) -> bool:
    """Whether this is a byte string in any of its forms."""
    if isinstance(value, np.ndarray):
        return bool(value.dtype == np.uint8 and value.ndim == 1)
    return isinstance(value, bytes | bytearray | memoryview)


def past_limit(sizes: Indices, channels: int | Indices, limit: int) -> NDArray[np.bool_]:
    """Which images have more than `limit` samples; in floats, which cannot overflow."""
    past: NDArray[np.bool_] = sizes.prod(axis=1, dtype=np.float64) * channels > limit
    return past


def sound_rows(context: Context) -> NDArray[np.bool_]:
    """Which rows have not failed so far."""
    sound = np.frombuffer(bytearray(b"\1") * context.rows, bool)  # np.ones releases the GIL.
    if context._errors:
        sound[list(context._errors)] = False
    return sound


def still_sound(rows: NDArray[np.bool_], context: Context) -> NDArray[np.bool_]:
    """Which of these rows have not failed so far."""
    return rows & sound_rows(context) if context._errors else rows


@cache
def _announce_slow_route() -> None:
    import logging

    logging.getLogger("feedline").warning(
        "feedline was built without libjpeg-turbo, or has loaded one before 2.1, so Pillow decodes "
        "JPEG: that is slower, and the presets are some levels off TensorFlow's. Install "
        "libjpeg-turbo 2.1 or later with its headers, and install feedline again."
    )
