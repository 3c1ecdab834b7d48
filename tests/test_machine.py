"""The cores and memory that a process may use, under made-up cgroup files."""

import os

import pytest

import feedline as fl
from feedline import _machine
from support.sources import numbers


@pytest.mark.parametrize(
    ("allowed", "ranks", "files", "expected"),
    [
        (64, None, {}, 64),
        (8, None, {}, 8),
        (64, "8", {}, 8),
        (8, "8", {}, 8),
        (64, None, {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        (64, "2", {"cpu/cpu.cfs_quota_us": "800000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (64, None, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_default_threads(allowed, ranks, files, expected, tmp_path, monkeypatch):
    for name, text in {"membership": "0::/pod/job\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(_machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks or "")
    assert iter(numbers(1)).stats()["threads"] == expected


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/slurm/job\n3:cpu:/", "memory/slurm/memory.limit_in_bytes"),
    ],
)
def test_a_limit_on_a_cgroup_above_this_process_counts(tmp_path, monkeypatch, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{1 << 29}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(_machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_machine, "_MEMBERSHIP", tmp_path / "membership")
    with pytest.raises(MemoryError, match=r"may have 0\.5 GiB"):
        fl.mri.NUFFT([[0.0, 0.0]], (8000, 8000))
