"""The wrapper's own state, and what goes wrong easily around a `DataLoader`."""

import errno
import fcntl
import itertools
import json
import os
import tempfile

import numpy as np
import pytest

import feedline as fl
from support.peers import peer
from support.sources import Noise, column, flat, numbers, plain

torch = peer("torch")
to_torch = peer("feedline.integrations.torch").to_torch
data = torch.utils.data

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:.*fork"),
    pytest.mark.filterwarnings("ignore:.*set_vital"),
]


def loader(dataset, workers=0, kind=data.DataLoader, **options):
    defaults = {"batch_size": None, "multiprocessing_context": "fork" if workers else None}
    return kind(dataset, num_workers=workers, **defaults | options)


def stateful(wrapper, workers):
    return loader(wrapper, workers, peer("torchdata.stateful_dataloader").StatefulDataLoader)


def batches():
    return numbers(12).shuffle(1).batch(3)


def stream():
    return numbers(12).shuffle(1).filter(len).batch(3)


@pytest.mark.parametrize("make", [batches, stream])
def test_the_wrappers_state_resumes_from_any_step_and_between_passes(make):
    wrapper, states, seen = to_torch(make()), [], []
    for _ in range(2):
        states.append((wrapper.state_dict(), len(seen), 4))
        for step, batch in enumerate(wrapper, 1):
            seen += column([batch])
            states.append((wrapper.state_dict(), len(seen), 4 - step))
    seen += column(wrapper)
    for state, done, left in states:
        resumed = to_torch(make())
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state
        assert column(resumed) == seen[done : done + left]
        assert column(resumed) == seen[done + left :][:4]


def test_the_state_after_a_loop_that_was_left():
    wrapper = to_torch(batches())
    list(itertools.islice(wrapper, 2))
    assert wrapper.state_dict() == wrapper.checkpoint(2)
    wrapper.set_epoch(5)
    assert wrapper.state_dict()["epoch"] == 5
    list(itertools.islice(loader(wrapper, 1), 2))
    with pytest.raises(fl.CheckpointError, match=r"checkpoint\(steps\)"):
        wrapper.state_dict()


def test_one_ranks_checkpoint_serves_a_rank_that_skipped_other_examples():
    first, second = (to_torch(damaged().shard(rank, 2)) for rank in range(2))
    list(itertools.islice(first, 5))
    second.resume(first.checkpoint(4))
    assert column(second) == column(damaged().shard(1, 2))[4:]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_resume_before_the_ranks_exist_holds_for_them(monkeypatch, workers):
    def make(*rank):
        return numbers(60).shuffle(window=10).shard(*rank).batch(4)

    wrapper = to_torch(make())
    wrapper.resume(to_torch(make(0, 2)).checkpoint(3))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert column(loader(wrapper, workers)) == column(make(1, 2))[3:]


def test_a_resume_with_one_step_left_is_used_up_by_that_step():
    wrapper = to_torch(batches())
    wrapper.resume(wrapper.checkpoint(3))
    next(iter(wrapper))
    assert len(list(wrapper)) == 4


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("make", [batches, stream])
def test_torchdata_loads_a_state_in_the_form_of_the_first_release(make, workers):
    def as_then(state):
        if not isinstance(state, dict):
            return state
        kept = {key: as_then(value) for key, value in state.items() if key != "now"}
        return kept | {"dataset_state": None} if "dataset_state" in kept else kept

    first, resumed = stateful(to_torch(make()), workers), stateful(to_torch(make()), workers)
    seen = column(itertools.islice(first, 3))
    resumed.load_state_dict(as_then(first.state_dict()))
    assert seen + column(resumed) == column(make())


@pytest.mark.parametrize("workers", [0, 1])
def test_a_streams_checkpoint_resumes_without_mapping_its_earlier_epochs(workers, monkeypatch):
    def make():
        return numbers(20).shuffle().filter(lambda e: made.append(1) or True).repeat().batch(10)

    monkeypatch.setattr("feedline.integrations._pass_log._MARKS_SHARE", float("inf"))
    made, wrapper = [], to_torch(make().prefetch(0))
    seen = column(itertools.islice(loader(wrapper, workers), 70))
    for steps in (69, 62, 57):
        state, resumed = (
            json.loads(json.dumps(wrapper.checkpoint(steps))),
            to_torch(make().prefetch(0)),
        )
        made.clear()
        resumed.resume(state)
        assert resumed.checkpoint(0) == state
        assert column(itertools.islice(resumed, 1)) == seen[steps:][:1] and len(made) < 250
        unwrapped = iter(make())
        unwrapped.load_state_dict(state)
        assert column([next(unwrapped)]) == seen[steps:][:1]
        unwrapped.close()


def damaged():
    return numbers(24, damaged=[0, 5, 6, 13, 23], skip=True)


@pytest.mark.parametrize("workers", [0, 1, 2, 3])
def test_checkpoints_after_skips_are_exact_or_refused(workers):
    def take_checkpoint(steps):
        try:
            return wrapper.checkpoint(steps)
        except fl.CheckpointError as error:
            assert "skipped examples" in str(error) and "batch(1)" in str(error)
            return None

    wrapper, seen, exact = to_torch(damaged()), [], 0
    for step, example in enumerate(loader(wrapper, workers), 1):
        seen.append(int(example["x"]))
        state = take_checkpoint(step)
        in_order = sorted(seen) == column(damaged())[:step]
        assert (state is not None) == in_order or step == 19, seen
        if state is not None:
            resumed, exact = to_torch(damaged()), exact + 1
            resumed.resume(state)
            assert sorted(seen + column(resumed)) == column(damaged())
    assert exact == 19 if workers < 2 else 0 < exact < 19
    resumed.resume(wrapper.checkpoint(19))
    assert not list(resumed)
    with pytest.raises(ValueError, match="19 steps, not 20"):
        wrapper.checkpoint(20)


@pytest.mark.parametrize("workers", [0, 2])
def test_torchdatas_state_is_exact_after_skips(workers):
    first, resumed = (stateful(to_torch(damaged()), workers) for _ in range(2))
    seen = column(itertools.islice(first, 9))
    resumed.load_state_dict(first.state_dict())
    assert sorted(seen + column(resumed)) == column(damaged())


class FailsOnce(fl.Source):
    keys = ("x",)

    def __init__(self):
        self.failed = False

    def __len__(self):
        return 24

    def read(self, indices, keys, context):
        if 10 in indices and not self.failed:
            self.failed = len(indices) == 1  # The engine narrows an error down to one element.
            raise fl.StorageError("the server is away.")
        return {"x": indices}


def retried(iterator):
    seen, errors = [], 0
    while errors < 5:
        try:
            seen += np.ravel(next(iterator)["x"]).tolist()
        except fl.StorageError:
            errors += 1
        except StopIteration:
            break
    return seen, errors


@pytest.mark.parametrize("workers, size", [(0, None), (0, 4), (2, None), (2, 4)])
def test_a_retry_through_a_loader_loses_nothing(workers, size):
    wrapper = to_torch(fl.from_source(FailsOnce()))
    seen, errors = retried(iter(loader(wrapper, workers, batch_size=size)))
    assert (sorted(seen), errors) == (list(range(24)), 1)
    if workers:
        with pytest.raises(fl.CheckpointError, match="lost its turn"):
            wrapper.checkpoint(12)


def test_a_retry_through_the_keras_adapter_loses_nothing():
    to_keras = peer("feedline.integrations.keras").to_keras
    adapter = to_keras(fl.from_source(FailsOnce()).batch(1), x="x")
    batches = map(lambda batch: {"x": batch[0]}, adapter.get_numpy_iterator())  # noqa: C417
    assert retried(batches) == (list(range(24)), 1)


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs files in memory")
def test_workers_need_no_temporary_folder(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", failing(errno.EROFS))
    assert plain(loader(to_torch(batches()), 2)) == plain(batches())


@pytest.mark.parametrize("trouble", ["no locks", "no folder", "full"])
def test_only_workers_need_a_locked_file(monkeypatch, tmp_path, trouble):
    if trouble == "no locks":
        monkeypatch.setattr(fcntl, "lockf", failing(errno.ENOLCK))
    elif trouble == "full":
        monkeypatch.setattr(os, "pwrite", failing(errno.ENOSPC))
    else:
        monkeypatch.delattr(os, "memfd_create", raising=False)
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    wrapper, expected = to_torch(batches()), batches()
    assert [plain(wrapper), plain(wrapper)] == [plain(expected), plain(expected)]
    with pytest.raises(fl.StorageError, match="TMPDIR"):
        list(loader(wrapper, 1))


def noisy():
    return numbers(8).map(Noise())


@pytest.mark.parametrize("wrap", [lambda ds: ds, lambda ds: data.Subset(ds, range(6))])
@pytest.mark.parametrize("workers, size", [(0, None), (0, 4), (2, 4)])
def test_indexing_the_same_random_epoch_twice_draws_a_warning(wrap, workers, size):
    indexed = loader(wrap(noisy()), workers, batch_size=size, shuffle=True)
    list(indexed)
    with pytest.warns(fl.FeedlineWarning, match=r"same crops.*set_epoch.*to_torch") as caught:
        list(indexed)
    assert [w.filename for w in caught if w.category is fl.FeedlineWarning] == [__file__]


def test_spawned_workers_draw_that_warning_too():
    images = fl.from_arrays({"image": np.zeros((2, 4, 4, 3), np.uint8)})
    dataset = images.map(fl.image.Process(mirror=True))
    list(loader(dataset))
    with pytest.warns(fl.FeedlineWarning, match="same crops"):
        list(loader(dataset, 1, multiprocessing_context="spawn"))


def test_persistent_workers_draw_a_warning_in_spite_of_set_epoch():
    with pytest.warns(fl.FeedlineWarning, match="set_epoch does not reach"):
        list(loader(noisy(), 1, persistent_workers=True))


@pytest.mark.parametrize("workers", [0, 2])
def test_no_warning_for_a_look_or_with_set_epoch_or_without_random_steps(workers, recwarn):
    dataset, seen = noisy(), []
    assert dataset[0] == dataset[0]
    indexed, fixed = (loader(one, workers, batch_size=4) for one in (dataset, numbers(8).shuffle()))
    for epoch in range(2):
        dataset.set_epoch(epoch)
        next(iter(indexed))
        seen.append(flat(indexed, "noise"))
        list(fixed)
    assert seen[0] != seen[1] and fl.FeedlineWarning not in [w.category for w in recwarn]


@pytest.mark.filterwarnings("ignore:Length of IterableDataset")
@pytest.mark.parametrize("drop_last, steps", [(True, 4), (False, 6)])
def test_a_length_that_workers_make_untrue_draws_a_warning(drop_last, steps):
    stacking = loader(to_torch(numbers(40)), 2, batch_size=8, drop_last=drop_last)
    with pytest.warns(fl.FeedlineWarning, match=rf"5 and gives {steps} steps.*dataset.batch\(8"):
        assert len(stacking) == 5
    assert len(list(stacking)) == steps
    assert len(list(loader(to_torch(numbers(32)), 2, batch_size=8, drop_last=drop_last))) == 4


def test_a_worker_warns_of_dropped_batches_if_nobody_asks_for_the_length():
    with pytest.raises(fl.FeedlineWarning, match="gives 4 steps"):  # Warnings are errors here.
        next(iter(loader(to_torch(numbers(40)), 2, batch_size=8, drop_last=True)))


def test_a_distributed_sampler_never_divides_a_share_again(monkeypatch):
    early = numbers(8).shard()
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(early) == 4
    assert [int(early[i]["x"]) for i in data.DistributedSampler(early, 2, 1, False)] == [1, 3, 5, 7]
    assert (len(early), len(to_torch(early)), column(to_torch(early))) == (8, 4, [1, 3, 5, 7])
    with pytest.raises(ValueError, match=r"DistributedSampler.*Leave out shard"):
        data.DistributedSampler(numbers(8).shard(), 2, 1)


def test_a_sampler_may_divide_a_machines_share_among_its_ranks(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    share = numbers(8).shard(1, 2)
    assert [int(share[i]["x"]) for i in data.DistributedSampler(share, 2, 1, False)] == [3, 7]


def test_a_split_from_before_the_ranks_keeps_its_examples(monkeypatch):
    early = numbers(16).shard()
    part, _ = data.random_split(early, [12, 4])
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(early) == 16 and column(early) == list(range(1, 16, 2))
    assert flat(loader(part, batch_size=3), "x") == part.indices


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_with_no_distributed_sampler_indexes_the_share(monkeypatch, workers):
    indexed = loader(numbers(8).shard(), workers, batch_size=2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert flat(indexed, "x") == [1, 3, 5, 7]
