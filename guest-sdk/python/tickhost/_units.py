"""Times and numbers as the host counts them. The bindings trap on one that is out of range, so it is refused here."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def instant(at: datetime) -> int:
    if at.utcoffset() is None:
        raise ValueError(f"{at} has no time zone")
    return (at - EPOCH) // MICROSECOND


def from_instant(micros: int) -> datetime:
    return EPOCH + micros * MICROSECOND


def duration(span: timedelta) -> int:
    """A span in microseconds. A negative span counts as zero."""
    return min(max(span // MICROSECOND, 0), 2**64 - 1)


def days(day: date) -> int:
    return day.toordinal() - EPOCH.toordinal()


def from_days(count: int) -> date:
    return EPOCH.date() + timedelta(days=count)


def unsigned(number: int, bits: int = 32) -> int:
    if not 0 <= number < 2**bits:
        raise OverflowError(f"{number} is not between 0 and {2**bits - 1}")
    return number


def optional(convert: Callable[[T], R], value: T | None) -> R | None:
    return None if value is None else convert(value)
