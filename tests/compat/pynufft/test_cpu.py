from feedline.compat.pynufft import NUFFT, NUFFT_cpu
from support.pynufft_suite import PynufftSuite


class TestOnTheProcessor(PynufftSuite):
    make = NUFFT_cpu


def test_the_device_of_a_transform_on_the_processor_can_be_passed_on():
    assert NUFFT(NUFFT_cpu().device).processor == "cpu"
