"""The mistakes of a new user get an error that leads to the right call."""

import re

import pytest
from PIL import Image

import feedline as fl
from feedline import image


@pytest.fixture
def photos(tmp_path):
    Image.new("RGB", (16, 12)).save(tmp_path / "photo.png")
    return fl.read_images(tmp_path)


@pytest.mark.parametrize(
    "part",
    [
        fl.augment.ColorJitter(brightness=0.2),
        image.CenterPad(32),
        image.Fit(8),
        image.Normalize(100, 50),
        image.RandomCrop(8),
        image.RandomResizedCrop(8),
        image.RandomScale(1, 2),
    ],
    ids=repr,
)
def test_mapping_a_part_of_a_decode_names_the_argument_that_takes_it(photos, part):
    with pytest.raises(TypeError, match="map needs a function") as caught:
        photos.map(part)
    name, is_list = re.search(r"Decode\((\w+)=(\[?)", str(caught.value)).groups()
    decode = image.Decode(**{name: [part] if is_list else part})
    assert photos.map(decode)[0]["image"].ndim == 3


def test_a_step_on_images_that_are_still_encoded_names_decode(photos):
    with pytest.raises(fl.FeatureError, match="Decode 'image/encoded' first"):
        photos.map(image.Process(crop=8))


def test_a_folder_without_classes_says_where_names_come_from(photos):
    with pytest.raises(fl.FeatureError, match="a subfolder for each class"):
        photos.class_names()


def test_a_bare_path_to_a_volume_shows_the_dict_to_put_it_in():
    with pytest.raises(TypeError, match="for a single file"):
        fl.read_volumes("scan.nii.gz")
