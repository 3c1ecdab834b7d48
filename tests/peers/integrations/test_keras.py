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


def test_keras_imported_first_and_then_given_another_back_end():
    if not all(map(find_spec, ["keras", "jax", "torch"])):
        missing("Keras with JAX and PyTorch is not installed")
    code = """
        import warnings
        import keras
        from support.keras_checks import *

        data = to_keras(shuffled(), x="x", y="y")
        check_is_an_adapter(data)
        with warnings.catch_warnings(action="ignore"):
            keras.config.set_backend("torch")
        import keras

        assert trained_on(keras, identity(keras), data) == means(0)
        print(keras.backend.backend())
    """
    assert run_python(code, cwd=ROOT / "tests", KERAS_BACKEND="jax").split()[-1] == "torch"
