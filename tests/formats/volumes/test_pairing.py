"""Finding the files of each case, and its name."""

import itertools

import numpy as np
import pytest

import feedline as fl
from support.hdf5_files import make
from support.volume_files import SHAPE, assert_reads, numbered_files, save_npy, voxels


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paired(columns, **options):
    """For each case's name, the numbers of its files."""
    cases = fl.read_volumes(columns, **options)
    return {case["name"]: [case[key][0, 0, 0].tolist() for key in columns] for case in cases}


@pytest.mark.parametrize(
    "form",
    [
        "{}/*.npy",
        "{}",
        "{}/",
        "{}/*",
        "{}/*.np*",
        "./{}//*.npy",
        "{}/**",
        "{}/**/*.npy",
        "i/.././{}/**/*.npy",
        "file://{root}/{}/*.npy",
        "~/{}/*.npy",
        "{}/a.{{2,10}}.npy",
        ["{}/a.10.npy", "{}/a.2.npy"],
    ],
    ids=str,
)
def test_ways_to_name_two_folders(tmp_path, monkeypatch, form):
    monkeypatch.setenv("HOME", str(tmp_path))
    numbered_files(tmp_path, "i/a.2.npy", "i/a.10.npy", "l/a.2.npy", "l/a.10.npy")
    numbered_files(tmp_path, "i/._a.2.npy", "l/.hidden.npy")
    (tmp_path / "i/README.md").write_text("Two cases.")
    forms = [form] if isinstance(form, str) else form
    found = paired({key: [each.format(key, root=tmp_path) for each in forms] for key in "il"})
    assert list(found.items()) == [("a.2", [0, 2]), ("a.10", [1, 3])]


LAYOUTS = {
    "KiTS": ("case_{0}/imaging.npy", "case_{0}/segmentation.npy"),
    "BraTS": ("BraTS_{0}/BraTS_{0}_t1.npy", "BraTS_{0}/BraTS_{0}_seg.npy"),
    "BIDS": ("sub-{0}/anat/sub-{0}_T1w.npy", "derivatives/sub-{0}_dseg.npy"),
    "LiTS": ("volume-{0}.npy", "segmentation-{0}.npy"),
    "odd signs": ("a+b (1)/{0} [ct].npy", "é$/{0}.npy"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cases_name_is_what_the_star_matched(tmp_path, layout):
    image, label = LAYOUTS[layout]
    numbered_files(tmp_path, *(form.format(n) for form in (image, label) for n in ("01", "02")))
    columns = {"image": image.format("*").replace("[", "[[]"), "label": label.format("*")}
    assert paired(columns) == {"01": [0, 2], "02": [1, 3]}


@pytest.mark.parametrize("tail", ["", "_run-{2}"])
def test_subjects_sessions_and_runs_with_equal_numbers_stay_apart(tmp_path, tail):
    image = f"sub-{{0}}/ses-{{1}}/anat/sub-{{0}}_ses-{{1}}{tail}_T1w.npy"
    label = f"labels/sub-{{0}}_ses-{{1}}{tail}.npy"
    cases = list(itertools.product("12", repeat=3 if tail else 2))
    numbered_files(tmp_path, *(form.format(*case) for form in (image, label) for case in cases))
    found = paired({"image": image.format(*"***"), "label": label.format(*"***")})
    assert found == {"/".join(case): [n, n + len(cases)] for n, case in enumerate(cases)}


def test_subfolders_are_part_of_the_name(tmp_path):
    names = ["a/1", "b/1", "b/deep/1"]
    numbered_files(tmp_path, *(f"{key}/{name}.npy" for key in "il" for name in names))
    found = paired({key: f"{key}/**/*.npy" for key in "il"})
    assert found == {name: [n, n + 3] for n, name in enumerate(names)}


def test_question_marks_name_the_cases_if_there_is_no_star(tmp_path):
    numbered_files(tmp_path, "ct_07.npy", "seg_07.npy")
    assert paired({"image": "ct_??.npy", "label": "seg_??.npy"}) == {"07": [0, 1]}


def test_listed_files_of_one_name_go_by_their_folders(tmp_path):
    files = numbered_files(tmp_path, "p1/ct.npy", "p2/ct.npy", "p2/seg.npy", "p1/seg.npy")
    assert paired({"image": files[:2], "label": files[2:]}) == {"p1": [0, 3], "p2": [1, 2]}


def test_paths_without_a_star_are_one_case(tmp_path):
    numbered_files(tmp_path, "scan.npy", "mask.npy")
    assert paired({"image": "scan.npy", "label": "mask.npy"}) == {"scan": [0, 1]}


def test_a_list_from_pathlib_may_hold_the_companions_of_macos(tmp_path):
    numbered_files(tmp_path, "a.npy", "b.npy", "._a.npy")
    assert paired({"x": sorted(tmp_path.glob("*.npy"))}) == {"a": [0], "b": [1]}


@pytest.mark.parametrize(("form", "count"), [("{}/*.npy", 1), ("{}/*.npy", 2), ("{}", 2)])
def test_files_never_pair_by_position(tmp_path, form, count):
    numbered_files(tmp_path, *["i/a.npy", "l/c.npy", "i/b.npy", "l/d.npy"][: 2 * count])
    for on_error in "raise", "skip":
        with pytest.raises(fl.FeatureError, match=r"(?s)'a' has no file for 'l'.*what \* matched"):
            fl.read_volumes({key: form.format(key) for key in "il"}, on_error=on_error)


def test_a_case_with_no_label_is_named_or_skipped(tmp_path, caplog):
    numbered_files(tmp_path, "i/a.npy", "i/b.npy", "i/c.npy", "l/a.npy", "l/c.npy", "l/d.npy")
    columns = {"image": "i", "label": "l"}
    with pytest.raises(fl.FeatureError, match=r"b\.npy.*'b' has no file for 'label'.*1 more case"):
        fl.read_volumes(columns)
    assert paired(columns, on_error="skip") == {"a": [0, 3], "c": [2, 4]}
    assert "'b' has no file" in caplog.text and "'d' has no file" in caplog.text


def test_two_files_of_one_name_are_refused(tmp_path):
    numbered_files(tmp_path, "train/a.npy", "test/a.npy")
    with pytest.raises(fl.FeatureError, match="two files of 'x' have the case name 'a'"):
        fl.read_volumes({"x": "{train,test}/*.npy"}, on_error="skip")


def nnunet(folder, cases=("c_0001", "c_0002"), channels=2):
    images = [f"i/{case}_{channel:04}.npy" for case in cases for channel in range(channels)]
    return numbered_files(folder, *images, *(f"l/{case}.npy" for case in cases))


def test_numbered_files_are_channels_if_the_labels_confirm_it(tmp_path):
    nnunet(tmp_path)
    assert paired({"i": "i", "l": "l"}) == {"c_0001": [[0, 1], 4], "c_0002": [[2, 3], 5]}
    assert len(paired({"i": "i"})) == 4


def test_numbered_files_are_channels_if_the_user_asks(tmp_path):
    files = nnunet(tmp_path)
    for images in "i", "i/*.npy", files[3::-1]:
        assert paired({"i": images}, stack="i") == {"c_0001": [[0, 1]], "c_0002": [[2, 3]]}


def test_numbered_channels_in_several_folders(tmp_path):
    numbered_files(tmp_path, "a/x_0000.npy", "a/x_0001.npy", "b/y_0000.npy", "b/y_0001.npy")
    assert paired({"i": ["a/*.npy", "b/*.npy"]}, stack="i") == {"x": [[0, 1]], "y": [[2, 3]]}


def test_one_numbered_file_has_a_channel_axis_only_if_the_user_asks(tmp_path):
    nnunet(tmp_path, ["a"], 1)
    assert paired({"i": "i", "l": "l"}) == {"a": [0, 1]}
    assert paired({"i": "i", "l": "l"}, stack="i") == {"a": [[0], 1]}


def test_numbers_that_the_labels_have_too_are_cases(tmp_path):
    numbered_files(tmp_path, "i/c_0000.npy", "i/c_0001.npy", "l/c_0000.npy", "l/c_0001.npy")
    assert paired({"i": "i", "l": "l"}) == {"c_0000": [0, 2], "c_0001": [1, 3]}


def test_a_case_that_lacks_a_channel_is_named(tmp_path):
    nnunet(tmp_path)[0].unlink()
    with pytest.raises(fl.FeatureError, match="'c_0001' has the channels _0001 of 'i'"):
        fl.read_volumes({"i": "i", "l": "l"})
    assert list(paired({"i": "i", "l": "l"}, on_error="skip")) == ["c_0002"]


@pytest.mark.parametrize("forms", [("{}/*.npy",) * 2, ("{}",) * 2, ("{}", "{}/*.npy")], ids=str)
def test_each_listed_pattern_or_folder_is_a_channel(tmp_path, forms):
    numbered_files(tmp_path, *(f"{key}/{name}.npy" for key in ("t1", "t2", "l") for name in "ab"))
    columns = {"image": [forms[0].format("t2"), forms[1].format("t1")], "label": "l"}
    assert paired(columns, stack="image") == {"a": [[2, 0], 4], "b": [[3, 1], 5]}


def test_the_listed_files_of_one_case_are_its_channels(tmp_path):
    numbered_files(tmp_path, "t1.npy", "t2.npy", "seg.npy")
    columns = {"image": ["t2.npy", "t1.npy"], "label": "seg.npy"}
    assert paired(columns, stack="image") == {"t2": [[1, 0], 2]}


def test_channels_may_differ_in_type_and_order(tmp_path):
    arrays = [voxels(dtype="u1"), np.asfortranarray(-voxels(seed=1)), voxels(dtype=">f4", seed=2)]
    for number, array in enumerate(arrays):
        save_npy(tmp_path / f"a_{number:04}.npy", array[..., None] if number == 2 else array)
    assert_reads(tmp_path, np.stack(arrays, -1), stack="x")


@pytest.mark.parametrize("shape", [(9, 7, 4), (*SHAPE, 2)])
def test_a_channel_of_another_shape_fails_its_case(tmp_path, shape):
    save_npy(nnunet(tmp_path)[1], voxels(shape))
    cases = fl.read_volumes({"i": "i", "l": "l"})
    assert cases[1]["i"].shape == (*SHAPE, 2)
    with pytest.raises(fl.FeatureError, match=r"c_0001_0001\.npy.*shape"):
        cases[0]


def test_a_wide_pattern_leaves_a_narrower_one_its_files(tmp_path):
    numbered_files(tmp_path, "a.npy", "a_seg.npy", "b.npy", "b_seg.npy")
    for images in tmp_path / "*.npy", tmp_path:
        cases = fl.read_volumes({"image": images, "label": tmp_path / "*_seg.npy"})
        found = [(case["name"], case["image"].max(), case["label"].max()) for case in cases]
        assert found == [("a", 0, 1), ("b", 2, 3)]


def test_folders_of_one_file_each_still_pair_by_name(tmp_path):
    numbered_files(tmp_path, "images/a.npy", "labels/b.npy")
    with pytest.raises(fl.FeatureError, match="the case 'a' has no file for 'label'"):
        fl.read_volumes({"image": tmp_path / "images", "label": tmp_path / "labels"})


def test_lists_of_one_file_pair_by_name_or_within_a_folder(tmp_path):
    a, b, beside = numbered_files(tmp_path, "images/a.npy", "labels/b.npy", "images/seg.npy")
    with pytest.raises(fl.FeatureError, match="the case 'a' has no file for 'label'"):
        fl.read_volumes({"image": [a], "label": [b]})
    assert fl.read_volumes({"image": [a], "label": [beside]})[0]["label"].max() == 2
    assert fl.read_volumes({"image": a, "label": b})[0]["label"].max() == 1


@pytest.mark.parametrize(
    ("image", "label"),
    [("{0}/{0}_t1", "{0}/{0}_seg"), ("{0}", "{0}_seg"), ("{0}/ct", "{0}/seg/liver")],
)
def test_lists_pair_by_what_their_paths_do_not_share(tmp_path, image, label):
    names = [f"{form.format(case)}.npy" for case in ("s1", "s11") for form in (image, label)]
    files = numbered_files(tmp_path, *names)
    cases = fl.read_volumes({"image": files[::2], "label": files[:0:-2]})
    found = [(case["name"], case["image"].max(), case["label"].max()) for case in cases]
    assert found == [("s1", 0, 1), ("s11", 2, 3)]


def test_the_listed_channels_of_a_case_do_not_pair_with_another(tmp_path):
    *image, label = numbered_files(tmp_path, "i/c1_0000.npy", "i/c1_0001.npy", "l/c2.npy")
    with pytest.raises(fl.FeatureError, match="the case 'c1' has no file for 'label'"):
        fl.read_volumes({"image": image, "label": [label]}, stack="image")


def test_stacking_the_listed_files_of_several_folders_warns(tmp_path):
    files = numbered_files(tmp_path, "a/t1.npy", "a/t2.npy", "b/t1.npy", "b/t2.npy")
    with pytest.warns(fl.FeedlineWarning, match="channels of one case"):
        fl.read_volumes({"image": files}, stack="image")


def test_hdf5_datasets_stack_as_channels(tmp_path):
    arrays = {name: np.full((4, 5, 6), n, "u1") for n, name in enumerate(["t1", "t2", "seg"])}
    for name in "ab":
        make(tmp_path / f"{name}.h5", arrays)
    files = tmp_path / "*.h5"
    cases = fl.read_volumes({"image": (files, ["t2", "t1"]), "label": (files, "seg")})
    assert cases.column("image")[:, 0, 0, 0].tolist() == [[1, 0], [1, 0]]
    with pytest.raises(TypeError, match="names its HDF5 datasets once"):
        fl.read_volumes({"image": [(files, "t1"), (files, "t2")]})


def test_a_thin_volume_has_its_channels_at_the_shorter_end(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((4, 64, 64, 12), "u1"))
    with pytest.warns(fl.FeedlineWarning, match="first axis is taken for the channels"):
        assert fl.read_volumes({"image": tmp_path / "a.npy"})[0]["image"].shape == (64, 64, 12, 4)
    np.save(tmp_path / "label.npy", np.zeros((64, 64, 12), "u1"))
    confirmed = fl.read_volumes({"image": tmp_path / "a.npy", "label": tmp_path / "label.npy"})
    assert confirmed[0]["image"].shape == (64, 64, 12, 4)


def test_listed_files_of_one_stem_keep_their_folders_whole_names(tmp_path):
    folders = "p1", "p1_post", "p2", "p2_post"
    files = numbered_files(tmp_path, *(f"{f}/{n}.npy" for f in folders for n in ("ct", "seg")))
    cases = fl.read_volumes({"i": files[2::4], "l": tmp_path / "*/seg.npy"}, on_error="skip")
    found = [(case["name"], case["i"].max(), case["l"].max()) for case in cases]
    assert found == [("p1_post", 2, 3), ("p2_post", 6, 7)]


def test_lists_that_end_in_different_numbers_draw_a_warning(tmp_path):
    files = numbered_files(tmp_path, *(f"{p}_frame{n}.npy" for n in (1, 12) for p in "ab"))
    with pytest.warns(fl.FeedlineWarning, match="_frame1, _frame12"):
        fl.read_volumes({"image": files[:2], "label": files[2:]})
