"""What a handler is given."""

import datetime
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from wit_world.imports import idempotency, tasks

from .errors import Failure, call_host
from .zone import Zone

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Tick:
    """A schedule's occurrence. Its local date is fixed before the first attempt."""

    date: datetime.date
    zone: Zone


@dataclass(frozen=True)
class Task(Generic[T_co]):
    """One unit of due work."""

    data: T_co
    """The event, the timer's payload, the deadline's columns, or a schedule's `Tick`."""
    key: str | None
    """A timer's key, an event's order key, or a deadline row's key."""
    scheduled_at: datetime.datetime
    """When the task was due. Retries and jitter do not change this."""
    attempt: int
    """The number of this attempt, counted from 1."""
    _index: int = field(repr=False)

    def trigger(self) -> str:
        """The name of the trigger that is running: the handler's, unless an admin added it."""
        return call_host(tasks.trigger)

    def idempotency_key(self) -> str:
        """A key for an HTTP request, which is the same in every attempt and is no other task's."""
        return call_host(idempotency.task_key, self._index)

    def blame(self, failure: Failure) -> Failure:
        """Names this task as the one at fault, which spares the host from splitting the batch to find it."""
        failure._task = self._index
        return failure
