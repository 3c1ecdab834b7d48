"""The library's errors and log, in the command line's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from feedline._errors import FeedlineError, for_command_line
from feedline.cli._printing import complain


class LogLines(logging.Handler):
    """Prints each message once, though a command may skip the same example several times."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line not in self._told:
            self._told.add(line)
            complain(line)


@contextmanager
def reading_data(
    *, log_skips: bool, announces: bool = False, offers_skip: bool = False
) -> Iterator[None]:
    """With `offers_skip`, an error may advise --skip-damaged."""
    logger, handler = logging.getLogger("feedline"), LogLines()
    handler.addFilter(lambda record: log_skips or (announces and hasattr(record, "announcement")))
    logger.addHandler(handler)
    try:
        yield
    except FeedlineError as error:
        error.remedy = for_command_line(error.remedy, offers_skip)
        raise
    finally:
        logger.removeHandler(handler)
