"""Train a small network with Hugging Face's Trainer, to a held-out accuracy of at least 95%.

The first run saves a checkpoint within the third epoch, and a second run goes on from there.

python examples/train_transformers.py
torchrun --nproc-per-node 2 examples/train_transformers.py
"""

import os
import tempfile
from pathlib import Path

import shapes
import torch
from torch import nn
from transformers import Trainer, TrainingArguments

from feedline.integrations.torch import to_torch

EPOCHS = 5


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, stride=2), nn.ReLU()),
            *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, len(shapes.CLASSES))),
        )

    def forward(self, image: torch.Tensor, labels: torch.Tensor) -> dict:
        logits = self.network(image)
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def main(folder: Path) -> None:
    torch.manual_seed(0)
    train, held_out = shapes.load(folder, layout="CHW")
    arguments = TrainingArguments(
        "shapes-checkpoints",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=40 // int(os.environ.get("WORLD_SIZE", 1)),
        per_device_eval_batch_size=50,
        learning_rate=5e-3,
        save_steps=120,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    for checkpoint in (None, "shapes-checkpoints/checkpoint-120"):
        # The Trainer makes the batches and deals them out, so there is no `shard` and no `batch`.
        trainer = Trainer(Classifier(), arguments, train_dataset=to_torch(train))
        trainer.train(resume_from_checkpoint=checkpoint)

    logits, labels, _ = trainer.predict(to_torch(held_out))
    if trainer.is_world_process_zero():
        accuracy = (logits.argmax(1) == labels).mean()
        print(f"accuracy {accuracy:.1%} on {len(labels)} held-out pictures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
