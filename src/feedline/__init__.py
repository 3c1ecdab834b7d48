"""Imaging data from disk to a training loop, and back, without TensorFlow.

Open your data with a reader, such as `read_images`, `read_tfrecord` or `from_arrays`. Add steps
with the methods of its `Dataset`, and then loop over the result.

Example:
    >>> import feedline as fl
    >>> numbers = fl.from_arrays({"label": range(10)})
    >>> [len(batch["label"]) for batch in numbers.shuffle(seed=0).batch(4)]
    [4, 4, 2]
"""

import lazy_loader as _lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi is imported on first use, so reading shards never loads SciPy or h5py.
__getattr__, _, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
