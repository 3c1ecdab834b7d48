from support import api_files
from support.peers import peer
from support.public_api import NEEDS_TORCH


def test_the_promises_are_kept_and_the_snapshot_is_up_to_date_for_pytorch():
    peer("torch")
    api_files.check(NEEDS_TORCH)
