import re
import socket

import pytest

import feedline as fl
from support.pages import ROOT
from support.peers import peer
from support.processes import run_script
from support.sources import Noise, numbers

torch = peer("torch")
peer("lightning")
job = peer("support.lightning_job")
to_torch = peer("feedline.integrations.torch").to_torch

pytestmark = [
    pytest.mark.filterwarnings("ignore"),  # Lightning advises on much.
    pytest.mark.filterwarnings("error::feedline.FeedlineWarning"),
]


def steps(log):
    (only,) = job.entries(log) or [[]]
    return [entry["x"] for entry in only]


def loader(data, workers=0, size=None):
    options = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
    return torch.utils.data.DataLoader(to_torch(data), batch_size=size, **options)


def batches():
    return job.examples().batch(12)


def stream():
    return job.examples().filter(len).batch(12)


# Each has four steps in one of Lightning's epochs.
INPUTS = {
    "direct": lambda: to_torch(batches()),
    "stream": lambda: to_torch(stream()),
    "two epochs a pass": lambda: to_torch(job.examples().repeat(2).batch(24)),
    "loader": lambda: loader(batches()),
    "loader that stacks": lambda: loader(job.examples(), size=12),
    "workers": lambda: loader(batches(), 2),
    "stream in workers": lambda: loader(stream(), 2),
}


def assert_resumes(folder, make, count, **options):
    job.fit(folder / "whole", make(), save=[5, 7, 8], **options)
    whole, saved = steps(folder / "whole"), sorted(folder.glob("*.ckpt"))
    assert len(whole) == 12 and len(set(map(tuple, whole))) == 12 and len(saved) == count
    for number, path in enumerate(saved):
        job.fit(folder / f"resumed{number}", make(), resume=path, **options)
        done = int(path.stem.rpartition("-")[2])
        assert steps(folder / f"resumed{number}") == whole[done:], path.name


@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_every_checkpoint_resumes_exactly(tmp_path, make):
    assert_resumes(tmp_path, make, 8, validate=True)


@pytest.mark.parametrize("name", ["direct", "stream", "loader"])
@pytest.mark.parametrize(
    "options",
    [{"max_epochs": -1, "max_steps": 12}, {"plans_steps": True}],
    ids=["by steps", "estimated_stepping_batches"],
)
def test_other_ways_to_count(tmp_path, name, options):
    assert_resumes(tmp_path, INPUTS[name], 7, **options)


def test_validation_within_an_epoch(tmp_path):
    assert_resumes(tmp_path, INPUTS["direct"], 10, validate=True, val_check_interval=1)


def test_an_endless_dataset_cut_into_epochs(tmp_path):
    def make():
        return to_torch(job.examples().repeat().batch(20))

    assert_resumes(tmp_path, make, 7, limit_train_batches=4)


@pytest.mark.parametrize("name", ["direct", "stream", "workers"])
def test_a_job_that_stops_at_max_steps_twice_goes_on_each_time(tmp_path, name):
    make, saved = INPUTS[name], None
    job.fit(tmp_path / "whole", make())
    for stop in (6, 7, 12):
        trainer = job.fit(tmp_path / "parts", make(), resume=saved, max_epochs=-1, max_steps=stop)
        trainer.save_checkpoint(saved := tmp_path / f"{stop}.ckpt")
    assert steps(tmp_path / "parts") == steps(tmp_path / "whole")


@pytest.mark.parametrize("name", ["direct", "stream"])
@pytest.mark.parametrize("options", [{}, {"max_epochs": -1, "max_steps": 12}], ids=str)
def test_a_job_that_resumed_after_a_last_batch_resumes_again(tmp_path, name, options):
    make, last = INPUTS[name], tmp_path / "whole-batch-4.ckpt"
    job.fit(tmp_path / "whole", make(), save=[4], **options)
    job.fit(tmp_path / "second", make(), resume=last, save=[6, 8, 10], **options)
    for saved, done in ("batch", 6), ("batch", 8), ("epoch", 8), ("batch", 10):
        log, path = tmp_path / f"{saved}{done}", tmp_path / f"second-{saved}-{done}.ckpt"
        job.fit(log, make(), resume=path, **options)
        assert steps(log) == steps(tmp_path / "whole")[done:], path.name


@pytest.mark.parametrize("saved", ["batch", "epoch", "end"])
@pytest.mark.parametrize("source", [job.examples, lambda: job.examples().filter(len)])
def test_a_take_that_grew_goes_on_from_the_checkpoint(tmp_path, source, saved):
    def fit(name, count, **options):
        train = to_torch(source().repeat().batch(12).take(count))
        return job.fit(tmp_path / name, train, max_epochs=-1, max_steps=count, **options)

    fit("whole", 7)
    fit("parts", 3, save=[3]).save_checkpoint(tmp_path / "parts-end-3.ckpt")
    fit("parts", 7, resume=tmp_path / f"parts-{saved}-3.ckpt")
    assert steps(tmp_path / "parts") == steps(tmp_path / "whole")


@pytest.mark.parametrize(
    "seeds, sets, epochs",
    [([1, 2, 3], False, [0, 0, 0]), ([1, 1, 1], False, [0, 1, 2]), ([1, 1, 1], True, [0, 0, 0])],
)
def test_a_reloaded_pipeline_moves_only_if_it_would_repeat(
    tmp_path, monkeypatch, seeds, sets, epochs
):
    def make(seed, epoch):
        data = job.numbers().shuffle(seed).batch(12)
        if epoch is not None:
            data.set_epoch(epoch)
        return data

    def reload(model):
        return to_torch(make(seeds[model.current_epoch], 0 if sets else None))

    monkeypatch.setattr(job.Model, "train_dataloader", reload)
    job.fit(tmp_path / "whole", None, save=[4], reload_dataloaders_every_n_epochs=1)
    expected = [batch["x"].tolist() for data in map(make, seeds, epochs) for batch in data]
    assert steps(tmp_path / "whole") == expected
    for saved in () if sets else ("batch", "epoch"):
        path = tmp_path / f"whole-{saved}-4.ckpt"
        job.fit(tmp_path / saved, None, resume=path, reload_dataloaders_every_n_epochs=1)
        assert steps(tmp_path / saved) == expected[4:], saved


def test_a_longer_reloaded_epoch_is_whole_after_a_resume(tmp_path, monkeypatch):
    def reload(model):
        return to_torch(job.numbers(24 + 12 * model.current_epoch).shuffle().batch(12))

    monkeypatch.setattr(job.Model, "train_dataloader", reload)
    job.fit(tmp_path / "whole", None, save=[2], reload_dataloaders_every_n_epochs=1)
    path = tmp_path / "whole-batch-2.ckpt"
    job.fit(tmp_path / "resumed", None, resume=path, reload_dataloaders_every_n_epochs=1)
    assert steps(tmp_path / "resumed") == steps(tmp_path / "whole")[2:]


def test_two_loaders_of_which_the_shorter_starts_again(tmp_path, monkeypatch):
    def make():
        return {"x": to_torch(batches()), "y": loader(job.examples().take(36).batch(12))}

    def joined(model, batch):
        return step(model, {"x": torch.cat([batch["x"]["x"], batch["y"]["x"]])})

    step = job.Model.training_step
    monkeypatch.setattr(job.Model, "training_step", joined)
    assert_resumes(tmp_path, make, 7)


@pytest.mark.parametrize("saved, done", [("batch-6", 6), ("batch-8", 8), ("epoch-8", 8)])
def test_a_checkpoint_with_no_state_for_the_data_resumes_by_its_counts(tmp_path, saved, done):
    job.fit(tmp_path / "whole", to_torch(batches()), save=[done])
    checkpoint = torch.load(path := tmp_path / f"whole-{saved}.ckpt")
    del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    torch.save(checkpoint, path)
    job.fit(tmp_path / "resumed", to_torch(batches()), resume=path)
    assert steps(tmp_path / "resumed") == steps(tmp_path / "whole")[done:]


@pytest.mark.parametrize("saved, done", [("batch-6", 6), ("epoch-8", 8)])
def test_torchdatas_loader_keeps_its_own_state(tmp_path, saved, done):
    def make():
        return kind(to_torch(batches()), batch_size=None)

    kind = peer("torchdata.stateful_dataloader").StatefulDataLoader
    job.fit(tmp_path / "whole", make(), save=[done])
    job.fit(tmp_path / "resumed", make(), resume=tmp_path / f"whole-{saved}.ckpt")
    assert steps(tmp_path / "resumed") == steps(tmp_path / "whole")[done:]


def test_the_sanity_check_is_no_pass_over_an_indexed_dataset(tmp_path, monkeypatch):
    noisy = torch.utils.data.DataLoader(numbers(8).map(Noise()), batch_size=4)
    monkeypatch.setattr(job, "held_out", lambda: noisy)
    job.fit(tmp_path / "once", to_torch(batches()), validate=True, max_epochs=1)
    with pytest.warns(fl.FeedlineWarning, match=r"second pass.*set_epoch\(0\)"):
        list(noisy)


def test_skipped_examples_do_not_come_twice(tmp_path):
    def make():
        return loader(numbers(50, damaged=[3, 20], skip=True).shuffle(), size=12)

    job.fit(tmp_path / "whole", make(), save=[7])
    job.fit(tmp_path / "resumed", make(), resume=tmp_path / "whole-batch-7.ckpt")
    assert steps(tmp_path / "resumed") == steps(tmp_path / "whole")[7:]


def test_workers_that_stack_say_when_a_checkpoint_is_not_exact(tmp_path):
    def make():
        return loader(job.examples(), 2, size=12)

    job.fit(tmp_path / "whole", make(), save=[7])
    with pytest.warns(fl.FeedlineWarning, match="come again"):
        job.fit(tmp_path / "resumed", make(), resume=tmp_path / "whole-batch-7.ckpt")
    assert steps(tmp_path / "resumed") == steps(tmp_path / "whole")[6:]


def test_a_checkpoint_of_other_data_is_refused_within_an_epoch(tmp_path):
    job.fit(tmp_path / "whole", to_torch(batches()), save=[2])
    other = to_torch(job.numbers().shuffle(seed=2).batch(12))
    with pytest.raises(fl.CheckpointError, match="seed"):
        job.fit(tmp_path / "resumed", other, resume=tmp_path / "whole-batch-2.ckpt")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lightning")
    settings = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "OMP_NUM_THREADS": "1"}
    printed = run_script(ROOT / "tests/support/lightning_job.py", folder, timeout=800, **settings)
    (folder / "printed").write_text(printed)
    return folder


def order(log, epoch, key="x"):
    """The examples of all ranks, as they were dealt out."""
    shares = [
        [x for entry in rank if entry["epoch"] == epoch for x in entry[key]]
        for rank in job.entries(log, key)
    ]
    return [x for round_ in zip(*shares, strict=True) for x in round_]


def shuffled(epoch):
    data = job.numbers().shuffle(seed=1)
    data.set_epoch(epoch)
    return [int(example["x"]) for example in data]


on_ranks = pytest.mark.timeout(900)


@on_ranks
def test_each_rank_gets_its_share_of_each_epoch_and_of_the_cores(ranks):
    assert [len(rank) for rank in job.entries(ranks / "whole")] == [18, 18]
    assert [order(ranks / "whole", epoch) for epoch in range(3)] == list(map(shuffled, range(3)))
    for name in ("whole", "spawned", "scripts"):
        assert {entry["local_ranks"] for rank in job.entries(ranks / name) for entry in rank} == {2}


@on_ranks
@pytest.mark.parametrize(
    "name, world_size, done",
    [("from_end", 2, 0), ("spawned", 2, 16), ("scripts", 2, 16), ("on_four", 4, 16)],
)
def test_ranks_resume_from_the_first_ranks_checkpoint(ranks, name, world_size, done):
    assert len(job.entries(ranks / name)) == world_size
    got = [order(ranks / name, epoch) for epoch in range(3)]
    assert got == [[], shuffled(1)[done:], shuffled(2)]
    assert [order(ranks / name, epoch, "held_out") for epoch in (1, 2)] == [list(range(8))] * 2


@on_ranks
def test_a_stream_resumes_on_each_rank(ranks):
    whole, resumed = job.entries(ranks / "stream"), job.entries(ranks / "stream_resumed")
    first = [x for rank in whole for entry in rank[:6] for x in entry["x"]]
    assert sorted(first) == list(range(48)) and resumed == [rank[8:] for rank in whole]


@on_ranks
def test_the_example_reaches_its_stated_accuracy_on_two_ranks(ranks):
    reached = re.search(r"accuracy ([\d.]+)% on 500 held-out", (ranks / "printed").read_text())
    assert float(reached[1]) >= 95
