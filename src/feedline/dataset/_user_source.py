"""The engine's view of a user's `Source`."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from feedline._arguments import integer
from feedline._errors import Location
from feedline.dataset._context import Context, listed
from feedline.dataset._elements import copied
from feedline.dataset._ragged import Indices
from feedline.dataset._source import BuiltinSource, Columns, Source
from feedline.dataset._user_columns import ColumnTypes, call_checked
from feedline.dataset._user_errors import UserErrors


class UserSource(BuiltinSource):
    """Checks all that a user's source gives. Its class may then use any name for itself."""

    def __init__(self, source: Source, skips_errors: bool) -> None:
        self._source, self._name = source, type(source).__name__
        self._length = len(source)
        self.skips_errors, self._errors = skips_errors, UserErrors(skips_errors)
        keys = getattr(source, "keys", None)
        names = isinstance(keys, tuple | list) and all(isinstance(key, str) for key in keys)
        if not (keys and names) or len(set(keys)) < len(keys):
            raise TypeError(
                f'{self._name}.keys must be a tuple of different names, as in ("image",), '
                f"not {keys!r}"
            )
        self.keys = tuple(keys)
        self._types = ColumnTypes(f"{self._name}.read")
        if source.random is True:
            self.random, self.seed = True, integer(f"{self._name}.seed", source.seed)

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Indices, keys: tuple[str, ...], context: Context) -> Columns:
        def read_rows(rows: slice, context: Context) -> object:
            try:
                return self._source.read(indices[rows].copy(), keys, context)
            except Exception as error:
                error.add_note(
                    f"Raised in {self._name}.read, for the examples {listed(indices[rows])}. "
                    "To lose only one example, call context.fail(row, error)."
                )
                raise

        columns = call_checked(f"{self._name}.read", read_rows, keys, self.keys, context)
        for row, error in context._errors.items():
            context._errors[row] = self._errors.judged(error)
        if len(context._errors) < context.rows:
            self._types.check(columns)
        # The source may keep what it returned, and later steps may write to their columns.
        return {key: copied(column) for key, column in columns.items()}

    def locate(self, index: int) -> Location:
        place: object = None
        with suppress(Exception):  # An error here must not hide the error that is being reported.
            found = self._source.locate(index)
            place = found if found is None or isinstance(found, Location) else str(found)
        if not isinstance(place, Location):
            place = Location(None if place is None else str(place), index, noun="example")
        return place._replace(cures=("skip",))

    def fingerprint(self) -> str:
        fingerprint: object = self._source.fingerprint()
        if not isinstance(fingerprint, str):
            found = type(fingerprint).__name__
            raise TypeError(f"{self._name}.fingerprint must return a string, not {found}")
        return fingerprint

    def blocks(self) -> Indices:
        bounds = np.asarray(self._source.blocks())
        whole = bounds.ndim == 1 and len(bounds) and bounds.dtype.kind in "iu"
        if not whole or (bounds[0], bounds[-1]) != (0, len(self)) or any(bounds[1:] < bounds[:-1]):
            raise ValueError(
                f"{self._name}.blocks must return integers that rise from 0 to {len(self)}, "
                f"not {bounds}"
            )
        return np.unique(bounds).astype(np.int64)
