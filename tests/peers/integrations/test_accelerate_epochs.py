"""The epochs of Accelerate's prepared loaders, in one process."""

from itertools import islice

import pytest

from support.peers import peer
from support.sources import column, flat, numbers

torch = peer("torch")
accelerate = peer("accelerate")
to_torch = peer("feedline.integrations.torch").to_torch

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|set_vital|DataLoader will create)")


def prepared(dataset, workers=0, **options):
    context = "fork" if workers else None
    loader = torch.utils.data.DataLoader(
        to_torch(dataset), 3, num_workers=workers, multiprocessing_context=context, **options
    )
    return accelerate.data_loader.prepare_data_loader(loader, num_processes=1, process_index=0)


def shuffled(epoch):
    data = numbers(12).shuffle()
    data.set_epoch(epoch)
    return column(data)


@pytest.fixture(autouse=True)
def state():
    accelerate.PartialState(cpu=True)
    yield
    accelerate.PartialState._reset_state()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("first", [0, 5])
def test_another_loader_of_the_dataset_uses_up_no_epoch(workers, first):
    data = numbers(12).shuffle()
    train, probe = prepared(data, workers), prepared(data.take(6), workers)
    if first:
        data.set_epoch(first)
    for epoch in range(first, first + 3):
        assert len(flat(probe, "x") + flat(probe, "x")) == 12
        assert flat(train, "x") == shuffled(epoch)


@pytest.mark.parametrize("workers, persistent", [(0, False), (1, False), (1, True)])
def test_a_look_uses_up_no_epoch_and_a_loop_that_ends_early_does(workers, persistent):
    train = prepared(numbers(12).shuffle(), workers, persistent_workers=persistent)
    next(iter(train))
    assert flat(islice(train, 2), "x") == shuffled(0)[:6]
    assert flat(train, "x") == shuffled(1)
