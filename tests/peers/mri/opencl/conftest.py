import pytest

from feedline import mri


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Many GPUs have no double precision. On those, skip the tests that ask for it."""
    try:
        return (yield)
    except ValueError as error:
        if "has no double precision" in str(error) and not mri.devices()[0].double:
            pytest.skip(str(error))
        raise
