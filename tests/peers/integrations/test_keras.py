from importlib.util import find_spec

import pytest

from support.pages import ROOT
from support.peers import missing
from support.processes import run_python


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_fit_evaluate_and_predict(backend, tmp_path):
    if not (find_spec("keras") and find_spec(backend)):
        missing(f"Keras with {backend} is not installed")
    code = "from support import keras_checks; keras_checks.main()"
    printed = run_python(code, tmp_path, cwd=ROOT / "tests", KERAS_BACKEND=backend)
    assert printed.split()[-1] == backend
