"""Lightning jobs that log the examples that they see. As a script, it runs them on several ranks.

The datasets are always built before `fit`, and so before the ranks exist.
"""

import functools
import json
import logging
import os
import runpy
import sys
import warnings
from pathlib import Path

import lightning
import numpy as np
import torch
import torch._dynamo  # which DDP would import in every rank
import torch.distributed as dist
from lightning.pytorch.callbacks import Callback
from torch.utils.data import DataLoader

import feedline as fl
from feedline._machine import local_ranks
from feedline.integrations.torch import to_torch

COUNT = 48


class Model(lightning.LightningModule):
    def __init__(self, log, plans_steps=False):
        super().__init__()
        self.layer, self.path, self.plans_steps = torch.nn.Linear(1, 1), log, plans_steps

    def note(self, **entry):
        with open(f"{self.path}-{self.global_rank}.log", "a") as file:
            print(json.dumps({"epoch": self.current_epoch, **entry}), file=file)

    def training_step(self, batch):
        self.note(x=batch["x"].tolist(), local_ranks=local_ranks())
        return self.layer(batch["x"][:, None].float()).mean()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.note(held_out=batch["x"].tolist())

    def configure_optimizers(self):
        if self.plans_steps:  # as a schedule for the learning rate does
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 1e-3)


class Saver(Callback):
    """Saves `PREFIX-HOOK-STEP.ckpt` at each of the hooks that `ModelCheckpoint` uses."""

    def __init__(self, prefix, steps):
        self.prefix, self.steps = prefix, steps

    def save(self, trainer, hook):
        if trainer.global_step in self.steps and not trainer.sanity_checking:
            trainer.save_checkpoint(f"{self.prefix}-{hook}-{trainer.global_step}.ckpt")

    def on_train_batch_start(self, trainer, *_):
        self.save(trainer, "interrupt")  # A batch is under way, as when an exception comes.

    def on_train_batch_end(self, trainer, *_):
        self.save(trainer, "batch")

    def on_validation_end(self, trainer, _):
        self.save(trainer, "validation")

    def on_train_epoch_end(self, trainer, _):
        self.save(trainer, "epoch")


def numbers(count=COUNT):
    return fl.from_arrays({"x": np.arange(count)})


def examples():
    return numbers().shuffle(seed=1).shard()


def held_out():
    return to_torch(numbers(8).shard().batch(2))


def fit(log, train, *, save=(), resume=None, validate=False, plans_steps=False, **options):
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    trainer = lightning.Trainer(
        accelerator="cpu",
        callbacks=[Saver(log, save)],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **{"max_epochs": 3} | options,
    )
    model = Model(str(log), plans_steps)
    trainer.fit(model, train, held_out() if validate else None, ckpt_path=resume)
    return trainer


def entries(log, key="x"):
    """Each rank's steps."""
    files = sorted(log.parent.glob(f"{log.name}-[0-9].log"))
    ranks = [map(json.loads, file.read_text().splitlines()) for file in files]
    return [[entry for entry in rank if key in entry] for rank in ranks]


def launch(folder, name, train, strategy="ddp_fork", devices=2, **options):
    os.environ["MASTER_PORT"] = str(1 + len(list(folder.glob("*-0.log"))))
    os.environ.setdefault("JOB_FOLDER", str(folder))
    fit(folder / name, train, strategy=strategy, devices=devices, validate=True, **options)


def meet_in_a_file(backend, start=dist.init_process_group, **options):
    """Lightning's own meeting place would listen on every interface."""
    place = f"file://{os.environ['JOB_FOLDER']}/meeting-{os.environ['MASTER_PORT']}"
    start(backend, place, **options)


def run_example(folder, rank):
    os.environ.update(LOCAL_RANK=str(rank), WORLD_SIZE="2", MASTER_PORT="100")
    examples = Path(__file__).parents[2] / "examples"
    sys.path.insert(0, str(examples))
    os.chdir(folder)
    runpy.run_path(str(examples / "train_lightning.py"), run_name="__main__")


def main(folder):
    def direct(size=4):
        return to_torch(examples().batch(size))

    def loader():
        options = {"multiprocessing_context": "fork", "persistent_workers": True}
        return DataLoader(direct(), batch_size=None, num_workers=2, **options)

    def stream():
        return to_torch(examples().filter(len).batch(4))

    middle = folder / "whole-batch-8.ckpt"
    if "LOCAL_RANK" not in os.environ:  # Under "ddp" the second rank runs this script too.
        launch(folder, "whole", direct(), save=[6, 8])
        launch(folder, "from_end", loader(), resume=folder / "whole-epoch-6.ckpt")
        launch(folder, "on_four", direct(), devices=4, resume=middle)
        launch(folder, "stream", stream(), save=[8])
        launch(folder, "stream_resumed", stream(), resume=folder / "stream-batch-8.ckpt")
        launch(folder, "spawned", direct(), "ddp_spawn", resume=middle)
        example = functools.partial(run_example, folder)
        torch.multiprocessing.start_processes(example, nprocs=2, start_method="fork")
        os.environ["MASTER_PORT"] = "200"
    fit(folder / "scripts", loader(), strategy="ddp", devices=2, resume=middle, validate=True)


if __name__ in ("__main__", "__mp_main__"):
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", fl.FeedlineWarning)
    dist.init_process_group = meet_in_a_file
if __name__ == "__main__":
    main(Path(sys.argv[1]))
