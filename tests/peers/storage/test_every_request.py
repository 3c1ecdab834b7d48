"""Whichever request of a job fails, it sees every example once or stops with the cause."""

import errno
import itertools
import math
import os
import re
import shutil
import time

import h5py
import pytest

import feedline as fl
from feedline.storage import _outage, _remote
from support.commands import command
from support.images import encode, picture
from support.limits import set_limits
from support.numbered import FEATURES, numbered_shards

COUNT = 6
CAUSES = {
    "drop": "disconnected|reset|Connection",
    "stall": "silent|Timeout",
    503: "503",
    404: "no such file|missing|no shards|holds no|matches no",
    "full": "No space",
    "full once": "No space",
}


def shards(read, pattern, indexed):
    def make(folder, url, capsys):
        numbered_shards(folder, [3, 3], "gzip", 100)
        arguments = {}
        if indexed:
            command(capsys, "index", folder, "-o", folder / "index.json")
            arguments = {"features": FEATURES, "index": f"{url}/index.json"}
        return lambda **more: read(f"{url}/{pattern}", **arguments, **more), "n"

    return make


def imagenet(folder, url, _):
    photo = encode(picture(8, 8, 0))
    examples = ({"image/encoded": photo, "image/class/label": n + 1} for n in range(COUNT))
    fl.write_tfrecord(examples, folder / "train", shards=2)
    return lambda **more: fl.read_imagenet(url, "train", **more), "label"


def hdf5(folder, url, _):
    for part in range(2):
        with h5py.File(folder / f"{part}.h5", "w") as file:
            file["text"] = ["a" * 1000] * 3
            file.create_dataset("n", data=range(3 * part, 3 * part + 3), compression="gzip")
    return lambda **more: fl.read_hdf5(f"{url}/*.h5", **more), "n"


def hdf5_group(folder, url, _):
    with h5py.File(folder / "a.h5", "w") as file:
        for n in range(COUNT):
            file[f"g/{n}"] = [n] * 500
    return lambda **more: fl.read_hdf5_group(f"{url}/a.h5", "g", **more), "image"


READERS = {
    "dataset": shards(fl.read_tfrecord, "", False),
    "indexed dataset": shards(fl.read_tfrecord, "train@2", True),
    "stream": shards(fl.stream_tfrecord, "train@2", False),
    "imagenet": imagenet,
    "hdf5": hdf5,
    "hdf5 group": hdf5_group,
}


class Fault:
    """Begins at request or write number `first`, and lasts until the job has reported it."""

    def __init__(self, kind, first):
        self.kind, self._first, self._count = kind, first, itertools.count()
        self.made, self.ended = time.monotonic(), math.inf
        self.met, self._gone = False, None

    def request(self, _, target):
        if self.kind in ("full", "full once") or not self._is_due():
            return None
        self._gone = self._gone or target
        return self.kind if self.kind != 404 or target == self._gone else None

    def write(self, *arguments, write=os.pwrite):
        if (self.kind == "full" or (self.kind == "full once" and not self.met)) and self._is_due():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(*arguments)

    def _is_due(self):
        due = next(self._count) >= self._first and self.ended == math.inf
        self.met |= due
        return due


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("kind", CAUSES)
@pytest.mark.parametrize("reader", READERS)
def test_a_fault_at_each_request(web, tmp_path, cache, monkeypatch, capsys, reader, kind, on_error):
    def values(batches):
        return (int(n) for batch in batches for n in batch[key].reshape(2, -1)[:, 0])

    def begin():
        return iter(read(on_error=on_error).shuffle(0, window=4).batch(2).prefetch(threads=2))

    def check_progress(attempt, left, silence, check=_remote._check_progress):
        """Only an injected silence is given up at once, since the machine may be busy."""
        injected = kind == "stall" and (fault.met or attempt.began < fault.made)
        check(attempt, left, 0 if injected and attempt.began < fault.ended else silence)

    set_limits(monkeypatch, retry_pauses=(), copied_block_bytes=1 << 13)
    monkeypatch.setattr("feedline.storage._attempt._POLL_SECONDS", 0.005)
    read, key = READERS[reader](tmp_path, web.url, capsys)
    expected = list(values(begin()))
    assert sorted(expected) == list(range(COUNT))
    monkeypatch.setattr(_remote, "_check_progress", check_progress)
    for first in itertools.count():
        shutil.rmtree(cache, ignore_errors=True)
        _outage._outages.clear()
        fault, seen, batches = Fault(kind, first), [], None
        web.fault = fault.request
        monkeypatch.setattr(os, "pwrite", fault.write)
        try:
            for value in values(batches := begin()):
                seen.append(value)
        except fl.StorageError as error:
            assert fault.met and re.search(CAUSES[kind], str(error)), error
            fault.ended = time.monotonic()
            if batches is not None:
                (resumed := begin()).load_state_dict(batches.state_dict())
                assert seen + list(values(resumed)) == expected
                shutil.rmtree(cache, ignore_errors=True)
            seen += values(batches := batches or begin())
        assert seen == expected and not batches.skipped
        if not fault.met:
            break
    assert first > 0
