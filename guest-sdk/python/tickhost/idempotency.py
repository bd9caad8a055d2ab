"""Keys that let work happen once, however many tasks ask for it."""

from collections.abc import Iterable
from datetime import timedelta

from wit_world.imports import idempotency

from ._arguments import list_of
from ._units import duration, optional
from .errors import call_host
from .flags import Flags


def claim(keys: Iterable[str], *, keep_for: timedelta | None = None) -> Flags:
    """Tells which keys are new, and remembers them if the run commits: for `keep_for`, or else for ever."""
    are_new = call_host(idempotency.claim, list_of("`claim`", keys), optional(duration, keep_for))
    return Flags(are_new)


def first_time(key: str, *, keep_for: timedelta | None = None) -> bool:
    """Claims one key, and tells whether it is new."""
    return claim([key], keep_for=keep_for)[0]
