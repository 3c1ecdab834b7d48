"""Accelerate and Hugging Face's Trainer on two ranks, forked so that they are imported once.

Each rank writes what it saw in each case, or the refusal that it got, to `RANK.json`.
"""

import faulthandler
import itertools
import json
import os
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import torch._dynamo  # which DDP would import in every rank
import torch.distributed as dist
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import feedline as fl
from feedline.integrations.torch import to_torch

EXAMPLES = Path(__file__).parents[2] / "examples"
FORMS = ("examples", "workers", "batches", "indexed")


def examples():
    return fl.from_arrays({"x": np.arange(64)}).shuffle(seed=1)


def passes(loader, count=2):
    return [[x for batch in loader for x in batch["x"].tolist()] for _ in range(count)]


def accelerator(**options):
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))


def prepared(data, form="examples", **options):
    if form == "batches":
        loader = DataLoader(to_torch(data.batch(4)), batch_size=None)
    elif form == "indexed":
        loader = DataLoader(data, batch_size=4)
    else:
        workers = {"num_workers": 2, "multiprocessing_context": "fork"} if form == "workers" else {}
        loader = DataLoader(to_torch(data), batch_size=4, **workers)
    return accelerator(**options).prepare(loader)


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except (ValueError, fl.FeedlineWarning) as error:
        return str(error)


def every_mode():
    def run(sharded, form, dispatch, split):
        data = examples().shard() if sharded else examples()
        return passes(prepared(data, form, dispatch_batches=dispatch, split_batches=split))

    modes = itertools.product((False, True), FORMS, (False, True), (False, True))
    return [[*mode, outcome(run, *mode)] for mode in modes]


def epoch_cases(dispatch):
    def wrapped(data):
        wrapper = to_torch(data)
        return wrapper, accelerator(dispatch_batches=dispatch).prepare(DataLoader(wrapper, 4))

    seen = {}
    wrapper, loader = wrapped(examples())
    wrapper.set_epoch(3)
    state = wrapper.checkpoint(24)
    next(iter(loader))
    seen["set"] = passes(loader)
    wrapper, loader = wrapped(examples())
    wrapper.resume(state)
    next(iter(loader))
    seen["resumed"] = passes(loader)
    wrapper.resume(state)
    seen["cancelled"] = outcome(loader.set_epoch, 0)
    _, loader = wrapped(examples())
    seen["left early"] = [*passes(itertools.islice(loader, 3), 1), *passes(loader, 1)]
    seen["repeated"] = passes(wrapped(examples().repeat(2))[1])
    _, loader = wrapped(examples())
    loader.set_epoch(3)
    seen["skipped"] = [*passes(accelerator().skip_first_batches(loader, 3), 1), *passes(loader, 1)]
    return seen


def unprepared():
    """The advised way: `shard()`, and a wrapper that Accelerate saves with the model."""
    seen = []
    for stop in (3, None):
        batches, own = to_torch(examples().shard().batch(4)), accelerator()
        own.register_for_checkpointing(batches)
        if stop is None:
            own.load_state("state")
        for step, batch in enumerate(batches, 1):
            seen += batch["x"].tolist()
            if step == stop:
                own.save_state("state")
                own.wait_for_everyone()
                break
    return [seen, *passes(batches, 1)]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def forward(self, x):
        self.seen.append(x.tolist())
        return {"loss": self.layer(x[:, None].float()).mean()}


def trained(data, name, resume=None, dispatch=None, **options):
    arguments = TrainingArguments(
        name,
        per_device_train_batch_size=4,
        save_steps=4,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
        accelerator_config={"dispatch_batches": dispatch},
        **{"num_train_epochs": 3} | options,
    )
    model = Model()
    Trainer(model, arguments, train_dataset=to_torch(data)).train(resume)
    return model.seen


def trainer_cases():
    seen = {"sharded": outcome(trained, examples().shard(), "sharded")}
    for name, make, options in [
        ("dispatched", examples, {}),
        ("divided", examples, {"dispatch": False}),
        ("workers", examples, {"dataloader_num_workers": 1}),
        ("endless", lambda: examples().filter(len).repeat(), {"max_steps": 24}),
    ]:
        starts = None, f"{name}/checkpoint-8", f"{name}/checkpoint-12"
        seen[name] = [trained(make(), name, start, **options) for start in starts]
    return seen


def rank_main(rank):
    faulthandler.dump_traceback_later(400, exit=True)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="1")  # which they only look at
    dist.init_process_group("gloo", f"file://{Path.cwd()}/meeting", rank=rank, world_size=2)
    seen = {
        "modes": every_mode(),
        "epochs": [epoch_cases(dispatch) for dispatch in (False, True)],
        "unprepared": unprepared(),
        "trainer": trainer_cases(),
    }
    Path(f"{rank}.json").write_text(json.dumps(seen))
    sys.path.insert(0, str(EXAMPLES))
    for name in ("transformers", "accelerate"):
        runpy.run_path(str(EXAMPLES / f"train_{name}.py"), run_name="__main__")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", fl.FeedlineWarning)
    torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method="fork")
