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
    return Flags(call_host(idempotency.claim, list_of("`claim`", keys), optional(duration, keep_for)))


def first_time(key: str, *, keep_for: timedelta | None = None) -> bool:
    """Claims one key."""
    return claim([key], keep_for=keep_for)[0]
