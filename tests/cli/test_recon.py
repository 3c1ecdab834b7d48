import json
import os
import re

import h5py
import numpy as np
import pytest
from PIL import Image

from feedline import mri
from support.commands import command, feedline, report
from support.direct_sum import relative_error
from support.kspace_files import (
    IMAGE,
    bart_samples,
    bart_trajectory,
    write_cfl,
    write_challenge,
    write_fastmri,
    write_hdf5,
)
from support.pages import ROOT
from support.processes import run_python


def test_recon_writes_a_picture_by_default(tmp_path):
    write_cfl(tmp_path / "[red]scan", bart_samples())
    write_cfl(tmp_path / "traj", bart_trajectory())
    assert "--trajectory" in feedline("recon", "[red]scan", cwd=tmp_path, code=2).stderr
    result = feedline("recon", "[red]scan", "-t", "traj", "-m", "tv", cwd=tmp_path)
    assert "1 image of 16 x 16 by tv" in result.stdout
    with Image.open(tmp_path / "[red]scan.png") as picture:
        assert relative_error(np.asarray(picture) / 255, IMAGE) < 0.05


def test_recon_writes_arrays_at_the_images_scale(tmp_path):
    scan = write_challenge(tmp_path / "scan.h5")
    feedline("recon", scan, "-m", "cg", "--crop", "8x10", "-o", tmp_path / "out" / "x.npy")
    assert relative_error(np.load(tmp_path / "out" / "x.npy"), IMAGE[4:12, 3:13]) < 0.02


def test_recon_takes_every_slice_or_one(tmp_path):
    images = np.stack([IMAGE, 1j * IMAGE.T])
    scan = write_hdf5(tmp_path / "scan.h5", kspace=mri.fft(images) * 16)
    for options, expected in (([], images), (["--example", 1], images[1:])):
        feedline("recon", scan, "--complex", "-o", tmp_path / "images.h5", *options)
        with h5py.File(tmp_path / "images.h5") as file:
            assert relative_error(file["image"][()], expected) < 1e-5


def test_recon_reports_as_json(tmp_path, capsys):
    scan = write_hdf5(tmp_path / "scan.h5", kspace=mri.fft(np.stack([IMAGE, IMAGE.T])))
    output = tmp_path / "x.npy"
    found = report(capsys, "recon", scan, "-m", "CG-SENSE", "--crop", "8x10", "-o", output)
    assert found.pop("seconds") > 0 and np.load(found.pop("file")).shape == (2, 8, 10)
    assert found == {"shapes": [[8, 10]] * 2, "method": "cg", "device": "cpu", "notes": []}


def test_a_volume_is_shown_by_its_middle_planes(tmp_path):
    scan = write_cfl(tmp_path / "volume", mri.fft(mri.phantom((8, 10, 12)), ndim=3))
    result = feedline("recon", scan, "-t", "cartesian", cwd=tmp_path)
    assert "8 x 10 x 12" in result.stdout
    with Image.open(tmp_path / "volume.png") as sheet:
        assert sheet.width > 2 * sheet.height


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "scan.h5"], "one of the inputs"),
        (["-o", "other.h5"], "other data"),
        (["-o", "x.jpg"], ".png, .npy"),
        (["--strength", "0.1"], "goes with --method tv"),
        (["--shape", "big"], "256x256"),
    ],
)
def test_recon_refuses_what_would_lose_data_or_be_ignored(tmp_path, options, message):
    scans = [write_challenge(tmp_path / name) for name in ("other.h5", "scan.h5")]
    before = [scan.read_bytes() for scan in scans]
    assert message in feedline("recon", "scan.h5", *options, cwd=tmp_path, code=2).stderr
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before


@pytest.mark.parametrize(
    ("before", "code"), [([], 1), (["scan.h5", "-t"], 1), (["scan.h5", "-o"], 2)]
)
def test_recon_takes_no_url_for_a_local_name(tmp_path, monkeypatch, capsys, before, code):
    monkeypatch.chdir(tmp_path)
    write_challenge(tmp_path / "scan.h5")
    error = command(capsys, "recon", *before, "memory://me:hunter2@bucket/x.npy", code=code).err
    assert "local" in error and "hunter2" not in error and os.listdir() == ["scan.h5"]


def test_without_opencl_both_commands_say_what_to_install(tmp_path):
    (tmp_path / "pyopencl.py").write_text("raise ModuleNotFoundError('No module named pyopencl')")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    env = {**os.environ, "PYTHONPATH": path}
    assert re.match(r"cpu .*feedline\[opencl\]", feedline("devices", env=env).stdout, re.S)
    found = json.loads(feedline("devices", "--json", env=env).stdout)
    assert found["cores"] >= 1 and found["opencl"] == [] and "feedline[opencl]" in found["notes"][0]
    scan = write_challenge(tmp_path / "scan.h5")
    result = feedline("recon", scan, "--device", "opencl", env=env, cwd=tmp_path, code=1)
    assert "feedline[opencl]" in result.stderr


def test_the_training_example_learns():
    script = ROOT / "examples" / "kspace_batches.py"
    output = run_python(f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')")
    assert "input: float32 (4, 64, 64)" in output
    first, _, last = map(float, re.findall(r"4 batches, loss (\S+)", output))
    assert 0 < last < first


def test_recon_gives_fastmris_target(tmp_path, capsys):
    scan, output = write_fastmri(tmp_path / "scan.h5"), tmp_path / "images.npy"
    command(capsys, "recon", scan, "--crop", "header", "--norm", "ortho", "-o", output)
    with h5py.File(scan) as file:
        assert relative_error(np.load(output), file["reconstruction_rss"][()]) < 1e-5


@pytest.mark.parametrize(
    "options", [["espirit"], ["wavelet", "--strength", 1e-4], ["tv", "--maps", "espirit"]]
)
def test_recon_unfolds_with_espirits_maps(tmp_path, capsys, options):
    image, columns = mri.phantom((48, 48)), np.arange(48)
    grid = 48 * mri.fft(mri.simulate_maps((48, 48), 8) * image)
    grid *= (columns % 2 == 0) | (abs(columns - 24) < 8)
    scan = write_hdf5(tmp_path / "scan.h5", kspace=grid[None])
    command(capsys, "recon", scan, "-o", tmp_path / "image.npy", "-m", *options)
    assert relative_error(np.load(tmp_path / "image.npy"), image) < 0.05
