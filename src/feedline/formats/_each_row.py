"""A loop over the rows of one call, for sources and checks that take an example at a time."""

from collections.abc import Callable

from feedline._errors import FeedlineError
from feedline.dataset._context import Context


def for_each_row(context: Context, body: Callable[[int], None], grain: int = 1) -> None:
    """Call `body` for each row, in parallel. A `FeedlineError` loses that row alone."""

    def run(start: int, stop: int) -> None:
        for row in range(start, stop):
            try:
                body(row)
            except FeedlineError as error:
                context.fail(row, error)

    context.parallel(context.rows, run, grain)
