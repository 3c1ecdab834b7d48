"""A format that the package knows nothing of, built on the public `Source`.

A file is a signature and then fixed-size records: a label, 8 x 8 grey pixels and their CRC-32.
"""

import zlib
from pathlib import Path

import numpy as np

import feedline as fl
from feedline.formats._format import Format, OpenedDataset

SIGNATURE = b"TOY1"
RECORD = np.dtype([("label", "u1"), ("image", "u1", (8, 8)), ("crc", "<u4")])


def write_toy(path, examples):
    rows = [
        (each["label"], each["image"], zlib.crc32(each["image"].tobytes())) for each in examples
    ]
    size = Path(path).write_bytes(SIGNATURE + np.array(rows, RECORD).tobytes())
    return fl.WriteReport(paths=[Path(path)], records=len(rows), bytes=size)


class ToySource(fl.Source):
    keys = ("image", "label")

    def __init__(self, files):
        data = b"".join(file.read(len(SIGNATURE), file.size) for file in files)
        self.records = np.frombuffer(data, RECORD)

    def __len__(self):
        return len(self.records)

    def read(self, indices, keys, context):
        records = self.records[indices]
        for row, record in enumerate(records):
            if zlib.crc32(record["image"].tobytes()) != record["crc"]:
                context.fail(row, fl.CorruptRecordError("the pixels fail their checksum."))
        return {key: records[key] for key in keys}


class ToyFormat(Format):
    name, title, suffixes = "toy", "Toy", (".toy",)

    def matches(self, file):
        return file.peek(0, len(SIGNATURE)) == SIGNATURE

    def open(self, found, on_error):
        dataset = fl.from_source(ToySource(found.files), on_error=on_error)
        return OpenedDataset(dataset, found.python("read_toy"))

    def write(self, examples, source, options):
        return write_toy(options.target, examples)
