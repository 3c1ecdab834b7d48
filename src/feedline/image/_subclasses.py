"""Leaving the names `augment` and `points` to users' subclasses that had them first.

Release 0.1.0 had neither argument. So a subclass may have a field, a method or an attribute of that
name, which is its own affair unless it holds operations or `Points`.
"""

from __future__ import annotations

from typing import Any, TypeVar

from feedline.augment._operation import Operation
from feedline.image._point_forms import Points

_Class = TypeVar("_Class", bound=type[Any])
_NAMES = ("augment", "points")
_ASSIGNED = "_feedline_assigned"


def sharing_names(cls: _Class) -> _Class:
    """Let a subclass of this frozen dataclass assign to the names, as it can to any other."""
    refuse = vars(cls)["__setattr__"]

    def assign(self: Any, name: str, value: Any) -> None:
        if type(self) is cls or name not in _NAMES or _is_ours(value):
            refuse(self, name, value)
        else:
            vars(self).setdefault(_ASSIGNED, {})[name] = vars(self)[name] = value

    cls.__setattr__ = assign  # type: ignore[assignment]
    return cls


def release_name(transform: Any, name: str) -> bool:
    """If the name is a subclass's own, undo what `__init__` did to it, and return True."""
    values = vars(transform)
    if _is_ours(getattr(transform, name)):
        return False
    if name in values.get(_ASSIGNED, ()):
        values[name] = values[_ASSIGNED][name]
        return True
    for cls in type(transform).__mro__:
        if cls.__module__.startswith("feedline."):
            continue
        if name in getattr(cls, "__annotations__", ()) and "__dataclass_fields__" in vars(cls):
            return True
        if name in vars(cls):
            values.pop(name, None)
            return True
    return False


def _is_ours(value: Any) -> bool:
    entries = value if isinstance(value, tuple | list) else [value]
    return any(isinstance(entry, Operation | Points) for entry in entries)
