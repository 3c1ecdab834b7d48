import re

import pytest

from support.pages import ROOT
from support.peers import peer
from support.processes import run_python


@pytest.mark.parametrize("framework", ["torch", "jax", "keras"])
def test_an_example_reaches_its_stated_accuracy(framework):
    script = ROOT / "examples" / f"train_{framework}.py"
    peer("torch" if framework == "torch" else "jax")
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    printed = run_python(code, cwd=script.parent, KERAS_BACKEND="jax", OMP_NUM_THREADS="1")
    stated = re.search(r"accuracy of at least (\d+)%", script.read_text())
    reached = re.search(r"accuracy ([\d.]+)% on 500 held-out", printed)
    assert float(reached[1]) >= int(stated[1]) >= 95
