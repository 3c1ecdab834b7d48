"""The packed form in which a shard's index is cached."""

import numpy as np
import pytest

from feedline.formats.sharded._index import Damage, ShardIndex, unpack
from feedline.formats.tfrecord._index import FRAMING


@pytest.mark.parametrize(("size", "before", "gap"), [(5, 2, 9), (2**31 + 1, 0, 9), (5, 0, 2**63)])
def test_a_cached_index_that_no_shard_could_have(size, before, gap):
    index = ShardIndex(np.uint32([size]), (Damage(before, 0, gap, ""),), 0, size + 16 + gap)
    assert unpack(memoryview(index.pack()), FRAMING) is None


def test_a_cached_index_that_is_cut_short():
    packed = memoryview(ShardIndex(np.uint32([]), (Damage(0, 0, 9, "a cause."),), 0, 9).pack())
    assert unpack(packed, FRAMING)
    assert not any(unpack(packed[:size], FRAMING) for size in range(len(packed)))
