"""One event per line on standard error: JSON, or readable on a terminal."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import Processor


class _Lines:
    """A log on a full disk, or in a pipe that nobody reads any more, loses lines and stops nothing."""

    def _write(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")

    debug = info = warning = error = exception = _write


def configure(level: int = logging.INFO) -> None:
    # Plain tracebacks, because the richer kinds print local variables, and a password may be one.
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Lines(),
    )
