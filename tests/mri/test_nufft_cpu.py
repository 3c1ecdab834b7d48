from support.nufft_suite import NufftSuite


class TestCpu(NufftSuite):
    device = "cpu"
