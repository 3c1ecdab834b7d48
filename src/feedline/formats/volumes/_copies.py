"""Reading boxes from an array's copy in the cache folder, which may vanish at any moment."""

from __future__ import annotations

import os
import time
from typing import Any

from numpy.typing import NDArray

from feedline.formats.volumes._copy_layouts import OpenCopy, PlainLayout, ShortCopyError
from feedline.formats.volumes._stored import Shape
from feedline.storage._cache import entry_name, user_cache

_MARK_SECONDS = 1.0  # Marking a copy as used takes a tenth of the time of a patch.


class CachedCopy:
    def __init__(self, layout: PlainLayout, identity: object) -> None:
        self.layout, self.name = layout, entry_name("voxels", identity, layout.version)
        self._path, self._marked = "", 0.0

    def read(self, start: Shape, out: NDArray[Any]) -> bool:
        """Fill `out` with a box, or say no if the copy is gone or cut short."""
        if abs((now := time.monotonic()) - self._marked) > _MARK_SECONDS:
            if (file := user_cache().open(self.name)) is None:
                return False
            with file:
                self._path, self._marked = str(file.name), now
        try:
            descriptor = os.open(self._path, os.O_RDONLY)
        except OSError:
            self._marked = 0.0
            return False
        try:
            self.layout.read(OpenCopy(descriptor, 0, self._path), start, out)
        except ShortCopyError:
            return False
        finally:
            os.close(descriptor)
        return True
