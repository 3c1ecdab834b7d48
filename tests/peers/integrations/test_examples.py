import re
import runpy

import numpy as np
import pytest

from support.pages import ROOT
from support.peers import peer
from support.processes import run_python


@pytest.mark.parametrize("framework", ["torch", "jax", "keras"])
def test_an_example_reaches_its_stated_accuracy(framework):
    script = ROOT / "examples" / f"train_{framework}.py"
    peer("torch" if framework == "torch" else "jax")
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    printed = run_python(code, cwd=script.parent, KERAS_BACKEND="jax", OMP_NUM_THREADS="1")
    stated = re.search(r"accuracy of at least (\d+)%", script.read_text())
    reached = re.search(r"accuracy ([\d.]+)% on 500 held-out", printed)
    assert float(reached[1]) >= int(stated[1]) >= 95


def test_the_unet_improves_every_volume_and_measures_it_as_fastmri_does(tmp_path, rng):
    script, torch = ROOT / "examples" / "fastmri_unet.py", peer("torch")
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    printed = run_python(code, cwd=tmp_path, OMP_NUM_THREADS="1")
    rows = re.findall(r"file\d.h5: SSIM (\S+) to (\S+), NMSE (\S+) to (\S+)", printed)
    ssim_before, ssim_after, nmse_before, nmse_after = np.array(rows, float).T
    assert len(rows) == 3 and all(ssim_after > ssim_before + 0.1)
    assert all(nmse_after < 0.7 * nmse_before)

    target = rng.random((3, 20, 24), np.float32)
    volume = target + 0.3 * rng.random(target.shape, np.float32)
    pair = (torch.tensor(images)[:, None] for images in (volume, target))
    expected = 1 - peer("fastmri").SSIMLoss()(*pair, torch.full((3,), 1.5)).item()
    assert runpy.run_path(script)["ssim"](volume, target, 1.5) == pytest.approx(expected, abs=1e-5)
