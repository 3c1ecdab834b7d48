"""libdeflate for the native code, which takes it from the package `deflate`."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

from feedline._native.runtime import Libdeflate


@cache
def libdeflate() -> Libdeflate | None:
    """The library, or None for a build of the package that does not export its functions.

    The package is not imported, since nothing else of it is needed.
    """
    package = find_spec("deflate")
    module = package and PathFinder.find_spec("_deflate", package.submodule_search_locations)
    try:
        return Libdeflate(module.origin) if module and module.origin else None
    except RuntimeError:
        return None
