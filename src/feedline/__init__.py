"""Imaging data from disk to a training loop, and back, without TensorFlow."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use, so that reading shards never pays for SciPy or h5py.
_SUBPACKAGES = ("compat", "image", "integrations", "mri", "transforms")
_HOMES = {
    "CheckpointError": "_errors",
    "CorruptRecordError": "_errors",
    "FeatureError": "_errors",
    "FeedlineError": "_errors",
    "FeedlineWarning": "_errors",
    "ImageError": "_errors",
    "StorageError": "_errors",
    "Ragged": "dataset._ragged",
    "read_imagenet": "formats.tfrecord._imagenet",
    "read_images": "formats.images._reader",
    "Fixed": "formats.tfrecord._features",
    "Raw": "formats.tfrecord._features",
    "VarLen": "formats.tfrecord._features",
    "read_records": "formats.tfrecord._reader",
    "read_tfrecord": "formats.tfrecord._reader",
    "stream_tfrecord": "formats.tfrecord._reader",
    "TFRecordWriter": "formats.tfrecord._writer",
    "write_tfrecord": "formats.tfrecord._writer",
    "Skip": "storage._report",
    "WriteReport": "storage._report",
    "Dataset": "dataset._dataset",
    "concat": "dataset._dataset",
    "merge": "dataset._dataset",
    "mix": "dataset._dataset",
    "Stream": "dataset._stream",
    "from_generator": "dataset._stream",
    "from_arrays": "dataset._arrays",
    "Context": "dataset._context",
    "Source": "dataset._source",
    "Transform": "dataset._transform",
    "from_source": "dataset._dataset",
    "from_sequence": "dataset._sequence",
    "DataIterator": "dataset._iterator",
    "read_hdf5": "formats.hdf5._table",
    "read_hdf5_group": "formats.hdf5._group",
    "write_hdf5": "formats.hdf5._writer",
    "read_kspace": "formats.kspace._reader",
    "read_coco": "formats.coco._reader",
    "preview": "tools._preview_pipeline",
    "Preview": "tools._preview_pipeline",
}
__all__ = [*_HOMES, *_SUBPACKAGES]

if _TYPE_CHECKING:
    from feedline import compat as compat
    from feedline import image as image
    from feedline import integrations as integrations
    from feedline import mri as mri
    from feedline import transforms as transforms
    from feedline._errors import CheckpointError as CheckpointError
    from feedline._errors import CorruptRecordError as CorruptRecordError
    from feedline._errors import FeatureError as FeatureError
    from feedline._errors import FeedlineError as FeedlineError
    from feedline._errors import FeedlineWarning as FeedlineWarning
    from feedline._errors import ImageError as ImageError
    from feedline._errors import StorageError as StorageError
    from feedline.dataset._arrays import from_arrays as from_arrays
    from feedline.dataset._context import Context as Context
    from feedline.dataset._dataset import Dataset as Dataset
    from feedline.dataset._dataset import concat as concat
    from feedline.dataset._dataset import from_source as from_source
    from feedline.dataset._dataset import merge as merge
    from feedline.dataset._dataset import mix as mix
    from feedline.dataset._iterator import DataIterator as DataIterator
    from feedline.dataset._ragged import Ragged as Ragged
    from feedline.dataset._sequence import from_sequence as from_sequence
    from feedline.dataset._source import Source as Source
    from feedline.dataset._stream import Stream as Stream
    from feedline.dataset._stream import from_generator as from_generator
    from feedline.dataset._transform import Transform as Transform
    from feedline.formats.coco._reader import read_coco as read_coco
    from feedline.formats.hdf5._group import read_hdf5_group as read_hdf5_group
    from feedline.formats.hdf5._table import read_hdf5 as read_hdf5
    from feedline.formats.hdf5._writer import write_hdf5 as write_hdf5
    from feedline.formats.images._reader import read_images as read_images
    from feedline.formats.kspace._reader import read_kspace as read_kspace
    from feedline.formats.tfrecord._features import Fixed as Fixed
    from feedline.formats.tfrecord._features import Raw as Raw
    from feedline.formats.tfrecord._features import VarLen as VarLen
    from feedline.formats.tfrecord._imagenet import read_imagenet as read_imagenet
    from feedline.formats.tfrecord._reader import read_records as read_records
    from feedline.formats.tfrecord._reader import read_tfrecord as read_tfrecord
    from feedline.formats.tfrecord._reader import stream_tfrecord as stream_tfrecord
    from feedline.formats.tfrecord._writer import TFRecordWriter as TFRecordWriter
    from feedline.formats.tfrecord._writer import write_tfrecord as write_tfrecord
    from feedline.storage._report import Skip as Skip
    from feedline.storage._report import WriteReport as WriteReport
    from feedline.tools._preview_pipeline import Preview as Preview
    from feedline.tools._preview_pipeline import preview as preview
else:

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return _import_module(f"feedline.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'feedline' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"feedline.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
