"""What version 0.2.0 stored with the help of an extra. tests/stored has the rest."""

import warnings

import numpy as np
import pytest

import feedline as fl
from support import stored_0_2_0 as stored
from support.peers import peer
from support.stored_0_2_0_pipelines import NEEDS, THROUGH_THE_CACHE


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return stored.copy(tmp_path_factory.mktemp("moved") / "x")


@pytest.fixture
def trainers():
    peer("torch")
    from support import stored_0_2_0_trainers

    return stored_0_2_0_trainers


@pytest.mark.parametrize("name", NEEDS)
def test_a_pipeline_gives_what_it_gave_and_resumes(folder, name):
    peer(NEEDS[name])
    stored.check_from_the_start(name, folder)
    stored.check_resumed(name, folder)


@pytest.mark.parametrize("name", [name for name in THROUGH_THE_CACHE if name in NEEDS])
def test_a_cache_that_it_filled_does_no_harm(folder, name, tmp_path):
    peer(NEEDS[name])
    stored.check_with_the_stored_cache(name, folder, tmp_path)


@pytest.mark.parametrize("name", stored.NIFTI)
def test_nifti(folder, name):
    peer("nibabel")
    (found,), (written, dtype) = fl.read_volumes({"x": folder / "nifti" / name}), stored.NIFTI[name]
    np.testing.assert_array_equal(found["x"], written.astype(dtype), strict=True)
    assert np.array_equal(found["affine"], stored.AFFINE)


def test_the_state_of_a_torch_dataset(trainers):
    saved, train = stored.read_json("trainers.json")["plain"], trainers.wrapper()
    train.load_state_dict(saved["state"])
    assert trainers.listed(train) + trainers.listed(train) == saved["rest"]


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*(fork|set_vital)")
def test_the_states_of_a_stateful_loaders_workers(trainers):
    peer("torchdata")
    saved, loader = stored.read_json("trainers.json")["workers"], trainers.stateful_loader()
    iterator = trainers.after_some_steps(loader)
    state = loader.state_dict()
    trainers.listed(iterator)  # This ends the workers.
    for worker, ours in zip(trainers.of_workers(state), saved["state"], strict=True):
        worker["dataset_iter_state"] = ours
    loader = trainers.stateful_loader()
    loader.load_state_dict(state)
    assert trainers.listed(loader) + trainers.listed(loader) == saved["rest"]


@pytest.mark.filterwarnings("ignore")  # Lightning advises on much.
def test_the_state_in_a_checkpoint_of_lightning(trainers, tmp_path):
    peer("lightning")
    warnings.simplefilter("error", fl.FeedlineWarning)
    saved = stored.read_json("trainers.json")["lightning"]
    trainers.fit(tmp_path / "first", save=[trainers.STEPS])
    checkpoint, loop = trainers.lightning_checkpoint(tmp_path / "first")
    loop["combined_loader"] = saved["state"]
    peer("torch").save(checkpoint, tmp_path / "stored.ckpt")
    assert trainers.fit(tmp_path / "second", resume=tmp_path / "stored.ckpt") == saved["rest"]
