"""A process that runs datasets on request, so that two versions of feedline can take turns.

This file is also that process's script, so it imports nothing else from the benchmarks.
"""

import hashlib
import json
import os
import subprocess
import sys


class Worker:
    """The feedline of one Python, at one level of vector code.

    `isolated` keeps PYTHONPATH from giving it another feedline.
    """

    def __init__(self, python, level, isolated=False):
        command = [python, "-I" if isolated else "-P", __file__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = {**os.environ, "FEEDLINE_SIMD": level}
        self.process = subprocess.Popen(command, text=True, env=environment, **pipes)
        self.package = self._answer()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.communicate()

    def load(self, dataset: str, folder) -> str:
        """Make a dataset from an expression of `fl` and `folder`. Gives a digest of one pass."""
        return self._ask({"dataset": dataset, "folder": str(folder)})

    def run(self) -> None:
        """Go through the dataset once. The process is idle before and afterwards."""
        self._ask(None)

    def _ask(self, request) -> str:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> str:
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.process.args[0]} ended with status {self.process.wait()}")
        return line.strip()


def serve() -> None:
    import numpy as np

    import feedline as fl

    print(fl.__file__, flush=True)
    for line in sys.stdin:
        digest = hashlib.sha256()
        if request := json.loads(line):
            dataset = eval(request["dataset"], {"fl": fl, "folder": request["folder"]})
        for batch in dataset:
            for key in sorted(batch) if request else ():
                for value in map(np.asarray, batch[key]):
                    digest.update(f"{key} {value.dtype} {value.shape}".encode() + value.tobytes())
        print(digest.hexdigest(), flush=True)


if __name__ == "__main__":
    serve()
