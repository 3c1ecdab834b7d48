"""Telling whether this Python has a GIL."""

import sysconfig

import pytest

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
needs_the_gil = pytest.mark.skipif(FREE_THREADED, reason="this Python has no GIL to wait for")
