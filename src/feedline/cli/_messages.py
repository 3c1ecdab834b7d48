"""The library's errors and log, in the command line's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from feedline._errors import FeedlineError
from feedline._wording import for_command_line
from feedline.cli._printing import complain


class _SkipLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage().partition("\n")[0])


@contextmanager
def reading_data(*, log_skips: bool, announces: bool = False) -> Iterator[None]:
    logger, handler = logging.getLogger("feedline"), _SkipLog(logging.WARNING)
    handler.addFilter(lambda record: log_skips or (announces and hasattr(record, "announcement")))
    logger.addHandler(handler)
    try:
        yield
    except FeedlineError as error:
        error.remedy = for_command_line(error.remedy)
        raise
    finally:
        logger.removeHandler(handler)
