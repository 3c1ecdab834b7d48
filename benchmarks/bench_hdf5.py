"""Shuffled batches of small rows from HDF5, against h5py."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import feedline as fl
from benchmarks.harness import Options, race, report

ROWS, BATCH, CHUNK_ROWS = 60_000, 256, 256
WINDOW = 1280  # what feedline advises for a cache a tenth of the data's size

Batches = Callable[[], Iterable[NDArray[Any]]]


def run(options: Options) -> None:
    rng = np.random.default_rng(0)
    # Strokes on a black ground, which deflate about as well as handwritten digits.
    strokes = np.repeat(rng.random((ROWS, 196)) < 0.19, 4, axis=1)
    data = rng.integers(1, 256, (ROWS, 784), np.uint8) * strokes
    plain, deflated = options.scratch / "plain.h5", options.scratch / "deflated.h5"
    with h5py.File(plain, "w") as file:
        file["x"] = data
    with h5py.File(deflated, "w") as file:
        file.create_dataset("x", data=data, chunks=(CHUNK_ROWS, 784), compression="gzip")

    def compare(title: str, contenders: dict[str, Batches], target: float | None = None) -> None:
        for batches in contenders.values():
            np.testing.assert_array_equal(_sorted(np.concatenate([*batches()])), expected)
        drains = {name: _drain(batches) for name, batches in contenders.items()}
        report(title, race(drains, options.rounds), ROWS, target)

    def order() -> list[NDArray[Any]]:
        return np.split(rng.permutation(ROWS), range(BATCH, ROWS, BATCH))

    def by_sorted_indices(dataset: h5py.Dataset) -> Batches:
        return lambda: (dataset[np.sort(rows)] for rows in order())

    def by_row(dataset: h5py.Dataset) -> Batches:
        return lambda: (np.array([dataset[row] for row in rows.tolist()]) for rows in order())

    def first_epoch() -> Iterator[NDArray[Any]]:
        with _cached(deflated) as file:
            yield from by_row(file["x"])()

    def by_window() -> Iterator[NDArray[Any]]:
        starts = rng.permutation(np.arange(0, ROWS, CHUNK_ROWS))
        step = WINDOW // CHUNK_ROWS
        with h5py.File(deflated) as file:
            dataset = file["x"]
            for group in np.split(starts, range(step, len(starts), step)):
                rows = np.concatenate([dataset[start : start + CHUNK_ROWS] for start in group])
                yield from np.split(
                    rows[rng.permutation(len(rows))], range(BATCH, len(rows), BATCH)
                )

    expected = _sorted(data)
    with h5py.File(plain) as file:
        contenders = {
            "feedline": _ours(fl.read_hdf5(plain).shuffle()),
            "feedline, with no cache": _ours(fl.read_hdf5(plain, cache_bytes=0).shuffle()),
            "h5py, sorted indices": by_sorted_indices(file["x"]),
            "h5py, row by row": by_row(file["x"]),
            "limit: NumPy gather": lambda: (data.take(rows, axis=0) for rows in order()),
        }
        compare("Shuffled batches of 256 from 60,000 x 784 bytes, contiguous", contenders, 8)
    with _cached(deflated) as file:
        contenders = {
            "feedline": _ours(fl.read_hdf5(deflated).shuffle()),
            "h5py, row by row, 1 GB chunk cache": by_row(file["x"]),
            "h5py, sorted indices, 1 GB chunk cache": by_sorted_indices(file["x"]),
        }
        compare("The same, deflated in chunks of 256 rows, after the first epoch", contenders, 8)
    contenders = {
        "feedline": lambda: _ours(fl.read_hdf5(deflated).shuffle())(),
        "h5py, row by row, 1 GB chunk cache": first_epoch,
    }
    compare("The same, opening the file and its first epoch", contenders)
    small = fl.read_hdf5(deflated, cache_bytes=data.nbytes // 10)
    contenders = {
        "feedline": _ours(small.shuffle(window=WINDOW)),
        "h5py, whole chunks mixed in NumPy": by_window,
    }
    compare(f"The same, ten times the chunk cache, with window={WINDOW}", contenders)


def _ours(dataset: fl.Dataset) -> Batches:
    batches = dataset.batch(BATCH)
    return lambda: (batch["x"] for batch in batches)


def _cached(path: Path) -> h5py.File:
    return h5py.File(path, rdcc_nbytes=1 << 30, rdcc_nslots=100_003)


def _drain(batches: Batches) -> Callable[[], int]:
    return lambda: sum(map(len, batches()))


def _sorted(rows: NDArray[Any]) -> NDArray[Any]:
    return np.sort(np.ascontiguousarray(rows).view("S784").ravel())
