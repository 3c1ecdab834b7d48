"""`Reconstruct` on Cartesian data: fastMRI's files, and the methods that unfold."""

import contextlib
import pickle
import warnings

import h5py
import numpy as np
import pytest

import feedline as fl
from feedline import mri
from feedline.formats.kspace._fastmri import FastMriScan
from support.direct_sum import noise, relative_error
from support.kspace_files import write_fastmri

COLUMNS = "kspace", "target", "max", "crop", "file", "slice"
AS_FASTMRI = {"to": "input", "crop": "header", "norm": "ortho"}
METHODS = ["gridding", "cg", "espirit", "tv", "wavelet"]

IMAGE = mri.phantom((48, 48))
MAPS = mri.simulate_maps((48, 48), 6)
GRID = mri.fft(MAPS * IMAGE)
LINES = np.arange(48)
HALF = (LINES % 2 == 0) | (abs(LINES - 24) < 9)


def image_of(kspace, method, columns=(), **options):
    transform = mri.Reconstruct(method, norm="ortho", **options)
    return transform({"kspace": kspace, **dict(columns)})["image"]


def zero_filled(kspace):
    return np.linalg.norm(np.fft.fftshift(np.fft.ifft2(kspace, norm="ortho"), (-2, -1)), axis=0)


def test_the_training_pipeline(tmp_path):
    for seed, width in enumerate([28, 32]):
        write_fastmri(tmp_path / f"{seed}.h5", 10, 3 + seed, (48, width), seed=seed)
    scans = fl.read_kspace(tmp_path, columns=COLUMNS)
    train = (
        scans.shuffle()
        .map(mri.Undersample(4, center=0.08, kind="random"))
        .map(mri.Reconstruct(to="input", crop="header", norm="ortho"))
        .batch(16)
    )
    first, last = pickle.loads(pickle.dumps(train))
    assert set(first) == {"input", "mask", *COLUMNS[1:]} and len(last["input"]) == 4
    assert first["input"].shape == first["target"].shape == (16, 24, 24)
    assert first["input"].dtype == np.float32
    for row, (name, place) in enumerate(zip(first["file"], first["slice"], strict=True)):
        with h5py.File(tmp_path / name) as file:
            kspace, target = file["kspace"][place], file["reconstruction_rss"][place]
        left = (kspace.shape[-1] - 24) // 2
        expected = zero_filled(kspace * first["mask"][row])[12:36, left : left + 24]
        assert relative_error(first["input"][row], expected) < 1e-5
        np.testing.assert_array_equal(first["target"][row], target)


@pytest.mark.parametrize("columns", [COLUMNS, ("kspace", "om", "shape", "mask", "target")])
@pytest.mark.parametrize(
    ("coils", "shape", "crop", "kept"),
    [
        (4, (48, 28), (24, 24), (24, 24)),
        (None, (48, 28), (24, 24), (24, 24)),
        (3, (48, 28), (21, 19), (21, 19)),
        (3, (47, 29), (24, 24), (24, 24)),
        (2, (134, 71), (67, 67), (67, 67)),
        (3, (48, 21), (24, 24), (21, 21)),
        (3, (65, 29), (32, 32), (29, 29)),
        (3, (64, 30), (33, 33), (30, 30)),
    ],
    ids=["even", "one coil", "odd crop", "odd grid", "large primes", "narrow", "all odd", "mixed"],
)
def test_a_full_scan_gives_the_files_target(tmp_path, columns, coils, shape, crop, kept):
    scans = fl.read_kspace(write_fastmri(tmp_path / "a.h5", 2, coils, shape, crop), columns=columns)
    (batch,) = scans.map(mri.Reconstruct(**AS_FASTMRI)).batch(2)
    assert batch["input"].shape == batch["target"].shape == (2, *kept)
    assert abs(batch["input"] - batch["target"]).max() < 1e-5 * batch["target"].max()


def test_a_fixed_crop_and_the_default_scale_leave_the_target_alone(tmp_path):
    scans = fl.read_kspace(write_fastmri(tmp_path / "a.h5"), columns=COLUMNS)
    example = scans.map(mri.Reconstruct(crop=(21, 19)))[0]
    expected = zero_filled(scans[0]["kspace"])[14:35, 5:24] / np.sqrt(48 * 28)
    assert relative_error(example["image"], expected) < 1e-5
    np.testing.assert_array_equal(example["target"], scans[0]["target"])


def test_targets_of_different_sizes_are_ragged(tmp_path):
    write_fastmri(tmp_path / "a.h5", 1, 2, (48, 28), (24, 24))
    write_fastmri(tmp_path / "b.h5", 1, 5, (64, 20), (32, 32))
    scans = fl.read_kspace(tmp_path, columns=COLUMNS)
    (batch,) = scans.map(mri.Undersample(2)).map(mri.Reconstruct(**AS_FASTMRI)).batch(2)
    for key in ("input", "target"):
        assert [image.shape for image in batch[key]] == [(24, 24), (20, 20)]


def test_a_narrow_scan_among_others_with_its_header_is_cut_alone(tmp_path):
    for name, width in zip("ab", (28, 20), strict=True):
        write_fastmri(tmp_path / f"{name}.h5", 2, 2, (48, width))
    pairs = fl.read_kspace(tmp_path, columns=COLUMNS).map(mri.Reconstruct(**AS_FASTMRI))
    assert [example["target"].shape for example in pairs] == [(24, 24)] * 2 + [(20, 20)] * 2
    assert [batch["input"].shape for batch in pairs.batch(2)] == [(2, 24, 24), (2, 20, 20)]
    with pytest.raises(fl.FeedlineError, match=r"\(20, 20\)"):
        list(pairs.batch(4))


def test_the_trajectory_of_a_grid_is_made_only_for_those_who_keep_it(tmp_path, monkeypatch):
    filled, fill = set(), FastMriScan.fill
    monkeypatch.setattr(FastMriScan, "fill", lambda *given: filled.update(given[2]) or fill(*given))
    scans = fl.read_kspace(write_fastmri(tmp_path / "a.h5"))
    (batch,) = scans.shuffle().map(mri.Undersample(2)).map(mri.Reconstruct()).batch(3)
    assert set(batch) == {"image", "mask"} and filled == {"kspace"}
    (kept,) = scans.shuffle().map(mri.Undersample(2)).map(mri.Reconstruct(keep=True)).batch(3)
    assert kept["om"].shape == (3, 48 * 28, 2)
    np.testing.assert_array_equal(kept["image"], batch["image"])


def test_the_stages_follow_a_users_function(tmp_path):
    scans = fl.read_kspace(write_fastmri(tmp_path / "a.h5"), columns=COLUMNS)

    def pairs(dataset):
        undersampled = dataset.map(mri.Undersample(2, fixed=True))
        return next(iter(undersampled.map(mri.Reconstruct(**AS_FASTMRI)).batch(3)))

    plain, doubled = pairs(scans), pairs(scans.map(lambda e: {**e, "kspace": 2 * e["kspace"]}))
    assert set(plain) == set(doubled)
    assert relative_error(doubled["input"], 2 * plain["input"]) < 1e-6


def test_the_header_crop_names_the_columns_that_it_needs(tmp_path):
    with pytest.raises(fl.FeedlineError, match=r"needs the key 'crop' or 'target'(.|\n)*columns="):
        fl.read_kspace(write_fastmri(tmp_path / "a.h5")).map(mri.Reconstruct(crop="header"))


@pytest.mark.parametrize("method", ["gridding", "cg"])
def test_a_test_file_is_reconstructed_with_its_own_mask(tmp_path, method):
    path = write_fastmri(tmp_path / "test.h5", 1, 6, (48, 48), (40, 40), (0, 0), HALF)
    scans = fl.read_kspace(path, columns=("kspace", "mask", "crop"))
    transform = mri.Reconstruct(method, **AS_FASTMRI)
    before = scans.map(transform)[0]
    with h5py.File(path, "r+") as file:
        file["kspace"][..., 1] = 1
    after = fl.read_kspace(path, columns=("kspace", "mask", "crop")).map(transform)[0]
    assert after["input"].shape == (40, 40) and (after["mask"] == HALF).all()
    np.testing.assert_array_equal(after["input"], before["input"])


def test_a_mask_of_cells_may_be_a_segmentation():
    known = {"mask": IMAGE > 0.1}
    with pytest.raises(fl.FeatureError, match="may therefore be a segmentation"):
        image_of(GRID, "gridding", known)
    expected = zero_filled(GRID * known["mask"])
    assert relative_error(image_of(GRID, "gridding", known, mask=True), expected) < 1e-5
    assert relative_error(image_of(GRID * known["mask"], "gridding", known), expected) < 1e-5
    assert relative_error(image_of(GRID, "gridding", known, mask=False), IMAGE) < 1e-5
    as_released = mri.Reconstruct(trajectory="cartesian")
    assert relative_error(as_released({"kspace": 48 * GRID, **known})["image"], IMAGE) < 1e-5


@pytest.mark.parametrize("mask", [HALF, HALF.tolist(), HALF[None, None].astype(np.float32)])
def test_a_users_mask_of_lines_is_applied(mask):
    expected = zero_filled(GRID * HALF)
    assert relative_error(image_of(GRID, "gridding", {"mask": mask}), expected) < 1e-5
    scans = fl.from_arrays({"kspace": GRID[None]}).map(lambda each: {**each, "mask": mask})
    assert relative_error(scans.map(mri.Reconstruct(norm="ortho"))[0]["image"], expected) < 1e-5


@pytest.mark.parametrize("mask", [HALF[1:], HALF[None, None, :, None], HALF / 2, "lines"])
def test_a_mask_that_cannot_be_applied_is_refused(mask):
    with pytest.raises(fl.FeatureError, match=r"'mask' must be zeros and ones.*mask=False"):
        image_of(GRID, "gridding", {"mask": mask})


def test_listed_samples_that_are_zero_count_as_not_measured():
    om = (np.argwhere(np.ones((48, 48))) - 24) * 2 * np.pi / 48
    listed = {"om": om[::-1], "shape": np.array([48, 48])}
    found = image_of((GRID * HALF).reshape(6, -1)[:, ::-1], "cg", listed)
    assert relative_error(found, image_of(GRID * HALF, "cg")) < 1e-4


def test_no_solver_fits_the_padding(tmp_path):
    path = write_fastmri(tmp_path / "a.h5", 1, None, (48, 48), (48, 48), (12, 12))
    with h5py.File(path, "r+") as file:
        file["kspace"][..., :12] = 1
    scans = fl.read_kspace(path)
    with pytest.warns(fl.FeedlineWarning, match="only columns 12 to 35 were measured"):
        found = scans.map(mri.Reconstruct("tv", magnitude=False))[0]["image"]
    errors = [
        relative_error(found, mri.tv(mri.Cartesian((48, 48), mask), scans[0]["kspace"][0], 0.003))
        for mask in (abs(LINES - 23.5) < 12, LINES >= 0)
    ]
    assert errors[0] < 1e-5 and errors[1] > 0.01


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("espirit", {}),
        ("wavelet", {}),
        ("wavelet", {"maps": "lowpass"}),
        ("wavelet", {"maps": MAPS}),
        ("wavelet", {"coils": 4}),
        ("wavelet", {"sets": 2}),
        ("tv", {"maps": "espirit"}),
    ],
)
def test_the_methods_unfold(method, options):
    assert relative_error(image_of(GRID * HALF, "gridding"), IMAGE) > 0.25
    assert relative_error(image_of(GRID * HALF, method, **options), IMAGE) < 0.1


@pytest.mark.parametrize("sets", [1, 2])
def test_the_wavelet_method_is_the_solver_on_espirits_maps(sets):
    fourier, y = mri.Cartesian((48, 48), HALF), 48 * GRID * HALF
    sense = mri.Sense(fourier, mri.estimate_maps(fourier, y, method="espirit", sets=sets))
    found = image_of(y / 48, "wavelet", sets=sets, strength=0.01, iterations=5, magnitude=False)
    assert found.shape == (2, 48, 48)[2 - sets :] and found.dtype == np.complex64
    assert relative_error(found, mri.wavelet(sense, y, strength=0.01, iterations=5)) < 1e-4


def test_espirit_takes_spokes_and_volumes():
    om = mri.radial(60, 96)
    y = mri.NUFFT(om, (48, 48)).forward(MAPS * IMAGE) / 48
    assert relative_error(image_of(y, "wavelet", trajectory=om, shape=(48, 48)), IMAGE) < 0.3
    volume = mri.phantom((16, 20, 24))
    grid = mri.fft(mri.simulate_maps(volume.shape, 4) * volume, ndim=3)
    assert relative_error(image_of(grid, "espirit"), volume) < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_one_coil_needs_no_maps_and_has_one_set(tmp_path, method):
    path = write_fastmri(tmp_path / "a.h5", 1, None, padding=(0, 0))
    scans = fl.read_kspace(path, columns=COLUMNS)
    example = scans.map(mri.Reconstruct(method, **AS_FASTMRI))[0]
    assert relative_error(example["input"], example["target"]) < 0.05
    with pytest.raises(fl.FeatureError, match="2 sets of maps need as many coils, not 1"):
        scans.map(mri.Reconstruct(method, sets=2))[0]


def test_too_few_centre_lines_are_counted_and_the_other_method_works():
    kspace = GRID * ((LINES % 2 == 0) | (abs(LINES - 24) < 5))
    with pytest.raises(fl.FeatureError, match=r'only 9 fully sampled lines.*maps="lowpass"'):
        image_of(kspace, "wavelet")
    with pytest.raises(fl.FeatureError, match="Use the method cg"):
        image_of(kspace, "espirit")
    assert relative_error(image_of(kspace, "wavelet", maps="lowpass"), IMAGE) < 0.2


@pytest.mark.parametrize("method", METHODS)
def test_results_scale_with_the_data_and_zeros_give_zeros(method):
    kspace, options = GRID * HALF, {"iterations": 5}
    kspace[0] = 0  # a dead coil
    expected = image_of(kspace, method, **options)
    assert relative_error(expected, IMAGE) < 0.45
    for scale in (1e-5, 1e-15, 1e15):
        assert relative_error(image_of(kspace * scale, method, **options) / scale, expected) < 2e-3
    np.testing.assert_array_equal(image_of(0 * kspace, method), 0 * IMAGE, strict=True)
    assert image_of(0 * kspace, method, sets=2, magnitude=False).shape == (2, 48, 48)


@pytest.mark.parametrize("method", METHODS)
def test_a_slice_of_noise_gives_a_faint_image(method):
    kspace = 1e-5 * noise(np.random.default_rng(0), GRID.shape).astype(np.complex64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*coil maps are", fl.FeedlineWarning)
        assert image_of(kspace * HALF, method, iterations=5).max() < 1e-3


@pytest.mark.parametrize("method", ["espirit", "wavelet"])
def test_maps_that_are_empty_draw_a_warning_and_give_zeros(monkeypatch, method):
    monkeypatch.setitem(mri.estimate_maps.__kwdefaults__, "eigenvalue", 0.9999)
    kspace = noise(np.random.default_rng(0), (32, 32, 32)).astype(np.complex64)
    with pytest.warns(fl.FeedlineWarning, match="maps are all zero"):
        np.testing.assert_array_equal(image_of(kspace, method, iterations=3), 0)


@pytest.mark.parametrize("method", ["cg", "espirit"])
@pytest.mark.parametrize("options", [{}, {"coils": 4}])
def test_a_calibration_scan_gives_the_maps(method, options):
    kspace, known = GRID * (LINES % 2 == 0), {"calibration": GRID[:, 12:36, 12:36]}
    assert relative_error(image_of(kspace, method, known, **options), IMAGE) < 0.1
    with (
        pytest.warns(fl.FeedlineWarning, match="may be folded")
        if method == "cg"
        else pytest.raises(fl.FeatureError, match="only 1 fully sampled line")
    ):
        image_of(kspace, method, **options)


@pytest.mark.parametrize("known", [{"maps": MAPS}, {"calibration": GRID[:, 12:36, 12:36]}, {}])
def test_a_noise_scan_keeps_a_noisy_coil_from_spoiling_the_image(known):
    rng, levels = np.random.default_rng(0), np.array([0.3, *[0.003] * 5], np.float32)[:, None]
    scan = levels * noise(rng, (6, 500))
    kspace = GRID + levels[..., None] * noise(rng, GRID.shape)
    options = {"maps": "maps"} if "maps" in known else {}

    def background(columns):
        image = image_of(
            kspace, "cg", columns, noise="noise" if "noise" in columns else None, **options
        )
        return (
            image[(IMAGE == 0) & (abs(LINES - 24) < 14) & (abs(LINES - 24) < 14)[:, None]].mean()
            / image[IMAGE > 0].mean()
        )

    assert background({**known, "noise": scan}) < 0.2 * background(known)


def test_noise_that_is_white_or_not_named_changes_nothing():
    white = 7 * np.fft.fft(np.eye(64))[:6]
    for value in (white, 0 * white):
        found = image_of(GRID, "gridding", {"scan": value}, noise="scan")
        assert relative_error(found, IMAGE) < 1e-5
    uneven = {"noise": white * np.arange(1, 7)[:, None]}
    assert relative_error(image_of(GRID, "gridding", uneven), IMAGE) < 1e-5
    with pytest.raises(fl.FeatureError, match="'noise' has 5 coils, but k-space has 6"):
        image_of(GRID, "gridding", {"noise": white[:5]}, noise="noise")
    with pytest.raises(fl.FeatureError, match="'scan'"):
        image_of(GRID, "gridding", noise="scan")


def test_lowpass_maps_come_from_a_full_centre_as_in_version_0_1():
    known = {"calibration": GRID[:4, 12:36, 12:36]}
    np.testing.assert_array_equal(image_of(GRID * HALF, "cg", known), image_of(GRID * HALF, "cg"))
    with pytest.raises(fl.FeatureError, match="'calibration' has 4 coils, but k-space has 6"):
        image_of(GRID * (LINES % 2 == 0), "cg", known)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_stray_files_are_passed_over_and_broken_ones_follow_on_error(tmp_path, on_error):
    paths = [write_fastmri(tmp_path / f"{name}.h5", 2) for name in "ab"]
    (tmp_path / "SHA256").write_text("sums")
    with h5py.File(paths[1], "r+") as file:
        file["kspace"][1, 0, 3, 14] = np.nan
    scans = fl.read_kspace(tmp_path, columns=COLUMNS, on_error=on_error)
    pairs = scans.map(mri.Undersample(2)).map(mri.Reconstruct(**AS_FASTMRI)).batch(4)
    named = pytest.raises(fl.CorruptRecordError, match=r"b\.h5: image 1: .*NaN")
    with named if on_error == "raise" else contextlib.nullcontext():
        (batch,) = pairs
        assert list(batch["file"]) == ["a.h5", "a.h5", "b.h5"] and len(batch["input"]) == 3


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("gridding", {"crop": "target"}),
        ("gridding", {"norm": "forward"}),
        ("cg", {"sets": 0}),
        ("cg", {"sets": 2, "maps": "lowpass"}),
        ("espirit", {"maps": MAPS}),
        ("wavelet", {"loss": "l1"}),
    ],
)
def test_wrong_arguments_raise_at_once(method, options):
    with pytest.raises(ValueError):
        mri.Reconstruct(method, **options)


def test_a_misspelt_estimator_is_named_but_a_column_of_that_name_is_used():
    kspace = mri.fft(mri.simulate_maps((8, 8), 2))
    with pytest.raises(fl.FeatureError, match="Did you mean 'espirit'"):
        image_of(kspace, "cg", maps="esprit")
    image = image_of(kspace, "cg", {"esprit": 2 * mri.simulate_maps((8, 8), 2)}, maps="esprit")
    assert np.allclose(image, 0.5, atol=1e-3)
