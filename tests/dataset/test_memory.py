"""A pass holds about its budget, whatever the sizes of its examples and however they change.

These count the arrays that are alive. `benchmarks/bench_memory.py` measures whole processes.
"""

import io
import threading
import tracemalloc
import weakref
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline._native import image as native
from feedline.image import _pillow_copy
from feedline.image._headers import Headers
from support.images import encode, picture
from support.limits import set_limits
from support.sources import Noise, numbers, plain

KB, MB = 1 << 10, 1 << 20
THREADS = 64
# The budget is 128 MB. Each thread may also be making one example when the sizes jump.
MOST = 256 * MB
# Calls of a user's source or transform have a budget of 128 MB of their own.
MOST_IN_CALLS = MOST + 128 * MB
TINY, HUGE = 6000, 700


class Arrays:
    """Makes arrays, and knows the most bytes of them that were alive at once."""

    def __init__(self):
        self.peak = 0
        self._alive = {}

    def make(self, size):
        array, key = np.ones(size, np.uint8), object()
        if size >= MB:
            self._alive[key] = size
            weakref.finalize(array, self._alive.pop, key)
            self.peak = max(self.peak, sum(self._alive.copy().values()))
        return array

    def large(self, example):
        return {"x": example["x"], "data": self.make(MB)}

    def growing(self, example):
        return {"x": example["x"], "data": self.make(16 if example["x"] < TINY else MB)}


@pytest.fixture
def arrays():
    return Arrays()


@pytest.fixture
def traced_peak(monkeypatch):
    """Give a function that returns the most memory that has been in use, with kept buffers."""
    set_limits(monkeypatch, mapped_buffer_bytes=1 << 80)  # tracemalloc misses mapped memory
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def order(pipeline, threads=THREADS):
    elements = pipeline.prefetch(threads=threads)
    return [x for element in elements for x in np.ravel(element["x"]).tolist()]


def as_stream(dataset):
    return dataset.filter(lambda example: True)


def corner(example):
    return {"x": example["x"], "data": example["data"][:16]}


@pytest.mark.parametrize(
    "shrink",
    [
        lambda data: data.map(lambda example: {"x": example["x"]}),
        lambda data: data.map(corner),
        lambda data: data.map(corner).cache(),
        lambda data: data.select("x"),
        lambda data: as_stream(data).map(corner).shuffle(window=600),
    ],
)
def test_a_batch_does_not_hold_all_that_it_is_made_from(arrays, shrink):
    batches = shrink(numbers(600).map(arrays.large)).batch(300)
    assert sorted(order(batches)) == list(range(600))
    assert arrays.peak < MOST


@pytest.mark.parametrize("kind", [lambda data: data, as_stream])
def test_results_may_grow_a_thousandfold(arrays, kind):
    assert order(kind(numbers(TINY + HUGE)).map(arrays.growing)) == list(range(TINY + HUGE))
    assert arrays.peak < MOST


def test_an_intermediate_may_grow_within_one_batch(arrays):
    batches = numbers(TINY + HUGE).map(arrays.growing).map(corner).batch(TINY + HUGE)
    assert order(batches) == list(range(TINY + HUGE))
    assert arrays.peak < MOST


def test_a_users_source_gets_few_rows_at_a_time_if_they_may_grow(arrays):
    class Growing(fl.Source):
        keys = ("x", "data")

        def __len__(self):
            return TINY + HUGE

        def read(self, indices, keys, context):
            return {"x": indices, "data": [arrays.growing({"x": x})["data"] for x in indices]}

    assert order(fl.from_source(Growing())) == list(range(TINY + HUGE))
    assert arrays.peak < MOST_IN_CALLS


@pytest.mark.parametrize("kind", [lambda data: data, as_stream])
def test_so_does_a_users_transform(arrays, kind):
    class Growing(fl.Transform):
        inputs, outputs = ("x",), ("x", "data")

        def apply(self, columns, context):
            return {**columns, "data": [arrays.growing({"x": x})["data"] for x in columns["x"]]}

    assert order(kind(numbers(TINY + HUGE)).map(Growing())) == list(range(TINY + HUGE))
    assert arrays.peak < MOST_IN_CALLS


def test_the_items_of_a_sequence_may_grow(traced_peak):
    items = [{"x": x, "data": np.zeros(16, np.uint8)} for x in range(TINY)]
    large = np.zeros(MB, np.uint8)
    items += [{"x": x, "data": large} for x in range(TINY, TINY + HUGE)]
    assert order(fl.from_sequence(items)) == list(range(TINY + HUGE))
    assert traced_peak() < MOST + 96 * MB


def test_large_rows_are_read_in_pieces_for_a_transform_that_crops_them(traced_peak):
    rows = fl.from_arrays({"x": np.arange(8), "image": np.ones((8, 1024, 1024), np.uint8)})
    batches = rows.repeat(150).map(fl.image.Process(crop=16)).batch(600)
    assert order(batches) == list(range(8)) * 150
    assert traced_peak() < MOST


def test_a_chunk_of_a_stream_is_cut_for_a_transform_that_enlarges_it(traced_peak):
    batch = {"x": np.arange(HUGE), "image": np.ones((HUGE, 4, 4), np.uint8)}
    enlarge = fl.image.Process(resize=(1024, 1024), interpolation="nearest")
    assert order(fl.from_generator(lambda: [batch]).unbatch().map(enlarge)) == list(range(HUGE))
    assert traced_peak() < MOST


@pytest.fixture
def large_records(tmp_path):
    with fl.TFRecordWriter(tmp_path / "records") as writer:
        for n in range(64):
            writer.write({"name": b"%d" % n, "data": bytes(64 * KB)})
    return fl.read_tfrecord(tmp_path / "records")


def test_records_are_read_in_pieces_for_their_short_strings(large_records, traced_peak):
    (batch,) = large_records.select("name").repeat(100).batch(6400)
    assert batch["name"].tolist() == [b"%d" % n for n in range(64)] * 100
    assert traced_peak() < MOST


def test_the_few_strings_that_are_left_do_not_keep_their_buffer(large_records, traced_peak):
    first = large_records.repeat(200).filter(lambda example: example["name"] == b"0")
    (batch,) = first.batch(200).prefetch(threads=2)
    assert batch["data"].tolist() == [bytes(64 * KB)] * 200
    assert traced_peak() < MOST


@pytest.mark.parametrize(
    "thin",
    [
        lambda stream: stream.filter(lambda example: example["x"] == 0),
        lambda stream: stream.shard(0, 16),
    ],
)
def test_the_few_rows_that_are_left_do_not_keep_their_chunks(arrays, thin):
    class Rows(fl.Transform):
        inputs, outputs = ("x",), ("x", "data")

        def apply(self, columns, context):
            rows = len(columns["x"])
            return {**columns, "data": arrays.make(rows * 256 * KB).reshape(rows, -1)}

    rows = as_stream(numbers(16).repeat(100).map(Rows()).map(lambda example: example))
    assert order(thin(rows).shuffle(window=100), threads=2) == [0] * 100
    assert arrays.peak < MOST


def test_the_stages_of_a_stream_share_one_budget(arrays):
    stream = fl.from_generator(lambda: ({"x": x} for x in range(HUGE)))
    for _ in range(4):
        stream = stream.map(lambda example: threading.Event().wait(0.002) or arrays.large(example))
    slowly = (threading.Event().wait(0.003) or e["x"] for e in stream.prefetch(threads=THREADS))
    assert list(slowly) == list(range(HUGE))
    assert arrays.peak < MOST


@pytest.mark.parametrize("kind", [lambda data: data, as_stream])
def test_many_threads_work_at_once_on_large_inputs(arrays, kind):
    lock, together, running = threading.Lock(), threading.Event(), set()

    def wait_for_others(example):
        with lock:
            running.add(int(example["x"]))
            if len(running) >= THREADS // 2:
                together.set()
        together.wait(0.1)
        running.discard(int(example["x"]))
        return corner(example)

    order(kind(numbers(HUGE)).map(arrays.large).map(wait_for_others).batch(32))
    assert together.is_set()


@pytest.fixture
def tight_budget(monkeypatch):
    """Make tasks of small examples overrun all the time."""
    set_limits(monkeypatch, bytes_in_flight=256 * KB, lowest_ceiling=64 * KB, piece_bytes=32 * KB)


def uneven(example, rng):
    size = 40 * KB if example["x"] % 97 > 80 else 1
    return {**example, "draw": rng.random(), "data": np.ones(size, np.uint8)}


def summed(example):
    return {**example, "data": example["data"].sum()}


@pytest.mark.parametrize("batch", [1, 7, 200])
@pytest.mark.parametrize("kind", [lambda data: data, as_stream])
def test_stopped_tasks_change_no_order_draw_or_skip(request, kind, batch):
    def result(threads):
        data = kind(numbers(500, damaged=[5, 90, 91], skip=True).shuffle().repeat(2))
        data = data.map(uneven).map(Noise(damaged=[85, 300])).map(summed).batch(batch)
        iterator = iter(data.prefetch(threads=threads))
        return plain(iterator), sorted(error.index for error in iterator.skipped)

    expected = result(1)
    request.getfixturevalue("tight_budget")
    assert result(8) == expected
    assert expected[1] == [5, 85, 90, 91, 300]


@pytest.mark.parametrize("processes", [None, 2])
def test_a_streams_function_gets_each_element_once(tight_budget, processes):
    def mark(example):  # A worker process cannot import this module's functions.
        example["calls"] += 1
        return {**example, "data": np.ones(40 * KB if example["x"] % 97 > 80 else 1, np.uint8)}

    batch = {"x": np.arange(2000), "calls": np.zeros((2000, 1), int)}
    stream = fl.from_generator(lambda: [batch]).unbatch().map(mark, processes=processes)
    seen = [(int(e["x"]), int(e["calls"][0])) for e in stream.prefetch(threads=8)]
    assert seen == [(x, 1) for x in range(2000)]


def test_an_item_that_catches_the_stop_is_not_delivered(tight_budget):
    class Careless:
        def __len__(self):
            return 300

        def __getitem__(self, index):
            image = np.ones((4, 4), np.uint8)
            try:
                fl.image.Process(resize=(512, 512) if index > 200 else (4, 4))(image)
            except BaseException:
                return {"x": -1}
            return {"x": index}

    assert order(fl.from_sequence(Careless()), threads=4) == list(range(300))


def test_a_read_that_fails_for_its_storage_is_repeated_only_once(monkeypatch):
    set_limits(monkeypatch, indexed_task_seconds=60)
    reads = Counter()

    class Lost(fl.Source):
        keys = ("x",)

        def __len__(self):
            return 10**5

        def read(self, indices, keys, context):
            reads.update(indices.tolist())
            if (indices >= 1000).any():
                raise fl.StorageError("the disk is gone.")
            return {"x": indices}

    delivered = []
    with pytest.raises(fl.StorageError):
        delivered.extend(int(e["x"]) for e in fl.from_source(Lost()).prefetch(threads=1))
    assert delivered == list(range(1000))
    assert max(reads.values()) == 2


def test_image_files_may_grow(tmp_path, traced_peak):
    for number, size in enumerate([16] * 3000 + [MB] * HUGE):
        with open(tmp_path / f"{number}.jpg", "wb") as file:
            file.truncate(size)
    assert sum(1 for _ in fl.read_images(tmp_path).prefetch(threads=THREADS)) == 3000 + HUGE
    assert traced_peak() < MOST


@pytest.mark.parametrize(
    ("kind", "owner", "step"),
    [("BMP", _pillow_copy.Image.Image, "tobytes"), ("PNG", Headers, "draw_pngs")],
)
def test_only_as_many_images_as_fit_are_decoded_at_once(monkeypatch, kind, owner, step):
    set_limits(monkeypatch, bytes_in_flight=4 * MB)
    picture, decoding, counts = io.BytesIO(), set(), []
    # Each holds a little over 1 MB, since Pillow needs four times as much for a pixel.
    Image.new("RGB", (300, 300) if kind == "BMP" else (600, 600)).save(picture, kind)
    decode = getattr(owner, step)

    def watched(*arguments):
        decoding.add(threading.get_ident())
        threading.Event().wait(0.02)
        counts.append(len(decoding))
        decoding.remove(threading.get_ident())
        return decode(*arguments)

    monkeypatch.setattr(owner, step, watched)
    data = fl.from_arrays({"x": range(64), "image/encoded": [picture.getvalue()] * 64})
    assert order(data.map(fl.image.Decode(resize=(4, 4))).batch(4)) == list(range(64))
    assert max(counts) <= 4


@pytest.mark.parametrize("encoded", [True, False])
def test_only_as_many_images_as_fit_are_augmented_at_once(monkeypatch, encoded):
    if encoded and not fl.image.jpeg_library():
        pytest.skip("built without libjpeg-turbo")
    set_limits(monkeypatch, bytes_in_flight=4 * MB)
    name = "render_jpegs" if encoded else "render_arrays"
    render, drawing, counts = getattr(native, name), set(), []

    def watched(*arguments, **options):
        drawing.add(threading.get_ident())
        threading.Event().wait(0.02)
        counts.append(len(drawing))
        drawing.remove(threading.get_ident())
        return render(*arguments, **options)

    monkeypatch.setattr(native, name, watched)
    # Two copies of the resized image take 2 MB.
    image, options = picture(600, 600), {"resize": (580, 580), "augment": [fl.augment.Rotate(9)]}
    if encoded:
        column, transform = {"image/encoded": [encode(image)] * 32}, fl.image.Decode(**options)
    else:
        column, transform = {"image": np.stack([image] * 32)}, fl.image.Process(**options)
    data = fl.from_arrays({"x": range(32), **column})
    assert order(data.map(transform).batch(16)) == list(range(32))
    assert max(counts) <= 2


def test_large_examples_of_one_size_are_mapped_once():
    calls = []

    def large(example):
        calls.append(int(example["n"]))
        return np.zeros(6 << 20, np.uint8)

    data = fl.from_arrays({"n": np.arange(16)}).map(large).batch(8).prefetch(threads=1)
    assert len(list(data)) == 2 and calls == list(range(16))


def test_measuring_a_result_reads_no_lazy_value_and_follows_no_cycle(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.arange(3), unused=np.array([None], object))
    tree = {"x": np.arange(3)}
    tree["child"] = {"parent": tree}
    with np.load(tmp_path / "a.npz") as archive:
        for value in archive, tree:
            data = fl.from_arrays({"n": np.arange(4)}).map(lambda _, value=value: {"of": value})
            sums = data.map(lambda example: example["of"]["x"].sum()).prefetch(threads=1)
            assert list(sums) == [3] * 4


def test_large_views_of_an_array_that_the_user_keeps_are_not_copied():
    volumes = np.zeros((8, 2 << 20), np.uint8)
    data = fl.from_arrays({"n": np.arange(8)}).map(lambda example: volumes[example["n"]])
    shared = list(data.map(lambda volume: np.shares_memory(volume, volumes)).prefetch(threads=1))
    assert all(shared[1:])
