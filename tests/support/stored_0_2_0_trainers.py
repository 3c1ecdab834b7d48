"""The states that `to_torch` gave trainers in version 0.2.0, and what followed each.

Only feedline's part of a trainer's checkpoint is stored, since the rest is the trainer's to change.
To resume, it is put into a checkpoint that the installed trainer makes at the same step.
"""

import itertools

import numpy as np

import feedline as fl
from feedline.integrations.torch import to_torch
from support.stored_0_1_0 import EPOCH

STEPS = 3


def wrapper(epoch=0):
    train = to_torch(fl.from_arrays({"x": np.arange(24)}).shuffle(1).shard().batch(3))
    train.set_epoch(epoch)
    return train


def listed(batches):
    return [batch["x"].tolist() for batch in batches]


def after_some_steps(loader):
    iterator = iter(loader)
    listed(itertools.islice(iterator, STEPS))
    return iterator


def stateful_loader(epoch=0):
    from torchdata.stateful_dataloader import StatefulDataLoader

    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork"}
    return StatefulDataLoader(wrapper(epoch), **options)


def of_workers(state):
    """For each worker of a `StatefulDataLoader`, the dict whose "dataset_iter_state" is ours."""
    return [each["fetcher_state"] for each in state["_snapshot"]["_worker_snapshots"].values()]


def fit(log, epoch=0, **options):
    """Run Lightning, and return each step's examples."""
    from support import lightning_job

    lightning_job.fit(log, wrapper(epoch), max_epochs=2, **options)
    return [entry["x"] for entry in lightning_job.entries(log)[0]]


def lightning_checkpoint(log):
    """What `fit` saved, and the dict in it whose "combined_loader" is ours."""
    import torch

    saved = torch.load(f"{log}-batch-{STEPS}.ckpt", weights_only=False)
    return saved, saved["loops"]["fit_loop"]["state_dict"]


def states(scratch):
    train = wrapper(EPOCH)
    iterator = after_some_steps(train)
    plain = {"state": train.state_dict(), "rest": listed(iterator) + listed(train)}

    loader = stateful_loader(EPOCH)
    iterator = after_some_steps(loader)
    ours = [each["dataset_iter_state"] for each in of_workers(loader.state_dict())]
    workers = {"state": ours, "rest": listed(iterator) + listed(loader)}

    seen = fit(scratch / "log", EPOCH, save=[STEPS])
    ours = lightning_checkpoint(scratch / "log")[1]["combined_loader"]
    return {"plain": plain, "workers": workers, "lightning": {"state": ours, "rest": seen[STEPS:]}}
