import _ctypes

import pytest

from feedline._libdeflate import libdeflate
from feedline._native.runtime import Libdeflate


def test_the_installed_package_exports_libdeflate():
    """Otherwise PNG and deflated HDF5 would take their slower ways unnoticed."""
    assert isinstance(libdeflate(), Libdeflate)


def test_another_library_is_refused():
    with pytest.raises(RuntimeError, match="does not have libdeflate_"):
        Libdeflate(getattr(_ctypes, "__file__", "absent"))
