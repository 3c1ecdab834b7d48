"""Train a small network with Lightning on two ranks, to a held-out accuracy of at least 95%.

The first `fit` stops within the third epoch. The second goes on from its checkpoint.

python examples/train_lightning.py
"""

import tempfile
from pathlib import Path

import lightning
import shapes
import torch
from torch import nn

from feedline.integrations.torch import to_torch

STEPS = 310  # five epochs


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, stride=2), nn.ReLU()),
            *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, len(shapes.CLASSES))),
        )

    def training_step(self, batch: dict) -> torch.Tensor:
        return nn.functional.cross_entropy(self.network(batch["image"]), batch["label"])

    def validation_step(self, batch: dict) -> None:
        right = self.network(batch["image"]).argmax(1) == batch["label"]
        counts = {
            "right": right[batch["valid"]].sum().float(),
            "seen": batch["valid"].sum().float(),
        }
        self.log_dict(counts, reduce_fx="sum", sync_dist=True, batch_size=1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 3e-3)


def make_trainer(steps: int) -> lightning.Trainer:
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=steps, **quiet)


def main(folder: Path) -> None:
    torch.manual_seed(0)
    train, held_out = shapes.load(folder, layout="CHW")
    # The ranks start inside `fit`, and `shard()` takes its share then.
    batches = to_torch(train.shard().batch(16, drop_remainder=True))
    validation = to_torch(held_out.shard(even="pad").batch(100))

    trainer = make_trainer(150)
    trainer.fit(Classifier(), batches)
    trainer.save_checkpoint("shapes.ckpt")

    trainer, model = make_trainer(STEPS), Classifier()
    trainer.fit(model, batches, ckpt_path="shapes.ckpt")
    (counts,) = trainer.validate(model, validation, verbose=False)
    accuracy = counts["right"] / counts["seen"]
    trainer.print(f"accuracy {accuracy:.1%} on {counts['seen']:.0f} held-out pictures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
