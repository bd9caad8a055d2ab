"""Tells operators what a run did. What `logging` is given goes to the run's record, and what is printed is lost."""

import logging

from wit_world.imports import report

from ._units import unsigned


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter at `/metrics` if the run commits."""
    report.count(name, unsigned(amount, 64))


class _RunLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report.log(_level(record.levelno), _printable(self.format(record)))


def _level(number: int) -> report.Level:
    if number >= logging.ERROR:
        return report.Level.ERROR
    if number >= logging.WARNING:
        return report.Level.WARN
    if number >= logging.INFO:
        return report.Level.INFO
    return report.Level.DEBUG


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
