"""Fails each system call of a small job in turn. Runs with tests/faults/failing_calls.c preloaded.

Arguments: a folder, the job, and a stride: with n, each fault is tried at every nth call.
It prints a line for each breach of the rule, and then how many faults it tried and how many raised.
"""

import ctypes
import errno
import itertools
import logging
import os
import shutil
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import feedline as fl
from support.fault_jobs import DAMAGED, JOBS, NUMBERS

OPEN, LOOK_UP, READ, WRITE = 1, 2, 4, 8


class Fault(NamedTuple):
    number: int
    kinds: int
    lasts: bool  # until the job has stopped for it, and not for one call alone
    on_opening: bool = True


FAULTS = [
    Fault(errno.EIO, OPEN | LOOK_UP | READ, lasts=False),
    Fault(errno.ESTALE, OPEN | LOOK_UP | READ, lasts=True),
    Fault(errno.EMFILE, OPEN, lasts=True),
    Fault(errno.EACCES, OPEN, lasts=False),
    Fault(errno.ENOENT, OPEN | LOOK_UP, lasts=True, on_opening=False),
    Fault(errno.ENOSPC, WRITE, lasts=True),
    Fault(errno.ENOSPC, WRITE, lasts=False),
]


def variable(name):
    return ctypes.c_int.in_dll(ctypes.CDLL(None), name)


KINDS, NUMBER, FIRST, LAST, CALLS = map(variable, ["kinds", "number", "first", "last", "calls"])


class Run:
    """One job, which meets `fault` at its nth call."""

    def __init__(self, read, folder, fault, call):
        self.read, self.folder, self.fault, self.raised = read, folder, fault, False
        shutil.rmtree(os.environ["FEEDLINE_CACHE"], ignore_errors=True)
        NUMBER.value, CALLS.value = fault.number, 0
        FIRST.value, LAST.value = call, 1 << 30 if fault.lasts else call

    def passes(self):
        """Yield the name and the numbers of each way to the end of an epoch."""
        KINDS.value = self.fault.kinds * self.fault.on_opening
        try:
            iterator = iter(dataset := self.open())
        except fl.StorageError as error:
            self.mend(error)
            yield "opened again", self.numbers(self.open())
            return
        if self.fault.number == errno.ENOENT:  # A file that goes leaves a new time on its folder.
            os.utime(self.folder)
            os.utime(self.folder.parent)
        KINDS.value, seen = self.fault.kinds, []
        try:
            for batch in iterator:
                seen += self.numbers([batch])
        except fl.StorageError as error:
            self.mend(error)
            state = iterator.state_dict()
            yield "retried", seen + self.numbers(iterator)
            (resumed := iter(self.open())).load_state_dict(state)
            yield "resumed", seen + self.numbers(resumed)
        else:
            KINDS.value = 0
            yield "unnoticed", seen
        yield "next epoch", self.numbers(dataset)

    def open(self):
        dataset = self.read()
        if not dataset._info.batched:
            mixed = (
                dataset.shuffle(window=4) if isinstance(dataset, fl.Stream) else dataset.shuffle()
            )
            dataset = mixed.batch(3)
        return dataset.prefetch(0, threads=1)

    def mend(self, error):
        KINDS.value, self.raised = 0, True
        # HDF5 keeps to itself why a source or a raw file failed.
        hidden = "HDF5 failed", "external raw data file", "sources changed or failed"
        causes = os.strerror(self.fault.number), *hidden
        assert any(cause in str(error) for cause in causes), f"the cause is missing: {error}"

    def numbers(self, batches):
        return [int(n) for batch in batches for n in batch["n"]]


def sweep(read, folder, expected, stride, offsets):
    """Yield for each fault at each call whether it raised, and print what breaks the rule."""
    for fault in FAULTS:
        for call in itertools.count(next(offsets) % stride, stride):
            run, problem = Run(read, folder, fault, call), None
            try:
                for name, numbers in run.passes():
                    if sorted(numbers) != expected:
                        problem = f"{name}: {sorted(numbers)}"
            except Exception as error:
                problem = repr(error)
            KINDS.value = 0
            if problem:
                print(errno.errorcode[fault.number], f"lasts={fault.lasts} call={call}", problem)
            if CALLS.value <= call:
                break
            yield run.raised


def main(folder, job, stride):
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", fl.FeedlineWarning)
    (folder / "tmp").mkdir()
    os.environ["FEEDLINE_CACHE"], tempfile.tempdir = str(folder / "cache"), str(folder / "tmp")
    (ctypes.c_char * 4096).in_dll(ctypes.CDLL(None), "folder").value = bytes(folder) + b"/"
    raised, offsets = [], itertools.count()
    for on_error in ("raise", "skip")[: 1 if job.startswith("compat") else 2]:
        (data := folder / on_error).mkdir()
        read = JOBS[job](data, damaged := on_error == "skip")
        expected = [n for n in NUMBERS if not (damaged and n == DAMAGED)]
        raised += sweep(partial(read, on_error), data, expected, stride, offsets)
    print(len(raised), sum(raised))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
