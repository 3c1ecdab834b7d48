"""`from_sequence` on the datasets of PyTorch and Hugging Face, against their own batches."""

import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from support.images import encode, picture
from support.peers import peer

torch = peer("torch")
datasets = peer("datasets")

PHOTOS = [encode(picture(16, 16, seed), "PNG") for seed in range(10)]


def hugging_face(photos):
    table = {
        "image": [{"bytes": photo, "path": None} for photo in photos],
        "label": [n % 3 for n in range(len(photos))],
        "name": [f"é{n}" for n in range(len(photos))],
    }
    return datasets.Dataset.from_dict(table).cast_column("image", datasets.Image())


def test_tensors_batch_as_in_a_data_loader():
    tensors = torch.rand(20, 3, 4, requires_grad=True), torch.arange(20)
    subset = torch.utils.data.Subset(torch.utils.data.TensorDataset(*tensors), range(3, 20))
    theirs = torch.utils.data.DataLoader(subset, batch_size=5)
    for (x, y), (their_x, their_y) in zip(fl.from_sequence(subset).batch(5), theirs, strict=True):
        assert (x.dtype, y.dtype) == (np.float32, np.int64)
        assert (x.tolist(), y.tolist()) == (their_x.tolist(), their_y.tolist())


def test_a_tensor_is_copied_and_bfloat16_is_widened():
    tensor = torch.ones(3, 2)
    fl.from_sequence(tensor)[0][:] = 0
    assert tensor.sum() == 6
    assert fl.from_sequence(tensor.bfloat16())[0].dtype == np.float32


def test_tensors_serve_as_indices_weights_columns_and_single_examples():
    class Doubled(fl.Source):
        keys = ("x",)

        def __len__(self):
            return 6

        def read(self, indices, keys, context):
            return {"x": torch.from_numpy(indices) * 2}

    ds = fl.from_source(Doubled()).subset(torch.tensor([5, 1])).sample(torch.tensor([1.0, 0.0]))
    assert ds.column("x").tolist() == [10, 10]
    image = torch.arange(16.0).reshape(1, 4, 4)
    assert fl.image.Process(crop=2, input_layout="CHW")(image).tolist() == [[[5, 6], [9, 10]]]


def test_a_hugging_face_dataset_gives_its_own_rows():
    theirs = hugging_face(PHOTOS)
    for batch in fl.from_sequence(theirs).shuffle().with_index().batch(4):
        rows = theirs[batch["index"].tolist()]
        assert np.array_equal(batch["image"], list(map(np.asarray, rows["image"])))
        assert (batch["label"].tolist(), list(batch["name"])) == (rows["label"], rows["name"])
    formatted = fl.from_sequence(theirs.with_format("torch"))
    assert formatted.batch(4)[0]["image"].shape == (4, 3, 16, 16)


def test_undecoded_images_go_through_decode():
    raw = hugging_face(PHOTOS).cast_column("image", datasets.Image(decode=False))
    ds = fl.from_sequence(raw).map(lambda row: {"png": row["image"]["bytes"]})
    images = ds.map(fl.image.Decode("png", crop=16)).batch(10)[0]["image"]
    assert np.array_equal(images, [np.asarray(Image.open(io.BytesIO(png))) for png in PHOTOS])


def test_a_broken_image_costs_one_example_and_no_label():
    broken = hugging_face([*PHOTOS[:2], b"no image", PHOTOS[3]])
    assert fl.from_sequence(broken).column("label").tolist() == [0, 1, 2, 0]
    assert fl.from_sequence(broken.with_format("torch")).column("label").tolist() == [0, 1, 2, 0]
    weights = fl.from_arrays({"weight": np.ones(4)})
    wider = fl.merge([fl.from_sequence(broken), weights]).with_index()
    assert len(list(wider.select("label", "weight", "index"))) == 4
    iterator = iter(fl.from_sequence(broken, on_error="skip").batch(4))
    assert list(next(iterator)["name"]) == ["é0", "é1", "é3"]
    assert [error.index for error in iterator.skipped] == [2]


def test_a_transform_of_the_dataset_keeps_the_columns_that_it_needs():
    theirs = hugging_face(PHOTOS).with_transform(
        lambda rows: {"label": list(map(len, rows["name"]))}
    )
    assert fl.from_sequence(theirs).column("label").tolist() == [2] * 10


def test_a_dict_of_splits_names_them():
    with pytest.raises(TypeError, match=r"\['train'\]: choose one"):
        fl.from_sequence(datasets.DatasetDict(train=hugging_face(PHOTOS)))


def test_a_data_frame_is_sent_to_from_arrays():
    table = peer("pandas").DataFrame({"x": [1, 2]})
    with pytest.raises(TypeError, match=r"dict\(table\) to from_arrays"):
        fl.from_sequence(table)
    assert fl.from_arrays(dict(table)).column("x").tolist() == [1, 2]


def test_a_wrapper_or_subclass_of_a_hugging_face_dataset_keeps_its_own_lookup():
    table = datasets.Dataset.from_dict({"x": [10, 20], "label": [0, 1]})

    class Shifted:
        __getitems__ = None

        def __len__(self):
            return 2

        def __getitem__(self, index):
            row = table[index] if isinstance(self, Wrapper) else super().__getitem__(index)
            return {**row, "label": row["label"] + row["x"]}

    class Wrapper(Shifted):
        def __getattr__(self, name):
            return getattr(table, name)

    class Subclass(Shifted, datasets.Dataset):
        pass

    for theirs in Wrapper(), Subclass(table.data):
        assert fl.from_sequence(theirs).column("label").tolist() == [10, 21]


def test_hugging_face_photos_of_mixed_modes_batch_once_cast():
    photos = [encode(np.full(shape, 7, np.uint8), "PNG") for shape in ((4, 4), (4, 4, 3))]
    theirs = hugging_face(photos).cast_column("image", datasets.Image(mode="RGB"))
    assert np.array_equal(fl.from_sequence(theirs).batch(2)[0]["image"], np.full((2, 4, 4, 3), 7))
