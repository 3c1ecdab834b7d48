"""`from_sequence` on plain Python objects. tests/peers has the datasets of other libraries."""

import collections
import pickle
import time
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.image import Process
from support.sources import column, flat, plain

Pair = collections.namedtuple("Pair", "image label")
IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)


class Items:
    """Item n is `{"x": n}`, and those in `broken` raise."""

    def __init__(self, length, broken=(), error=OSError):
        self.length, self.broken, self.error, self.single = length, broken, error, 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.single += 1
        return self.make(index)

    def make(self, index):
        assert type(index) is int
        if index in self.broken:
            raise self.error("is torn")
        return {"x": index}


class BatchedItems(Items):
    def __getitems__(self, indices):
        return [self.make(index) for index in indices]


def test_items_keep_their_form():
    images = list(map(Image.fromarray, IMAGES))
    pairs = fl.from_sequence([Pair(image, n) for n, image in enumerate(images)]).batch(6)[0]
    assert np.array_equal(pairs.image, IMAGES)
    assert pairs.label.tolist() == list(range(6))
    assert type(fl.from_sequence([(image, 0) for image in images])[0]) is tuple
    assert np.array_equal(fl.from_sequence(images).batch(6)[0], IMAGES)
    assert isinstance(fl.from_sequence([{"a": {"b": images[0]}}])[0]["a"]["b"], np.ndarray)
    assert fl.from_sequence(range(5)).batch(5)[0].tolist() == list(range(5))
    assert list(fl.from_sequence([])) == []


def test_images_of_any_size_go_through_a_transform():
    items = [(Image.fromarray(IMAGES[n, : 4 + n % 3]), n) for n in range(6)]
    images, labels = fl.from_sequence(items).map(Process(0, crop=(4, 8))).batch(6)[0]
    assert np.array_equal(images[[0, 2]], [IMAGES[0, :4], IMAGES[2, 1:5]])
    assert labels.tolist() == list(range(6))


def test_cmyk_becomes_rgb_and_a_palette_keeps_its_indices():
    photo = Image.fromarray(IMAGES[0])
    cmyk, palette = fl.from_sequence([photo.convert("CMYK"), photo.quantize(4)])
    assert np.array_equal(cmyk, IMAGES[0])
    assert np.unique(palette).tolist() == [0, 1, 2, 3]


def test_the_items_are_never_written_to():
    items = [{"x": np.zeros(2)}]
    example = fl.from_sequence(items)[0]
    example["x"][:], example["y"] = 1, 1
    assert plain(items) == [{"x": [0, 0]}]


@pytest.mark.parametrize("kind", [Items, BatchedItems])
def test_the_order_is_that_of_any_dataset(kind):
    items = kind(100)
    ours, theirs = (
        ds.shuffle(1).shard(1, 2).cache().batch(8).repeat(2)
        for ds in (fl.from_sequence(items), fl.from_arrays({"x": np.arange(100)}))
    )
    assert column(pickle.loads(pickle.dumps(ours))) == column(ours) == column(theirs)
    assert (items.single == 0) == (kind is BatchedItems)


@pytest.mark.parametrize("kind", [Items, BatchedItems])
def test_an_item_that_raises_follows_on_error(kind):
    with pytest.raises(OSError, match=r"(?s)is torn.*example 7"):
        list(fl.from_sequence(kind(10, [7])).batch(5))
    iterator = iter(fl.from_sequence(kind(10, [2, 7]), on_error="skip").batch(5))
    assert flat(iterator) == [0, 1, 3, 4, 5, 6, 8, 9]
    assert [error.index for error in iterator.skipped] == [2, 7]
    assert isinstance(iterator.skipped[0].__cause__, OSError)
    with pytest.raises(MemoryError):
        list(fl.from_sequence(kind(3, [1], MemoryError), on_error="skip"))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fl.from_sequence(kind(3, [1], StopIteration)))


@pytest.mark.parametrize(
    "make",
    [
        float,
        str,
        lambda n: Path(str(n)),
        lambda n: (IMAGES[0], n),
        lambda n: {"t": [1, n]},
        lambda n: Image.new("L", (2, 2), n),
    ],
)
def test_a_checkpoint_tells_lists_apart(make):
    state = iter(fl.from_sequence([make(0), make(1)])).state_dict()
    iter(fl.from_sequence([make(0), make(1)])).load_state_dict(state)
    with pytest.raises(fl.CheckpointError, match="a different dataset"):
        iter(fl.from_sequence([make(0), make(2)])).load_state_dict(state)


def test_a_dataset_that_is_not_thread_safe_gets_one_thread_at_a_time():
    class Seeking(Items):
        def __getitem__(self, index):
            self.position = index
            time.sleep(0.001)
            return {"x": self.position}

    ds = pickle.loads(cloudpickle.dumps(fl.from_sequence(Seeking(40), thread_safe=False)))
    assert flat(fl.concat([ds, ds]).batch(5).prefetch(threads=4)) == list(range(40)) * 2


def test_wrong_results_name_the_class():
    short = type("Short", (Items,), {"__getitems__": lambda _, indices: indices[1:]})(4)
    with pytest.raises(fl.FeatureError, match=r"Short\.__getitems__ returned 1 items for 2"):
        list(fl.from_sequence(short).batch(2))
    with pytest.raises(TypeError, match=r"list\.__getitem__ returned None"):
        list(fl.from_sequence([None]))


@pytest.mark.parametrize(
    ("value", "advice"),
    [({"x": [1]}, "from_arrays"), (iter([1]), "from_generator"), ("photos", "not str")],
)
def test_what_is_no_sequence_is_refused(value, advice):
    with pytest.raises(TypeError, match=advice):
        fl.from_sequence(value)


def test_an_opened_image_may_be_read_by_several_threads(tmp_path):
    paths = [tmp_path / f"{n}.jpg" for n in range(16)]
    for n, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(n).integers(0, 256, (500, 500, 3), "u1")).save(path)
    expected = np.repeat([np.asarray(Image.open(path)) for path in paths], 4, axis=0)
    for _ in range(3):
        opened = fl.from_sequence(list(map(Image.open, paths)))
        assert np.array_equal(list(opened.repeat_each(4).prefetch(threads=4)), expected)
