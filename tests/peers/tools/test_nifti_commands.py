"""The commands on NIfTI files that nibabel wrote."""

import itertools

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.commands import command, report
from support.peers import peer
from support.volume_files import save_nifti, voxels
from support.web_server import WebServer

nib = peer("nibabel")


def save(path, values, affine=None):
    path.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(values, np.eye(4) if affine is None else affine), path)


def test_orientations_and_spacings_are_nibabels(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for n in range(30):
        turn = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)
        tilt = nib.eulerangles.euler2mat(*rng.uniform(-0.4, 0.4, 3))
        affine = nib.affines.from_matvec(tilt @ turn * rng.uniform(0.5, 4, 3))
        save(tmp_path / f"{n}.nii{'.gz' * (n % 2)}", np.zeros((4, 5, 6 + n), "i2"), affine)
    found = report(capsys, "inspect", tmp_path)
    assert len(found["cases"]) == 30 and "spacings differ widely" in " ".join(found["notes"])
    for case in found["cases"]:
        image = nib.load(next(tmp_path.glob(f"{case['name']}.nii*")))
        assert case["orientation"] == "".join(nib.aff2axcodes(image.affine))
        assert case["shape"] == list(image.shape)
        np.testing.assert_allclose(case["spacing"], image.header.get_zooms(), rtol=1e-5)
    assert "4 x 5 x 6 to 4 x 5 x 35, median 4 x 5 x 21" in command(capsys, "inspect", tmp_path).out


def test_a_pair_of_files_is_one_volume(tmp_path, capsys):
    values = np.arange(120, dtype="i2").reshape(4, 5, 6)
    nib.save(nib.Nifti1Pair(values, np.eye(4)), tmp_path / "a.img")
    for name in "", "a.hdr", "a.img", "*":
        (example,) = eval(report(capsys, "inspect", tmp_path / name)["python"], {"fl": fl})
        np.testing.assert_array_equal(example["image"], values)


def test_verify_reads_to_the_checksum_and_notes_each_affine(tmp_path, capsys):
    values = np.random.default_rng(0).integers(0, 9, (40, 40, 40), dtype="u1")
    for n in range(3):
        save(tmp_path / f"imagesTr/c{n}_0000.nii.gz", values)
        save(tmp_path / f"imagesTr/c{n}_0001.nii.gz", values)
        save(tmp_path / f"labelsTr/c{n}.nii.gz", values, np.diag([1, 1, 1 + n, 1]))
    found = report(capsys, "verify", tmp_path)
    assert found["examples"] == 3 and sum("affines of" in note for note in found["notes"]) == 2
    damaged = sorted(tmp_path.glob("*/c1*"))
    for path, end in zip(damaged, (-900, -3, None), strict=True):
        data = path.read_bytes()
        path.write_bytes(data[:end] if end else data[:-8] + bytes(4) + data[-4:])
    found = report(capsys, "verify", tmp_path, code=1)
    assert [fault["path"] for fault in found["faults"]] == list(map(str, damaged))
    shown = report(capsys, "preview", tmp_path, "-o", tmp_path / "sheet.png")
    assert len(shown["captions"]) == 6 and "passed over example 1" in " ".join(shown["notes"])


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_planes_are_upright_and_to_scale_however_they_are_stored(tmp_path, capsys, order):
    label = np.zeros((64, 32, 8), "u1")
    label[48:, 24:, 6:] = 1  # This is right, in front and on top.
    flips = np.random.default_rng(order).choice([-1, 1], 3)
    for name, values in ("a", np.ones_like(label)), ("a_seg", label):
        image = nib.Nifti1Image(values, np.diag([1, 2, 4, 1]))
        nib.save(image.as_reoriented(np.column_stack([order, flips])), tmp_path / f"{name}.nii")
    shown = report(capsys, "preview", tmp_path, "-o", tmp_path / "sheet.png", "--size", 64)
    assert [each.split()[2] for each in shown["captions"]] == ["axial", "coronal", "sagittal"]
    with Image.open(shown["file"]) as sheet:
        tinted = np.ptp(np.asarray(sheet)[6:70], axis=-1) > 0
    expected = np.zeros_like(tinted)
    expected[:16, 6:22] = expected[16:24, 76:92] = expected[16:24, 146:162] = True
    np.testing.assert_array_equal(tinted, expected)


def test_a_url_with_a_password(tmp_path, capsys):
    peer("aiohttp")
    for kind, n in itertools.product(("images", "labels"), range(3)):
        save(tmp_path / f"{kind}/case {n}.nii.gz", np.ones((4, 5, 6), "u1"))
    with WebServer(tmp_path) as server:
        url = server.url.replace("//", "//me:hunter2@")
        try:
            outputs = [
                command(capsys, "inspect", f"{url}/").out,
                command(capsys, "inspect", f"{url}/*/*.nii.gz").out,
                command(capsys, "verify", f"{url}/").out,
            ]
        finally:
            server.shutdown()
    assert all("3 cases" in each and "hunter2" not in each for each in outputs)
    assert all(f'"label": "{server.url}/labels/*.nii.gz"' in each for each in outputs[:2])


def test_one_picture_does_not_hide_many_deep_volumes(tmp_path, capsys):
    for number in range(70):
        save_nifti(tmp_path / f"sub-{number}/anat/sub-{number}_T1w.nii", voxels())
    Image.new("L", (4, 4)).save(tmp_path / "preview.jpg")
    found = report(capsys, "verify", tmp_path)
    assert found["examples"] == 70 and "leaves out 1 image" in str(found)


def test_a_clash_in_another_split_hides_no_other_fault(tmp_path, capsys):
    for split, name in ("Tr", "a"), ("Tr", "b"), ("Ts", "c"), ("Ts", "d"):
        for kind in "images", "labels":
            save_nifti(tmp_path / f"{kind}{split}/{name}.nii", voxels())
    save_nifti(tmp_path / "labelsTs/c.nii.gz", voxels())
    (cut := tmp_path / "imagesTr/b.nii").write_bytes(cut.read_bytes()[:400])
    causes = [fault["cause"] for fault in report(capsys, "verify", tmp_path, code=1)["faults"]]
    assert len(causes) == 2 and "two files" in causes[0] and "truncated" in causes[1]
