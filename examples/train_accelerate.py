"""Train a small network with Accelerate, to a held-out accuracy of at least 95%.

python examples/train_accelerate.py
torchrun --nproc-per-node 2 examples/train_accelerate.py
"""

import tempfile
from pathlib import Path

import shapes
import torch
from accelerate import Accelerator
from torch import nn

from feedline.integrations.torch import to_torch

EPOCHS = 5


def main(folder: Path, accelerator: Accelerator) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, stride=2), nn.ReLU()),
        *(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, len(shapes.CLASSES))),
    )
    # The data stays out of `prepare`: with `shard()`, each rank reads only its own share.
    model, optimiser = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 3e-3))

    train, held_out = shapes.load(folder, layout="CHW")
    size, device = 32 // accelerator.num_processes, accelerator.device
    batches = to_torch(train.shard().batch(size, drop_remainder=True), device=device)
    accelerator.register_for_checkpointing(batches)  # for `save_state` and `load_state`
    for _ in range(EPOCHS):
        for batch in batches:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimiser.zero_grad()
            accelerator.backward(loss)
            optimiser.step()

    counts = torch.zeros(2, device=device)
    with torch.no_grad():
        for batch in to_torch(held_out.shard(even="pad").batch(100), device=device):
            right = model(batch["image"]).argmax(1) == batch["label"]
            counts += torch.stack([right[batch["valid"]].sum(), batch["valid"].sum()])
    counts = accelerator.reduce(counts, "sum")
    accelerator.print(f"accuracy {counts[0] / counts[1]:.1%} on {counts[1]:.0f} held-out pictures")


if __name__ == "__main__":
    processes = Accelerator(cpu=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), processes)
    # Gloo can hang if its process group ends with the model, just after a collective.
    processes.end_training()
