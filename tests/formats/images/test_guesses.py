"""What is told from names alone must not pair, drop or renumber what it should not."""

import warnings

import pytest
from PIL import Image

import feedline as fl
from support.commands import command, report
from support.warned import warnings_of


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make(tmp_path):
    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), sum(name.encode()) % 256).save(tmp_path / name)

    return make


def test_a_mask_never_comes_from_another_split(make, capsys):
    make("s/images/train/0.png", "s/images/test/0.png", "s/masks/train/0.png")
    with pytest.raises(fl.StorageError, match="no mask"):
        fl.read_images("s/images/test", masks="s/masks")
    found = report(capsys, "inspect", "s", "--split", "test")
    assert found["python"] == 'fl.read_images("s/images/test")'


@pytest.mark.parametrize("split", ["test", "test_images"])
@pytest.mark.parametrize(
    ("others", "masks"),
    [
        ([], ""),
        (["train_masks/0.png"], ""),
        (["train_masks/0.png", "test_masks/other.png"], ""),
        (["train_masks/0.png", "test_masks/0.png"], ', masks="s/test_masks"'),
    ],
)
def test_a_split_is_found_within_a_longer_name(make, capsys, split, others, masks):
    make(*(f"s/{name}" for name in ["train_images/0.png", "test_images/0.png", *others]))
    found = report(capsys, "inspect", "s", "--split", split)
    assert found["python"] == f'fl.read_images("s/test_images"{masks})'


def test_a_split_that_fits_two_folders_is_not_guessed(make, capsys):
    make("s/train/0.png", "s/test_day/0.png", "s/test_night/0.png")
    assert "test_day, test_night" in command(capsys, "inspect", "s", "--split", "test", code=1).err


def test_a_missing_split_lists_those_that_are_there(make, capsys):
    make("s/train_images/0.png", "s/train_masks/0.png", "s/test_images/0.png")
    assert "test_images" in command(capsys, "inspect", "s", "--split", "val", code=1).err


def test_splits_that_are_all_named_like_masks_hold_images(make, capsys):
    make("s/seg_train/0.png", "s/seg_test/0.png")
    found = report(capsys, "inspect", "s", "--split", "test")
    assert found["python"] == 'fl.read_images("s/seg_test")'


def test_a_mask_never_comes_from_another_class(make, tmp_path):
    make("a/ant/0.png", "a/ant/1.png", "a/bee/0.png", "m/ant/1.png", "m/bee/0.png", "m/bee/1.png")
    for folder, classes in ("a", ["ant"]), ("a/ant/*.png", None):
        with warnings.catch_warnings(action="ignore"):
            (example,) = fl.read_images(folder, classes=classes, masks="m", on_error="skip")
        assert example["mask/encoded"] == (tmp_path / "m/ant/1.png").read_bytes()


@pytest.mark.parametrize("other", ["receipts/0.png", "labels/1.png", "photos/1.png"])
def test_verify_and_convert_leave_no_image_out(make, capsys, other):
    make("a/photos/0.png", "a/labels/0.png", f"a/{other}")
    assert report(capsys, "verify", "a")["images"] == 3
    assert report(capsys, "convert", "a", "out/a")["examples"] == 3


def test_a_broken_link_that_is_no_class_shifts_no_label(make, tmp_path):
    make("a/cat/0.png", "a/dog/0.png")
    (tmp_path / "a/best").symlink_to("../runs/7")
    with pytest.warns(fl.FeedlineWarning, match=r"best: .* pass classes="):
        assert fl.read_images("a").column("image/class/label").tolist() == [0, 1]


def test_classes_that_end_alike_are_not_splits(make):
    make("a/freight_train/0.png", "a/passenger_train/0.png", "a/bus/0.png")
    assert not warnings_of(lambda: fl.read_images("a"))


def test_a_glob_says_what_it_leaves_out(make, tmp_path, capsys):
    make("a/0.png", "a/1.png")
    (tmp_path / "a/2.dng").touch()
    assert "2.dng" in warnings_of(lambda: fl.read_images("a/*"))[0]
    assert "2.dng" in str(report(capsys, "inspect", "a/*")["notes"])
    assert "2.dng" in str(report(capsys, "verify", "a/*")["notes"])


def test_columns_by_name_take_bytes_paths_and_a_series(make, tmp_path):
    class Series(list):
        def keys(self):
            return ["1.png", "0.png"]

        def items(self):
            return zip(self.keys(), self, strict=True)

    make("a/0.png", "a/1.png")
    columns = {"series": Series([1, 0]), "dict": {b"1.png": 1, type(tmp_path)("0.png"): 0}}
    dataset = fl.read_images("a", columns=columns)
    assert dataset.column("series").tolist() == dataset.column("dict").tolist() == [0, 1]


def test_a_series_with_other_names_is_not_taken_by_position(make):
    class Series(list):
        def keys(self):
            return self.index

        def items(self):
            return zip(self.index, self, strict=True)

    make("a/0.png", "a/1.png")
    values = Series([1, 0])
    values.index = ["a/1.png", "a/0.png"]
    with pytest.raises(ValueError, match="must be those of image/filename"):
        fl.read_images("a", columns={"y": values})
    values.index = [7, 9]
    assert fl.read_images("a", columns={"y": values}).column("y").tolist() == [1, 0]


@pytest.mark.parametrize("holder", ["train", "images", "PetImages"])
@pytest.mark.parametrize("strays", [[], ["a/preview.png"]])
def test_convert_keeps_the_classes_within_one_subfolder(make, capsys, holder, strays):
    make(f"a/{holder}/cat/0.png", f"a/{holder}/dog/0.png", f"a/{holder}/dog/1.png", *strays)
    command(capsys, "convert", "a", "out/a")
    labels = fl.read_tfrecord("out").column("image/class/label")
    assert sorted(labels.ravel().tolist()) == [0, 1, 1]


@pytest.fixture
def four_pairs(make):
    make(*(f"a/{folder}/{n}.png" for folder in ("images", "masks") for n in range(4)))


@pytest.mark.parametrize("odd", ["preview.png", "masks/9.png", "images/9.png"])
def test_one_odd_file_does_not_turn_masks_into_images(make, capsys, four_pairs, odd):
    make(f"a/{odd}")
    said = command(capsys, "convert", "a", "out/a", "--skip-damaged")
    written = fl.read_tfrecord("out")
    assert len(written) == 4 and "mask/encoded" in written[0]
    assert odd.rpartition("/")[2] in said.out + said.err


def test_verify_finds_a_missing_mask(make, capsys, four_pairs):
    make("a/images/9.png")
    assert "9.png" in command(capsys, "verify", "a", code=1).out


def test_masks_that_are_read_as_images_draw_a_note(make, capsys, four_pairs):
    make("a/preview.png", "a/other/0.png")
    assert "may hold masks" in str(report(capsys, "verify", "a")["notes"])


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["", ""], ["train/", "val/"]),
        (["train/", "val/"], ["training/", "validation/"]),
        (["train/", "val/"], ["Train/", "valid/"]),
    ],
)
def test_splits_need_not_be_spelled_alike(make, tmp_path, images, masks):
    masks = [f"a/masks/{folder}{n}.png" for n, folder in enumerate(masks)]
    make(*(f"a/images/{folder}{n}.png" for n, folder in enumerate(images)), *masks)
    found = fl.read_images("a/images", masks="a/masks", classes=False).column("mask/encoded")
    assert list(found) == [(tmp_path / name).read_bytes() for name in masks]


@pytest.mark.parametrize("folder", ["images/holdout", "test/images", "images/train_night"])
def test_images_of_another_part_get_no_training_masks(make, folder):
    make(f"a/{folder}/0.png", "a/masks/train_day/0.png")
    with pytest.raises(fl.StorageError, match="no mask is of the images' class or split"):
        fl.read_images(f"a/{folder}", masks="a/masks")


def test_a_misspelt_split_gets_the_nearest_name(make, capsys):
    make("s/train/0.png", "s/test/0.png")
    assert "mean 'train'?" in command(capsys, "inspect", "s", "--split", "trian", code=1).err
