import copy
import gc
import json
import multiprocessing
import os
import pickle
import threading

import numpy as np
import psutil
import pytest

import feedline as fl
from support import own_data
from support.peers import peer
from support.processes import run_python
from support.sources import Noise, column, numbers, plain

torch = peer("torch")
to_torch = peer("feedline.integrations.torch").to_torch

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    # Other tests leave the threads of JAX and TensorFlow in this process.
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def loader(wrapper, workers=2, persistent=False, context="fork", kind=None):
    options = {"persistent_workers": persistent, "multiprocessing_context": context}
    kind = kind or torch.utils.data.DataLoader
    return kind(wrapper, batch_size=None, num_workers=workers, **(options if workers else {}))


def batches():
    return numbers(23).shuffle(1).map(Noise()).batch(3)


def stream():
    return numbers(30).shuffle(1).filter(lambda example: example["x"] % 4).batch(3)


def epochs(make, *numbers):
    """What the unwrapped dataset gives in these epochs."""
    dataset, passes = make(), []
    for epoch in numbers:
        dataset.set_epoch(epoch)
        passes.append(plain(dataset))
    return passes


def test_tensors_share_the_memory_of_the_batch():
    made = []
    data = numbers(4).batch(4).map(lambda batch: made.append(batch["x"]) or batch)
    (batch,) = wrapper = to_torch(data)
    assert isinstance(wrapper, torch.utils.data.IterableDataset)
    assert batch["x"].data_ptr() == made[0].ctypes.data


def test_a_tensor_outlives_its_iterator():
    images = np.random.default_rng(0).random((24, 200, 200), np.float32)
    kept = list(to_torch(fl.from_arrays({"image": images}).shuffle().with_index().batch(2)))
    list(fl.from_arrays({"image": -images}).shuffle().batch(2))
    for batch in kept:
        np.testing.assert_array_equal(batch["image"], images[batch["index"].numpy()])


def test_every_kind_of_value_converts():
    values = np.arange(6)
    frozen = values.copy()
    frozen.flags.writeable = False
    fields = np.zeros(6, "u1, i4")
    fields["f1"] = values
    numeric = {
        "swapped": values.astype(">u2"),
        "reversed": values[::-1].copy()[::-1],
        "frozen": frozen,
        "field": fields["f1"],
        "longlong": values.astype(np.ulonglong),
        "complex": values.astype(np.complex64),
    }
    other = {
        "ragged": fl.Ragged([np.arange(2), np.arange(0)]),
        "bytes": fl.Ragged([b"a\0", b""]),
        "text": np.array(["a", "bc"]),
        "nested": ({"scalar": np.float32(2)}, "word"),
    }
    (got,) = to_torch(numbers(1).map(lambda _: numeric | other))
    for key in numeric:
        assert isinstance(got[key], torch.Tensor) and got[key].tolist() == list(range(6)), key
    assert got["swapped"].dtype == torch.uint16
    assert type(got["ragged"]) is list and [t.tolist() for t in got["ragged"]] == [[0, 1], []]
    assert (got["bytes"], got["text"]) == ([b"a\0", b""], ["a", "bc"])
    assert got["nested"][0]["scalar"].dtype == torch.float32 and got["nested"][1] == "word"


@pytest.mark.parametrize("make", [batches, stream, lambda: numbers(8).shuffle()])
@pytest.mark.parametrize("workers, persistent", [(0, False), (1, False), (2, True), (3, False)])
def test_a_loader_gives_the_datasets_own_epochs(make, workers, persistent):
    dataset = make()
    wrapper = to_torch(dataset)
    data = loader(wrapper, workers, persistent)
    got = [plain(data), plain(data)]
    wrapper.set_epoch(7)
    got += [plain(data), plain(data)]
    dataset.set_epoch(1)
    got += [plain(data), plain(dataset), plain(data), plain(wrapper)]
    assert got == epochs(make, 0, 1, 7, 8, 1, 2, 3, 4)
    assert got[0] != got[1]


def test_more_workers_than_batches():
    data = loader(to_torch(numbers(8).shuffle().batch(2)), workers=8)
    assert len(data) == 4
    assert plain(data) == plain(numbers(8).shuffle().batch(2))


def test_spawned_workers_take_a_lambda_and_follow_the_epoch():
    def make():
        return fl.from_arrays({"x": np.arange(9)}).shuffle().map(lambda e: {"x": -e["x"]}).batch(2)

    dataset = make()
    data = loader(to_torch(dataset), persistent=True, context="spawn")
    got = [plain(data), plain(data)]
    dataset.set_epoch(5)
    got += [plain(data), plain(dataset)]
    assert got == epochs(make, 0, 1, 5, 6)


@pytest.mark.parametrize("persistent", [False, True])
def test_every_pass_begun_in_workers_is_a_new_epoch(persistent):
    data = loader(to_torch(batches()), persistent=persistent)
    firsts = []
    for _ in range(4):
        torch.manual_seed(0)
        firsts += plain([next(iter(data))])
    assert firsts == [epoch[0] for epoch in epochs(batches, 0, 1, 2, 3)]


def test_wrapping_anew_for_each_epoch_moves_on():
    examples = numbers(23).shuffle(1).map(Noise())
    got = [plain(loader(to_torch(examples.batch(3)))) for _ in range(3)]
    assert got == epochs(batches, 0, 1, 2)


def test_the_parts_of_a_split_count_for_themselves():
    def make():
        return numbers(20).shuffle().split(0.5, 0.5)

    train, validation = (loader(to_torch(part), persistent=True) for part in make())
    got = [plain(train), plain(train), plain(validation), plain(train)]
    assert got[:2] + got[3:] == epochs(lambda: make()[0], 0, 1, 2)
    assert got[2:3] == epochs(lambda: make()[1], 0)


def test_a_repeat_uses_up_its_epochs():
    data = loader(to_torch(batches().repeat(2)))
    first, second, third, fourth = epochs(batches, 0, 1, 2, 3)
    assert [plain(data), plain(data)] == [first + second, third + fourth]
    endless = loader(to_torch(batches().repeat()), persistent=True)
    assert plain(b for _, b in zip(range(18), endless, strict=False)) == first + second + third[:2]
    assert plain([next(iter(endless))]) == fourth[:1]


def test_ranks_forked_with_one_wrapper_do_not_use_up_each_others_epochs():
    wrapper, context = to_torch(batches()), multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    for _ in range(2):
        rank = context.Process(target=lambda: results.put([plain(loader(wrapper)) for _ in "ab"]))
        rank.start()
        rank.join()
        assert rank.exitcode == 0 and results.get() == epochs(batches, 0, 1)
    assert [plain(wrapper)] == epochs(batches, 0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda w: pickle.loads(pickle.dumps(w))])
def test_a_copy_counts_for_itself(clone):
    wrapper = to_torch(batches())
    list(loader(wrapper))
    twin = clone(wrapper)
    assert [plain(loader(twin)), plain(twin), plain(wrapper)] == epochs(batches, 1, 2, 1)


@pytest.mark.parametrize("as_stream", [False, True])
def test_workers_share_the_work_and_the_threads(tmp_path, as_stream):
    def log(example):
        with open(tmp_path / "log", "a") as file:
            file.write(f"{example['x']} {os.getpid()}:{threading.get_ident()}\n")
        return example

    data = numbers(400).map(log).prefetch(threads=2)
    list(loader(to_torch((data.filter(bool) if as_stream else data).batch(20))))
    made, threads = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    assert sorted(map(int, made)) == list(range(400))
    assert len(set(threads)) <= 2


@pytest.mark.parametrize("make", [batches, stream, lambda: numbers(23).batch(3)])
@pytest.mark.parametrize("before, after", [(0, 2), (2, 0), (2, 3)])
def test_a_checkpoint_resumes_on_any_number_of_workers(make, before, after):
    second, third = epochs(make, 1, 2)
    wrapper = to_torch(make())
    list(loader(wrapper, before))
    states = [wrapper.checkpoint(step + 1) for step, _ in enumerate(loader(wrapper, before))]
    for steps in (1, len(second)):
        state, resumed = json.loads(json.dumps(states[steps - 1])), to_torch(make())
        assert state["epoch"] == 1
        resumed.resume(state)
        assert resumed.checkpoint(0) == state
        data = loader(resumed, after, persistent=True)
        assert plain(data) == second[steps:]
        assert resumed.checkpoint(len(second) - steps)["progress"] == states[-1]["progress"]
        assert plain(data) == third


@pytest.mark.parametrize("workers", [0, 2])
def test_setting_another_epoch_cancels_a_resume(workers):
    with iter(to_torch(batches())) as iterator:
        next(iterator), next(iterator)
        state = iterator.state_dict()
        assert iterator.stats()["elements"] == 2
    first, second = epochs(batches, 0, 1)
    for epoch, expected in enumerate([first[2:], second]):
        wrapper = to_torch(batches())
        wrapper.resume(state)
        wrapper.set_epoch(epoch)
        assert plain(loader(wrapper, workers)) == expected
    for iterator in (iter(batches()), iter(to_torch(batches()))):
        iterator.load_state_dict(state)
        assert plain(iterator) == first[2:]
    with pytest.raises(fl.CheckpointError, match="different seed"):
        to_torch(numbers(23).shuffle(2).batch(3)).resume(state)
    with pytest.raises(ValueError, match="8 steps, not 9"):
        to_torch(batches()).checkpoint(9)


def test_a_peek_leaves_a_resume_for_the_next_pass():
    wrapper, (first, second) = to_torch(batches()), epochs(batches, 0, 1)
    state = wrapper.checkpoint(3)
    wrapper.resume(state)
    assert plain([next(iter(wrapper))]) == first[3:4]
    assert [plain(wrapper), plain(wrapper)] == [first[3:], second]
    iterator = iter(wrapper)
    iterator.load_state_dict(state)
    next(iterator)
    assert wrapper.checkpoint(1) == iterator.state_dict()


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("make", [batches, stream])
@pytest.mark.parametrize("workers", [0, 2])
def test_torchdatas_stateful_loader_resumes(make, workers):
    kind = peer("torchdata.stateful_dataloader").StatefulDataLoader
    data = loader(to_torch(make()), workers, kind=kind)
    list(data)
    iterator = iter(data)
    for _ in range(3):
        next(iterator)
    resumed = loader(to_torch(make()), workers, kind=kind)
    resumed.load_state_dict(data.state_dict())
    second, third = epochs(make, 1, 2)
    assert [plain(resumed), plain(resumed)] == [second[3:], third]


@pytest.mark.parametrize("workers", [0, 2])
def test_damage_is_raised_or_skipped(workers):
    with pytest.raises(fl.CorruptRecordError, match="numbers: record 4"):
        list(loader(to_torch(numbers(6, damaged=[4]).batch(2)), workers))
    data = loader(to_torch(numbers(6, damaged=[2, 3, 4], skip=True).batch(2)), workers)
    assert column(data) == [[0, 1], [], [5]]


def test_tensors_are_pinned_on_the_pipelines_threads_and_then_moved(monkeypatch):
    pinned = []

    def pin(tensor):
        pinned.append((tuple(tensor.shape), threading.current_thread().name))
        return tensor.clone()

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    wrapper = to_torch(numbers(3).batch(3, ragged=["y"]), pin_memory=True, device="meta")
    pinned.clear()
    (batch,) = wrapper
    assert batch["x"].is_meta and all(value.is_meta for value in batch["y"])
    assert pinned == [((3,), "feedline"), *[((), "feedline")] * 3]
    with pytest.raises(ValueError, match="pass pin_memory=True to the DataLoader"):
        list(loader(wrapper, 1))


def test_pinning_with_or_without_an_accelerator():
    if torch.cuda.is_available():
        assert all(b["x"].is_pinned() for b in to_torch(batches(), pin_memory=True))
        moved = [b["x"] for b in to_torch(batches(), pin_memory=True, device="cuda")]
        assert all(x.is_cuda for x in moved)
        assert [x.tolist() for x in moved] == column(batches())
    else:
        with pytest.warns(UserWarning, match="no accelerator"):
            assert plain(to_torch(batches(), pin_memory=True)) == plain(batches())


def test_wrong_arguments():
    with pytest.raises(TypeError, match="needs a Dataset or a Stream, not list"):
        to_torch([1])
    for device in ("cuda:99", "toaster"):
        with pytest.raises(ValueError, match=f"device '{device}' cannot be used"):
            to_torch(batches(), device=device)
    for endless in (stream(), batches().repeat()):
        with pytest.raises(TypeError, match="no length"):
            len(to_torch(endless))


def test_wrappers_leave_no_files_open():
    dataset = batches()
    gc.collect()
    before = psutil.Process().num_fds()
    for _ in range(50):
        next(iter(to_torch(dataset)))
    assert psutil.Process().num_fds() <= before


@pytest.mark.parametrize(
    "examples, context",
    [
        *(pytest.param(make, "fork", id=name) for name, make in own_data.PIPELINES.items()),
        pytest.param(own_data.all_joined, "spawn", id="spawned"),
    ],
)
def test_a_users_own_data_in_workers_with_skips_and_a_checkpoint(examples, context):
    def make():
        return examples().batch(3)

    wrapper = to_torch(make())
    data = loader(wrapper, persistent=True, context=context)
    first, second, third = epochs(make, 0, 1, 2)
    assert [plain(data), plain(data)] == [first, second] and first != second
    seen = [x for batch in first for x in batch["x"]]
    assert len(seen) < len(examples()) and not set(seen) & set(own_data.DAMAGED)

    state = json.loads(json.dumps(wrapper.checkpoint(2)))
    restarted = to_torch(make())
    restarted.resume(state)
    data = loader(restarted, 1 if context == "spawn" else 3, persistent=True, context=context)
    assert [plain(data), plain(data)] == [second[2:], third]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_classes_of_the_main_script_reach_the_workers(context):
    script = """
import sys
from torch.utils.data import DataLoader
from feedline.integrations.torch import to_torch

options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": sys.argv[1]}
for data in make().batch(4), DataLoader(to_torch(make().batch(4)), **options):
    print([batch["x"].tolist() for batch in data])
"""
    direct, in_workers = run_python(own_data.IN_MAIN + script, context).splitlines()
    assert direct == in_workers and len(json.loads(direct)) == 3


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_repr_shows_the_dataset_as_it_was_given(shuffled):
    examples = fl.from_arrays({"x": np.arange(4)})
    batches = (examples.shuffle(seed=0) if shuffled else examples).batch(2)
    assert repr(to_torch(batches)) == f"to_torch({batches!r})"
