"""Telling whether this Python has a GIL."""

import sysconfig

import pytest

needs_the_gil = pytest.mark.skipif(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="this Python has no GIL to wait for"
)
