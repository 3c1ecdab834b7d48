"""`fl.preview` of pipelines that give PyTorch's tensors."""

import numpy as np
import pytest

import feedline as fl
from support.peers import peer
from support.sheets import cells, enlarged
from support.small_datasets import noise

torch = peer("torch")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("batched", [False, True])
def test_tensors(dtype, batched):
    photos = np.stack([noise(n, (16, 16)) for n in range(3)])

    def to_tensors(element):
        image = torch.from_numpy(element["image"] / 255).movedim(-1, -3)
        return image.to(getattr(torch, dtype)).requires_grad_(), torch.tensor(element["label"])

    dataset = fl.from_arrays({"image": photos, "label": np.arange(3)})
    shown = fl.preview((dataset.batch(2) if batched else dataset).map(to_tensors))
    assert shown.captions == [f"{n}: label {n}" for n in range(3)]
    assert np.allclose(cells(shown), list(map(enlarged, photos)), atol=1)
