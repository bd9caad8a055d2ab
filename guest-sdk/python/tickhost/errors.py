"""How a handler fails, and how the host refuses. Whatever a handler raises, nothing that its task did commits."""

from collections.abc import Callable
from datetime import timedelta
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import handler
from wit_world.imports import tickhost_job_types as types

from ._units import duration, optional

P = ParamSpec("P")
T = TypeVar("T")


class Failure(Exception):
    """Says what becomes of the task. Any other exception counts as a `Retry`."""

    _outcome: handler.Outcome = handler.Outcome_Retry(None)
    _task: int | None = None


class Retry(Failure):
    """Uses up an attempt. The task comes back after the delay `after`, or else after the trigger's backoff."""

    def __init__(self, message: str, *, after: timedelta | None = None) -> None:
        super().__init__(message)
        self._outcome = handler.Outcome_Retry(optional(duration, after))


class Snooze(Failure):
    """Uses up no attempt. The task comes back after the delay `after`."""

    def __init__(self, message: str, *, after: timedelta) -> None:
        super().__init__(message)
        self._outcome = handler.Outcome_Snooze(duration(after))


class Dead(Failure):
    """The task is kept until someone retries or discards it."""

    _outcome = handler.Outcome_Dead()


class Permanent(Failure):
    """The task ends as failed."""

    _outcome = handler.Outcome_Permanent()


class HostError(Exception):
    """The host refused a call or could not complete it. `kind` is `denied`, `invalid`, `database` or `http`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class ConstraintError(HostError):
    """The database refused a row, so the run must fail. `kind` is `unique`, `foreign_key`, `not_null` or `check`."""


def call_host(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls an import, and raises its error as a `HostError`."""
    try:
        return function(*args, **kwargs)
    except Err as error:
        match error.value:
            case types.Error_Constraint(violation):
                raise ConstraintError(violation.kind.name.lower(), violation.message) from None
            case other:
                kind = type(other).__name__.removeprefix("Error_").lower()
                raise HostError(kind, other.value) from None
