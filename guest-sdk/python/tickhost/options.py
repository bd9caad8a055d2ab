"""A trigger's settings."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Literal, TypedDict, TypeVar

from wit_world.imports import manifest

from ._units import days, duration, instant, optional, unsigned

E = TypeVar("E", bound=Enum)


class Options(TypedDict, total=False):
    """A trigger's settings, which an admin may override. `settings` in wit/manifest.wit gives meanings and defaults."""

    batch: int
    concurrency: int
    attempts: int
    backoff: timedelta
    timeout: timedelta
    rate: tuple[int, timedelta]
    on_dead: Literal["hold", "continue"]
    depth: int
    envelope: str
    zone: str
    missed: Literal["once", "all", "skip"]
    overlap: Literal["wait", "skip", "allow"]
    jitter: timedelta
    start: datetime
    end: datetime
    exclude: Sequence[date]


def choice(enum: type[E], name: str | None) -> E | None:
    return None if name is None else enum[name.upper()]


def settings(options: Options) -> manifest.Settings:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"a trigger has no option `{min(unknown)}`: it has {', '.join(Options.__annotations__)}")
    rate = options.get("rate")
    return manifest.Settings(
        batch=optional(unsigned, options.get("batch")),
        concurrency=optional(unsigned, options.get("concurrency")),
        attempts=optional(unsigned, options.get("attempts")),
        backoff=optional(duration, options.get("backoff")),
        timeout=optional(duration, options.get("timeout")),
        rate=(unsigned(rate[0]), duration(rate[1])) if rate else None,
        on_dead=choice(manifest.OnDead, options.get("on_dead")),
        depth=optional(unsigned, options.get("depth")),
        envelope=options.get("envelope"),
        zone=options.get("zone"),
        missed=choice(manifest.Missed, options.get("missed")),
        overlap=choice(manifest.Overlap, options.get("overlap")),
        jitter=optional(duration, options.get("jitter")),
        start=optional(instant, options.get("start")),
        end=optional(instant, options.get("end")),
        exclude=[days(day) for day in options.get("exclude", ())],
    )
