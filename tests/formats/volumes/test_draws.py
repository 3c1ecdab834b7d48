"""The places of random patches depend on the seed, the epoch and the example alone."""

import json
import multiprocessing
import pickle
import shutil

import numpy as np
import pytest

import feedline as fl
from support.volume_files import places, save_cases, save_npy

SHAPES = [(30, 20, 25), (22, 31, 3), (26, 24, 28)]
PINNED_CORNERS = [
    [13, 22, 7],
    [24, 5, 6],
    [28, 23, 11],
    [21, 19, 0],
    [26, 2, 6],
    [28, 7, 4],
    [13, 21, 16],
    [14, 7, 5],
]
PINNED_STATE = {
    "version": 2,
    "epoch": 0,
    "next_epoch": 1,
    "progress": [0, 3],
    "pipeline": ["data(4 examples, fingerprint 8a6f7cfe46aee751)", "random map(seed=7)", "repeat"],
    "layout": [],
    "ranks": [],
    "notes": {},
}


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    return save_cases(tmp_path_factory.mktemp("cases"), SHAPES)[0]


def patches(columns, size=5, **options):
    return fl.read_patches(columns, size, **{"per_volume": 4, "foreground": "label", **options})


def test_each_epoch_and_seed_draws_anew(columns):
    dataset = patches(columns)
    epochs = [places(dataset), places(dataset), places(patches(columns, seed=1))]
    assert len({place for epoch in epochs for place in epoch}) >= 34
    assert places(patches(columns).repeat(2)) == epochs[0] + epochs[1]
    dataset.set_epoch(1)
    assert places(dataset) == epochs[1]


def test_later_releases_keep_the_draws_and_the_checkpoints(tmp_path):
    """If this fails, mend the code: users' checkpoints stand for these patches."""
    x, y, z = np.indices((40, 30, 20))
    path = save_npy(tmp_path / "a.npy", ((x > 5) * (1 + (x * y * z % 97 == 1))).astype("u1"))
    dataset = fl.read_patches({"x": path}, 4, per_volume=4, foreground="x", share=0.5, seed=7)
    corners = [list(place[1:]) for place in places(dataset.repeat(2))]
    assert corners == PINNED_CORNERS
    (resumed := iter(dataset.repeat(2))).load_state_dict(PINNED_STATE)
    assert [patch["corner"].tolist() for patch in resumed] == corners[3:]


def test_every_corner_is_drawn(tmp_path):
    columns, _ = save_cases(tmp_path, [(4, 3, 2)])
    found = set(places(fl.read_patches(columns, 2, per_volume=60)))
    assert found == {("case_0", x, y, 0) for x in range(3) for y in range(2)}


@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds.prefetch(0),
        lambda ds: ds.prefetch(threads=5),
        lambda ds: ds.batch(5).unbatch(),
        lambda ds: ds.select("corner", "name"),
        lambda ds: ds.select("image", "corner", "name"),
        lambda ds: ds.shuffle(3),
        lambda ds: ds.shuffle(3, window=4),
        lambda ds: pickle.loads(pickle.dumps(ds)),
    ],
)
def test_the_pipeline_does_not_change_the_patches(columns, change):
    assert sorted(places(change(patches(columns)))) == sorted(places(patches(columns)))


def test_ranks_share_the_patches_of_one_process(columns):
    shares = [places(patches(columns).shuffle().shard(rank, 3)) for rank in range(3)]
    assert sorted(place for share in shares for place in share) == sorted(places(patches(columns)))


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_another_process_draws_the_same(columns, method):
    dataset, context = patches(columns), multiprocessing.get_context(method)
    places(dataset)  # It is sent with its caches filled.
    queue = context.SimpleQueue()
    (child := context.Process(target=send_places, args=(dataset, queue))).start()
    child.join()
    assert child.exitcode == 0 and queue.get() == places(dataset)


def send_places(dataset, queue):
    queue.put(places(dataset))


@pytest.mark.parametrize("grid", [False, True])
def test_a_checkpoint_resumes_at_every_step(columns, grid):
    def steps():
        dataset = fl.read_patches(columns, 22, stride=22) if grid else patches(columns)
        return iter(dataset.shuffle().repeat(2).batch(3))

    iterator, states, corners = steps(), [], []
    for batch in iterator:
        corners.append(batch["corner"].tolist())
        states.append(json.dumps(iterator.state_dict()))
    for done, state in enumerate(states[:-1], 1):
        (resumed := steps()).load_state_dict(json.loads(state))
        assert [batch["corner"].tolist() for batch in resumed] == corners[done:]


@pytest.mark.parametrize(
    "options", [{"size": 6}, {"seed": 1}, {"share": 0.5}, {"foreground": None}, {"per_volume": 5}]
)
def test_a_checkpoint_of_other_patches_is_refused(columns, options):
    with pytest.raises(fl.CheckpointError):
        iter(patches(columns, **options)).load_state_dict(iter(patches(columns)).state_dict())


def test_a_checkpoint_outlasts_a_move_of_the_files(columns, tmp_path):
    next(iterator := iter(patches(columns)))
    moved = {key: shutil.copytree(path.parent, tmp_path / key) for key, path in columns.items()}
    (resumed := iter(patches(moved))).load_state_dict(iterator.state_dict())
    assert places(resumed) == places(iterator)
