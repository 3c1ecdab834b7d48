"""Recognising large views of arrays that the user keeps, which cost a pass no memory.

An array that two calls of a function return views of, without having been given it, outlives them.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LARGE_BYTES = 1 << 20  # A smaller view is simply copied.
_seen: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()
_kept: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()


def is_kept_by_user(view: NDArray[Any]) -> bool:
    return view.nbytes >= _LARGE_BYTES and id(view.base) in _kept


def note_results(made: Iterable[Any], given: Iterable[Any]) -> None:
    """Note the values that one call has made of those that it was given."""
    owners = {
        id(one.base): one.base
        for one in made
        if type(one) is np.ndarray and one.nbytes >= _LARGE_BYTES
    }
    for one in given if owners else ():
        if isinstance(one, np.ndarray):
            owners.pop(id(one if one.base is None else one.base), None)
    for key, owner in owners.items():
        if isinstance(owner, np.ndarray):
            (_kept if key in _seen else _seen)[key] = owner
