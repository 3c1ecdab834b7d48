"""PyTorch: datasets of tensors, and differentiable MRI operators."""

from feedline._extras import require

require("torch", "torch", "feedline.integrations.torch")

from feedline.integrations._torch_dataset import TorchDataset, to_torch  # noqa: E402
from feedline.integrations._torch_iterators import TorchIterator  # noqa: E402
from feedline.integrations._torch_mri import Toeplitz, TorchNUFFT, TorchSense  # noqa: E402

__all__ = ["Toeplitz", "TorchDataset", "TorchIterator", "TorchNUFFT", "TorchSense", "to_torch"]
