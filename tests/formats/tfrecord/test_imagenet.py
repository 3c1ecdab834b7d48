import pickle
from typing import get_args

import numpy as np
import pytest

import feedline as fl
from feedline.compat import imagenet
from support.images import bilinear, decoded, encode, picture, pillow

PHOTOS = [encode(picture(60 + 7 * n, 90 - 5 * n, n)) for n in range(7)]


def write(folder, examples, split="validation", shards=1):
    """Consecutive runs of the examples, in the usual names."""
    folder.mkdir(exist_ok=True)
    for shard, numbers in enumerate(np.array_split(range(len(examples)), shards)):
        with fl.TFRecordWriter(folder / f"{split}-{shard:05d}-of-{shards:05d}") as writer:
            for number in numbers:
                writer.write(examples[number])


def records(photos=PHOTOS):
    return [
        {"image/encoded": data, "image/class/label": n + 1, "image/filename": f"photo{n}.JPEG"}
        for n, data in enumerate(photos)
    ]


@pytest.mark.parametrize("nested", [False, True])
def test_read_imagenet(tmp_path, nested):
    write(tmp_path / "train" if nested else tmp_path, records(), "train", shards=2)
    (batch,) = fl.read_imagenet(tmp_path, "train", "torchvision").batch(8)
    assert list(batch) == ["image", "label"]
    assert batch["label"].tolist() == list(range(7))
    assert batch["image"].shape == (7, 3, 224, 224)
    np.testing.assert_array_equal(batch["image"], decoded(fl.image.preset("torchvision"), *PHOTOS))
    with pytest.raises(fl.StorageError, match="validation"):
        fl.read_imagenet(tmp_path)


def test_a_missing_shard_is_an_error(tmp_path):
    write(tmp_path, records(), shards=3)
    (tmp_path / "validation-00001-of-00003").unlink()
    with pytest.raises(fl.StorageError, match="validation-00001-of-00003"):
        fl.read_imagenet(tmp_path)


def test_labels_from_zero_are_not_shifted_silently(tmp_path):
    write(tmp_path, [{"image/encoded": PHOTOS[0], "image/class/label": 0}])
    with pytest.raises(fl.FeatureError, match="label is 0"):
        list(fl.read_imagenet(tmp_path, on_error="skip"))


def test_a_truncated_photo_is_named_or_skipped(tmp_path):
    tall = encode(picture(2000, 64))
    write(tmp_path, records([PHOTOS[0], tall[: len(tall) * 3 // 4], PHOTOS[2]]))
    with pytest.raises(fl.ImageError, match=r"record 1 .*photo1\.JPEG.*truncated") as caught:
        list(fl.read_imagenet(tmp_path).batch(3))
    assert caught.value.path.endswith("validation-00000-of-00001") and caught.value.index == 1
    (batch,) = fl.read_imagenet(tmp_path, on_error="skip").batch(3)
    assert batch["label"].tolist() == [0, 2]


def test_get_filenames():
    assert imagenet.get_filenames("d")[-1] == "d/validation-00127-of-00128"
    assert imagenet.get_filenames("d", True, 2) == [
        "d/train-00000-of-00002",
        "d/train-00001-of-00002",
    ]


def test_load_image_np(tmp_path):
    data = encode(picture(64, 96))
    (tmp_path / "a.jpg").write_bytes(data)
    expected = bilinear(pillow(data), 256, 384)[16:240, 80:304] / 127.5 - 1
    got = imagenet.load_image_np(tmp_path / "a.jpg", "mobilenet_v2")
    np.testing.assert_allclose(got, expected, atol=1e-6, strict=True)
    (tmp_path / "a.jpg").write_bytes(data[:900])
    with pytest.raises(fl.ImageError, match=r"a\.jpg"):
        imagenet.load_image_np(tmp_path / "a.jpg")


@pytest.mark.parametrize("model", ["resnet_v1", "mobilenet_v1", "efficientnet_b0"])
def test_batches_equal_the_records_taken_one_by_one(tmp_path, model):
    write(tmp_path, [*records()[:5], {"image/encoded": PHOTOS[5]}, records()[6]], shards=2)
    splits = imagenet.load_data_tfrecord_tf(tmp_path, 3, num_val_files=2, model_name=model)
    images, labels = map(np.concatenate, zip(*splits["validation"], strict=True))
    np.testing.assert_array_equal(labels, np.int32([0, 1, 2, 3, 4, -2]), strict=True)
    for example, image, label in zip(fl.read_records(tmp_path), images, labels, strict=False):
        levels, number = imagenet.preprocess_image_record(example["record"])
        np.testing.assert_array_equal(imagenet.preprocess_model_func(levels, model), image)
        assert number == label


def test_a_split_is_needed_only_when_it_is_used(tmp_path):
    write(tmp_path, records(), shards=128)
    hyperparams = {"tfrecord_data_dir": tmp_path, "batch_size": 2, "train_data_size": 5}
    train, validation = imagenet.load_data({**hyperparams, "val_data_size": 2})
    assert [labels.tolist() for _, labels in pickle.loads(pickle.dumps(validation))] == [
        [0, 1],
        [2, 3],
    ]
    assert len(validation.take(1)) == 1 and len(validation.repeat(2).take(3)) == 3
    assert len(imagenet.load_data({**hyperparams, "val_data_size": None})[1].take(-1)) == 3
    with pytest.raises(fl.StorageError, match="train-00000-of-01024"):
        list(train)


def test_take_after_a_shard_follows_ranks_that_come_later(tmp_path, monkeypatch):
    write(tmp_path, records())
    validation = imagenet.load_data_tfrecord_tf(tmp_path, 1, num_val_files=1)["validation"]
    share = validation.shard().take(2)
    assert len(share) == 2
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [labels.tolist() for _, labels in share] == [[1], [3]]


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"resnet_v1.*efficientnet_b3"):
        imagenet.load_data_tfrecord_tf(model_name="vgg")


def test_the_loader_takes_every_preset_with_channels_last():
    models = [model for model in fl.image.MODELS if fl.image.preset(model).layout == "HWC"]
    assert list(get_args(imagenet._ModelName)) == models
