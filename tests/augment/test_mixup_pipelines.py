"""Mixup in pipelines: its draws, checkpoints, padding, and whose arrays it may change."""

import numpy as np
import pytest

import feedline as fl
from feedline.augment import Mixup
from feedline.dataset._budget import OverBudget
from feedline.image import Decode, Process
from support.small_datasets import encoded
from support.warned import warnings_of

IMAGES = np.random.default_rng(0).random((22, 3, 40, 48), np.float32)
MIXUP = Mixup(22, mixup=0.8, cutmix=1.0, smoothing=0.1)


def data():
    return fl.from_arrays({"image": IMAGES.copy(), "label": np.arange(22)})


class Copy(fl.Transform):
    """Stands for a transform of the library's that makes new images, and notes where they lie."""

    __module__ = "feedline.copy"
    inputs = outputs = _feedline_new_outputs = ("image",)

    def __init__(self):
        self.made = []

    def apply(self, columns, context):
        self.made.append(columns["image"].copy())
        return {"image": self.made[-1]}


def test_draws_follow_the_seed_and_the_epoch_but_not_the_threads():
    def shares(mixup=MIXUP, epoch=0, threads=1):
        mixed = data().batch(4).map(mixup).prefetch(threads=threads)
        mixed.set_epoch(epoch)
        return [float(batch["label"][0].max()) for batch in mixed]

    assert len(set(shares())) == 6
    assert shares() == shares(threads=3) != shares(epoch=1)
    assert shares() != shares(Mixup(22, mixup=0.8, cutmix=1.0, smoothing=0.1, seed=1))


@pytest.mark.parametrize("stream", [False, True])
def test_it_resumes_from_every_step(stream):
    def build():
        shuffled = data().shuffle().map(Copy())
        return (shuffled.filter(bool) if stream else shuffled).batch(4).map(MIXUP)

    expected, states = [], []
    for batch in (iterator := iter(build())):
        expected.append(batch)
        states.append(iterator.state_dict())
    for done, state in enumerate(states[:-1], 1):
        resumed = iter(build())
        resumed.load_state_dict(state)
        np.testing.assert_equal(list(resumed), expected[done:])


def test_the_padding_of_a_shard_is_left_out_even_if_a_later_step_drops_its_mark():
    class Subclass(Mixup):
        pass

    padded = data().shard(3, 4, even="pad").batch(6)
    for mixup in (Mixup(22, mixup=5.0), Subclass(22, mixup=5.0)):
        for batches in (padded, padded.map(dict)):
            (batch,) = batches.map(mixup).select("label")
            assert np.flatnonzero(batch["label"][0]).tolist() == [3, 19]
            assert not batch["label"][5].any()
    (warning,) = warnings_of(lambda: list(padded.select("image", "label").map(MIXUP)))
    assert "cannot tell padding rows" in warning


def test_new_images_are_mixed_in_place_with_the_same_result():
    copy = Copy()
    mixed = list(data().map(copy).with_index().batch(4).map(MIXUP).select("image", "label"))
    np.testing.assert_equal(mixed, list(data().batch(4).map(MIXUP)))
    for batch in mixed:
        assert any(np.shares_memory(batch["image"], made) for made in copy.made)


@pytest.mark.parametrize("first", [Decode(crop=(40, 48)), Process()])
def test_work_that_is_stopped_and_done_again_is_mixed_once(first):
    class StopsOnce(fl.Transform):
        inputs, outputs, scope = ("image",), ("image",), "batch"
        stopped = False

        def apply(self, columns, context):
            if not self.stopped:
                self.stopped = True
                raise OverBudget
            return columns

    pixels = (IMAGES * 255).astype(np.uint8).transpose(0, 2, 3, 1)
    images = list(map(encoded, pixels)) if isinstance(first, Decode) else pixels
    stored = fl.from_arrays({first.inputs[0]: images, "label": np.arange(22)})
    mixed, stop = stored.map(first).batch(4).map(MIXUP), StopsOnce()
    assert mixed._node._stage._in_place
    plain = fl.from_arrays({"image": pixels, "label": np.arange(22)}).batch(4).map(MIXUP)
    np.testing.assert_equal(list(mixed.map(stop)), list(plain))
    assert stop.stopped


def test_ranks_draw_shares_of_their_own():
    batches = [each for rank in (0, 1) for each in data().shard(rank, 2).batch(4).map(MIXUP)]
    assert len({float(batch["label"][0].max()) for batch in batches}) == 6


def test_a_users_arrays_and_a_caches_are_never_changed():
    kept = IMAGES.copy()

    class Kept(fl.Transform):
        inputs = outputs = _feedline_new_outputs = ("image",)
        scope = "batch"

        def apply(self, columns, context):
            return {"image": kept}

    labels = {"label": np.arange(22)}
    plain = fl.from_arrays({"image": kept, **labels})
    cached = data().map(Copy()).batch(22).cache()
    copied = data().map(Copy()).batch(22)
    for batches in (
        plain.batch(22),
        cached,
        copied.map(Kept()),
        copied.map(lambda batch: batch | {"image": kept}),
        plain.map(fl.transforms.Cast("image", "float32")).batch(22),
        fl.from_generator(lambda: [{"image": image, "label": 0} for image in kept]).batch(22),
    ):
        mixed = batches.map(Mixup(22, mixup=5.0))
        for _ in range(2):
            assert (next(iter(list(mixed)))["image"] != IMAGES).any()
        np.testing.assert_array_equal(next(iter(batches))["image"], IMAGES)
    assert (MIXUP({"image": kept, **labels}, index=1)["image"] != IMAGES).any()
    np.testing.assert_array_equal(kept, IMAGES)


def test_threads_share_a_large_batch():
    images = np.random.default_rng(0).integers(0, 256, (33, 3, 256, 256), np.uint8)
    mixed = fl.from_arrays({"image": images, "label": np.arange(33)}).batch(33)
    (batch,) = mixed.map(Mixup(33, mixup=5.0)).prefetch(threads=3)
    share = batch["label"][0, 0]
    assert np.abs(batch["image"] - (images * share + images[::-1] * (1 - share))).max() < 0.501
