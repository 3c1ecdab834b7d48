from feedline.compat.pynufft import NUFFT_cpu
from support.pynufft_suite import PynufftSuite


class TestOnTheProcessor(PynufftSuite):
    make = NUFFT_cpu
