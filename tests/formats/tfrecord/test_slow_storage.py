import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.numbered import numbered_shards
from support.processes import run_python
from support.wire import flip

SHIM = Path(__file__).parents[3] / "benchmarks/slow_reads.c"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD")
def test_one_thread_has_many_slow_reads_in_flight_and_loses_nothing(tmp_path):
    folder, shim = tmp_path.resolve() / "shards", tmp_path / "shim.so"
    flip(numbered_shards(folder, [20] * 16, padding=6000)[0], 3000)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, SHIM, "-ldl"], check=True)
    script = """
        import ctypes, json, sys, feedline as fl
        shim = ctypes.CDLL(sys.argv[2])
        dataset = fl.read_tfrecord(sys.argv[1], on_error="skip").shuffle().batch(64)
        for delay in (0, 20_000, 0):
            ctypes.c_int.in_dll(shim, "delay_microseconds").value = delay
            dataset.set_epoch(0)
            batches = [(b["n"], b["padding"]) for b in dataset.prefetch(threads=1)]
            print(json.dumps([[n.tolist(), list(map(hash, data))] for n, data in batches]))
        print(ctypes.c_int.in_dll(shim, "most_in_flight").value)
    """
    output = run_python(script, folder, shim, LD_PRELOAD=str(shim), SLOW_FOLDER=str(folder))
    quick, slow, quick_again, in_flight = map(json.loads, output.splitlines())
    assert quick == slow == quick_again and in_flight >= 8
    assert sorted(n for numbers, _ in slow for n in numbers) == list(range(1, 320))
