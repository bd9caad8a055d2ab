"""Tells operators what a run did. What `logging` is given goes to the run's record, and what is printed is lost."""

import logging

from wit_world.imports import report

from ._units import unsigned


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter at `/metrics` if the run commits."""
    report.count(name, unsigned(amount, 64))


class _RunLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels = report.Level.DEBUG, report.Level.INFO, report.Level.WARN, report.Level.ERROR
        level = sum(record.levelno >= least for least in (logging.INFO, logging.WARNING, logging.ERROR))
        report.log(levels[level], _printable(self.format(record)))


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
