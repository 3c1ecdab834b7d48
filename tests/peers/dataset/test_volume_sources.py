"""The DICOM and Zarr sources of docs/guides/own-data.md, on files that those libraries write."""

import itertools
import pickle
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import feedline as fl
from support.pages import ROOT
from support.peers import peer

pydicom, zarr, nibabel = peer("pydicom"), peer("zarr"), peer("nibabel")

# Each row is a direction in the patient: along a row of pixels, down a column, and the normal.
ORIENTATIONS = {
    "axial": np.eye(3),
    "sagittal": np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]]),
    "oblique": Rotation.from_euler("xyz", (130, 20, -35), degrees=True).as_matrix(),
}
ORIGIN, SPACING = np.array([-80.5, 31.25, -4.0]), np.array([0.7, 0.9, 2.5])

SHAPES, CHUNK, SIZE = [(70, 64, 40), (33, 32, 17)], 16, (32, 32, 16)
CASE_STEP = 1_000_000


def run_section(title: str, monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    """Run the code under a heading, as a module that pickle can find."""
    text = (ROOT / "docs/guides/own-data.md").read_text()
    code = re.search(rf"^### {title}\n.*?^```py\n(.*?)^```", text, re.S | re.M)[1]
    page = ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", page)
    exec(code, vars(page))
    return page


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def write_series(name: str, units: np.ndarray, axes: np.ndarray, numbers: Any) -> None:
    """Write Hounsfield units of the shape (slices, rows, columns), with these file numbers."""
    folder = Path("series", name)
    folder.mkdir(parents=True)
    for place, (plane, number) in enumerate(zip(units, numbers, strict=True)):
        slope, intercept = 1 / (1 + place % 2), -1024 - place
        file = pydicom.Dataset()
        file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
        file.set_pixel_data(((plane - intercept) / slope).astype(np.uint16), "MONOCHROME2", 16)
        file.RescaleSlope, file.RescaleIntercept = slope, intercept
        file.InstanceNumber, file.SliceThickness = int(number), 5
        file.PixelSpacing = [SPACING[1], SPACING[0]]  # The distance between rows comes first.
        file.ImageOrientationPatient = axes[:2].ravel().round(7).tolist()
        file.ImagePositionPatient = (ORIGIN + place * SPACING[2] * axes[2]).round(4).tolist()
        file.save_as(folder / f"{number:03}.dcm", enforce_file_format=True)


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_series_has_its_units_and_places(
    orientation: str, order: str, rng: np.random.Generator, monkeypatch: pytest.MonkeyPatch
) -> None:
    axes, units = ORIENTATIONS[orientation], rng.integers(-1000, 3000, (12, 7, 9))
    numbers = {"rising": range(12), "falling": range(12, 0, -1), "shuffled": rng.permutation(12)}
    write_series("a", units, axes, numbers[order])
    (case,) = run_section("DICOM", monkeypatch).scans
    assert case["name"] == "a"
    np.testing.assert_array_equal(case["image"], units.T.astype(np.float32), strict=True)
    for voxel in itertools.product((0, 8), (0, 6), (0, 11)):
        left, back, up = ORIGIN + (voxel * SPACING) @ axes
        assert case["affine"] @ (*voxel, 1) == pytest.approx([-left, -back, up, 1], abs=1e-3)


def test_series_of_different_shapes_batch_and_convert(
    rng: np.random.Generator, monkeypatch: pytest.MonkeyPatch
) -> None:
    units = {"a": rng.integers(-1000, 3000, (5, 7, 9)), "b": rng.integers(-1000, 3000, (3, 8, 6))}
    for name, values in units.items():
        write_series(name, values, ORIENTATIONS["axial"], rng.permutation(len(values)))
    scans = pickle.loads(pickle.dumps(run_section("DICOM", monkeypatch).scans))
    (batch,) = scans.shuffle(seed=1).map(fl.volume.Window("image", 0, 100)).batch(2)
    assert sorted(batch["name"]) == ["a", "b"]
    for name, image in zip(batch["name"], batch["image"], strict=True):
        np.testing.assert_allclose(image, units[name].T.clip(0, 100) / 100, atol=1e-6)

    for case in scans:
        fl.write_nifti(f"{case['name']}.nii.gz", case["image"], case["affine"])
        saved = nibabel.load(f"{case['name']}.nii.gz")
        np.testing.assert_array_equal(saved.get_fdata(), units[case["name"]].T)
        assert nibabel.aff2axcodes(saved.affine) == ("L", "P", "S")
        assert saved.header.get_zooms() == pytest.approx(SPACING)


@pytest.mark.parametrize("kept", [[0, 1, 3, 4], [0, 1, 1, 2], [2]])
def test_a_missing_doubled_or_lone_slice_is_an_error(
    kept: list[int], monkeypatch: pytest.MonkeyPatch
) -> None:
    write_series("a", np.zeros((5, 4, 4)), ORIENTATIONS["axial"], range(5))
    files = sorted(Path("series/a").iterdir())
    contents = [file.read_bytes() for file in files]
    for file in files:
        file.unlink()
    for file, place in zip(files, kept, strict=False):
        file.write_bytes(contents[place])
    with pytest.raises(ValueError, match="series/a is not one series of evenly spaced slices"):
        run_section("DICOM", monkeypatch).scans[0]


def numbered(case: int) -> np.ndarray:
    """A volume in which each value tells its case and its place."""
    return case * CASE_STEP + np.arange(np.prod(SHAPES[case]), dtype="i4").reshape(SHAPES[case])


def find(patch: np.ndarray) -> tuple[int, tuple[int, ...]]:
    """The case and the corner of a patch of a `numbered` volume."""
    case, first = divmod(int(patch.min()), CASE_STEP)
    return case, tuple(map(int, np.unravel_index(first, SHAPES[case])))


@pytest.fixture
def page(monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    for case in range(len(SHAPES)):
        group = zarr.open_group(f"cases/{case}.zarr", mode="w")
        group.create_array("image", data=numbered(case), chunks=(CHUNK,) * 3)
        group.create_array("label", data=(numbered(case) % 7).astype("u1"), chunks=(CHUNK,) * 3)
    return run_section("Zarr", monkeypatch)


def test_patches_are_parts_of_their_volumes(page: ModuleType) -> None:
    cases = []
    for patch in fl.from_source(page.source):
        case, corner = find(patch["image"])
        expected = numbered(case)[tuple(map(slice, corner, np.add(corner, SIZE)))]
        assert expected.shape == SIZE
        np.testing.assert_array_equal(patch["image"], expected, strict=True)
        np.testing.assert_array_equal(patch["label"], expected % 7)
        cases.append(case)
    assert cases == [0] * 8 + [1] * 8


def test_every_corner_can_be_drawn(page: ModuleType) -> None:
    patches = fl.from_source(page.ZarrPatches(["cases/1.zarr"], SIZE, 40)).select("image")
    corners = {find(patch["image"])[1] for patch in patches}
    assert corners == set(itertools.product((0, 1), (0,), (0, 1)))


def test_patches_are_new_each_epoch_and_for_each_seed(page: ModuleType) -> None:
    def corners(patches: fl.Dataset) -> set[tuple[int, ...]]:
        return {find(patch["image"])[1] for patch in patches}

    same, again, other = (
        fl.from_source(page.ZarrPatches(["cases/0.zarr"], SIZE, 6, seed)) for seed in (0, 0, 1)
    )
    first = corners(same)
    assert len(first) == 6 and first == corners(again.shuffle())
    assert first.isdisjoint(corners(same)) and first.isdisjoint(corners(other))


def test_a_pickled_pipeline_resumes_with_the_same_patches(page: ModuleType) -> None:
    copy, batches = pickle.loads(pickle.dumps(page.patches)), iter(page.patches)
    next(batches)
    resumed = iter(copy)
    resumed.load_state_dict(batches.state_dict())
    rest = list(batches)
    np.testing.assert_equal(list(resumed), rest)
    assert len(rest) == 3
    for batch in rest:
        assert batch["image"].shape == (4, *SIZE)
        np.testing.assert_array_equal(batch["label"], batch["image"] % 7)


def test_only_the_chunks_of_a_patch_are_read(
    page: ModuleType, monkeypatch: pytest.MonkeyPatch
) -> None:
    fetched, get = [], zarr.storage.LocalStore.get

    async def counted(store: Any, key: str, *arguments: Any, **options: Any) -> Any:
        fetched.append(key)
        return await get(store, key, *arguments, **options)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", counted)
    _, corner = find(fl.from_source(page.source).select("image")[0]["image"])
    ends = np.add(corner, SIZE) - 1
    spans = [range(a // CHUNK, b // CHUNK + 1) for a, b in zip(corner, ends, strict=True)]
    assert sorted(fetched) == ["image/c/{}/{}/{}".format(*at) for at in itertools.product(*spans)]
