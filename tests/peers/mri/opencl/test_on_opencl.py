import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import mri
from feedline.compat.pynufft import NUFFT, NUFFT_hsa, NUFFT_hsa_legacy, helper
from support.commands import feedline, report
from support.direct_sum import relative_error
from support.kspace_files import COILS, IMAGE, KSPACE, MAPS, OM, SHAPE, write_challenge
from support.pages import ROOT
from support.peers import missing, peer
from support.pynufft_suite import LAST_MAPS, PynufftSuite

peer("pyopencl")
if not mri.devices():
    missing("there is no OpenCL device")


class TestOnADevice(PynufftSuite):
    def make(self):
        return NUFFT(helper.device_list()[0], legacy=False)

    def test_transforms(self):
        # Each further shape would cost a build of the kernels.
        super().test_transforms((7, 10), 3)


@pytest.mark.parametrize("kind", [NUFFT_hsa, NUFFT_hsa_legacy])
def test_the_older_classes_take_and_give_device_arrays(kind):
    assert helper.diagnose() == (0, 1)
    nufft = kind("ocl", 0, 0)
    nufft.plan(OM, SHAPE, (32, 32), (6, 6), batch=COILS)
    nufft.set_sense(LAST_MAPS)
    for image in (nufft.to_device(IMAGE), nufft.thr.copy_array(nufft.thr.to_device(IMAGE))):
        samples = nufft.forward_one2many(image)
        nufft.thr.synchronize()
        assert type(samples.get()) is np.ndarray
        assert relative_error(samples.get(), KSPACE.T) < 2e-5
    assert nufft.solve(samples, "cg", maxiter=2).get().shape == (*SHAPE, COILS)
    with pytest.raises(ValueError, match="no device 9 on platform 0"):
        kind("ocl", 0, 9)


def test_transforms_run_on_a_device():
    images = fl.from_arrays({"image": np.stack([IMAGE, IMAGE.T])})
    pairs = images.map(mri.Simulate(OM, coils=COILS, device="opencl")).map(
        mri.Reconstruct("cg", to="input", maps=MAPS, device="opencl")
    )
    (batch,) = pairs.batch(2)
    assert relative_error(batch["input"], batch["image"]) < 0.005


def test_the_commands_find_and_use_a_device(tmp_path, capsys):
    found = report(capsys, "devices")
    assert [mri.Device(**fields) for fields in found["opencl"]] == mri.devices()
    assert mri.devices()[0].name in feedline("devices").stdout
    scan = write_challenge(tmp_path / "scan.h5")
    feedline("recon", scan, "-m", "cg", "--device", "opencl:0", "-o", tmp_path / "x.npy")
    assert relative_error(np.load(tmp_path / "x.npy"), IMAGE) < 0.02


def test_the_multicoil_example(tmp_path):
    command = [sys.executable, ROOT / "examples" / "multicoil_nufft.py"]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "256 x 256, 122,880 points, 8 coils" in output
    differences = re.findall(r"(?:one2many|many2one) +[\d.]+ +[\d.]+ +(\S+)", output)
    assert [float(difference) <= 1e-5 for difference in differences] == [True, True]
    with Image.open(tmp_path / "multicoil_nufft.png") as figure:
        original, cpu, opencl, _ = np.split(np.asarray(figure)[20:] / 255, 4, axis=1)
    assert relative_error(cpu, original) < 0.15
    assert relative_error(opencl, cpu) < 0.02
