import pytest

from support.pages import pages, run_page


@pytest.mark.parametrize("page", pages(needing_extras=True))
def test_the_code_of_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)
