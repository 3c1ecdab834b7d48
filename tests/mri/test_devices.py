import sys

import pytest

from feedline import FeedlineWarning, mri
from feedline.compat.pynufft import helper


def test_without_pyopencl_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    assert mri.devices() == []
    with pytest.warns(FeedlineWarning, match=r"feedline\[opencl\]"):
        helper.device_list()
    with pytest.raises(ModuleNotFoundError, match=r"feedline\[opencl\]"):
        mri.NUFFT([0.0], 4, device="opencl")


@pytest.mark.parametrize(
    ("device", "error"), [("cuda", ValueError), ("opencl:-1", ValueError), (0, TypeError)]
)
def test_an_unknown_device_gets_the_choices(device, error):
    with pytest.raises(error, match='"cpu", "opencl"'):
        mri.NUFFT([0.0], 4, device=device)
