"""The names of classes, from the sources of a dataset."""

from feedline._arguments import hint
from feedline._errors import FeatureError, first_few
from feedline.dataset._source import AccessPattern
from feedline.dataset.indexed._node import Node


def class_names(node: Node, key: str | None) -> tuple[str, ...]:
    tables = [source.class_names for _, source, _ in node.sources(AccessPattern())]
    keys = list(dict.fromkeys(name for table in tables for name in table))
    if not keys:
        raise FeatureError(
            "this data does not name its classes.",
            "Names come from an image folder that has a subfolder for each class, or from the "
            "metadata of Parquet files and TensorFlow Datasets.",
        )
    if key is None and len(keys) == 1:
        key = keys[0]
    if key not in keys:
        raise ValueError(
            f"class_names needs one of the keys {first_few(keys, 20)}, not {key!r}{hint(key, keys)}"
        )
    found = {tuple(table[key]) for table in tables if key in table}
    if len(found) > 1:
        raise FeatureError(f"the joined datasets have different classes under {key!r}.")
    return found.pop()
