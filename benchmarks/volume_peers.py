"""The loaders of patches that `bench_volumes` compares with, each at its plausible settings."""

import warnings
from functools import partial

import h5py
import numpy as np
import torch
from monai import data, transforms

from feedline._machine import usable_cores

KEYS = ("image", "label")


def monai_cases(files, size, share):
    """MONAI's dataset, with every volume and its indices in memory as plain tensors."""
    data.set_track_meta(False)
    steps = [
        transforms.LoadImaged(KEYS, dtype=None),  # Its default, float32, is twice the work.
        transforms.EnsureChannelFirstd(KEYS, channel_dim="no_channel"),
        transforms.FgBgToIndicesd("label"),
        transforms.RandCropByPosNegLabeld(
            KEYS,
            "label",
            size,
            pos=share,
            neg=1 - share,
            fg_indices_key="label_fg_indices",
            bg_indices_key="label_bg_indices",
        ),
    ]
    options = {"num_workers": usable_cores(), "progress": False, "copy_cache": False}
    return data.CacheDataset(files, transforms.Compose(steps), **options)


def monai_loaders(cases, per_volume, batch):
    patches = torch.utils.data.Subset(cases, list(range(len(cases))) * per_volume)
    options, cores = {"batch_size": batch, "shuffle": True}, usable_cores()
    with warnings.catch_warnings(action="ignore"):
        return {
            "MONAI, no workers": data.DataLoader(patches, **options),
            "MONAI, threads": data.ThreadDataLoader(
                patches, use_thread_workers=True, num_workers=cores, **options
            ),
            "MONAI, processes": data.DataLoader(
                patches, num_workers=cores, persistent_workers=True, **options
            ),
        }


class Hdf5Patches(torch.utils.data.Dataset):
    """Slices at random places, from files that stay open."""

    def __init__(self, paths, size, per_volume, cache_bytes):
        self._paths, self.size, self._per_volume = paths, size, per_volume
        self._open_file = partial(h5py.File, rdcc_nbytes=cache_bytes, rdcc_nslots=10_007)
        self._datasets = {}

    def __len__(self):
        return len(self._paths) * self._per_volume

    def __getitem__(self, index):
        shape = self.datasets(case := index // self._per_volume)["image"].shape
        corner = [int(torch.randint(n - s + 1, ())) for n, s in zip(shape, self.size, strict=True)]
        return self.patch(case, corner)

    def datasets(self, case):
        if case not in self._datasets:
            file = self._open_file(self._paths[case])
            self._datasets[case] = {key: file[key] for key in KEYS}
        return self._datasets[case]

    def patch(self, case, corner):
        box = tuple(map(slice, corner, np.add(corner, self.size)))
        return {key: dataset[box] for key, dataset in self.datasets(case).items()}


def h5py_loaders(paths, size, per_volume, batch, cache_bytes):
    """Each has `cache_bytes` in all, which HDF5 takes for each dataset in each process."""
    loaders = {}
    for workers in (0, usable_cores()):
        each = cache_bytes // (len(paths) * len(KEYS) * max(workers, 1))
        loaders[f"h5py, {workers or 'no'} workers"] = torch.utils.data.DataLoader(
            Hdf5Patches(paths, size, per_volume, each),
            batch,
            shuffle=True,
            num_workers=workers,
            persistent_workers=bool(workers),
        )
    return loaders
