"""Where a handler's tasks come from. Follow-up events and timers exist once the run commits."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from wit_world.imports import handler, manifest, tasks

from . import json
from ._units import MICROSECOND, duration, instant, optional
from .column import Column, Columns
from .errors import Dead, call_host
from .filters import ALL_ROWS, Filter, where_terms
from .options import choice
from .table import Table
from .task import Tick
from .zone import Zone

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class Trigger(Generic[T]):
    """A source of tasks whose data is `T`."""

    def __init__(self, name: str, source: manifest.Source, read: Callable[[handler.Task], T]) -> None:
        self.name = name
        self._source = source
        self._read = read


class Cron(Trigger[Tick]):
    """Fires at wall-clock times, in the `zone` of the handler's options."""

    def __init__(
        self,
        name: str,
        expression: str,
        *,
        dialect: Literal["unix", "spring", "quartz"] | None = None,
        on_gap: Literal["shift", "skip"] | None = None,
        on_repeat: Literal["first", "second", "both"] | None = None,
    ) -> None:
        cron = manifest.Cron(
            expression=expression,
            dialect=choice(manifest.Dialect, dialect),
            on_gap=choice(manifest.OnGap, on_gap),
            on_repeat=choice(manifest.OnRepeat, on_repeat),
        )
        super().__init__(name, manifest.Source_Cron(cron), _tick)


class FixedRate(Trigger[Tick]):
    """Fires at a fixed interval, on a grid that does not drift."""

    def __init__(self, name: str, period: timedelta) -> None:
        super().__init__(name, manifest.Source_FixedRate(duration(period)), _tick)


class FixedDelay(Trigger[Tick]):
    """Fires `delay` after the last run ended."""

    def __init__(self, name: str, delay: timedelta) -> None:
        super().__init__(name, manifest.Source_FixedDelay(duration(delay)), _tick)


class Deadline(Trigger[T]):
    """Fires when a row reaches the instant or date in its column `at`, plus `offset`. Each task carries `columns`.

    Rows that were due before `since` are never delivered. For a view or a query, `base` is the table to lock.
    """

    def __init__(
        self,
        name: str,
        at: Column[Any],
        columns: Columns[T],
        *,
        where: Filter = ALL_ROWS,
        offset: timedelta = timedelta(),
        since: datetime | None = None,
        base: Table | None = None,
    ) -> None:
        deadline = manifest.Deadline(
            table=at._table,
            base=base.name if base else None,
            column=at._name_in(at._table),
            filter=where_terms(at._table, where),
            columns=columns._names(at._table),
            offset=offset // MICROSECOND,
            since=optional(instant, since),
        )
        super().__init__(name, manifest.Source_Deadline(deadline), lambda task: columns._row(task.row))


class Queue(Trigger[T]):
    """Fires when an event arrives. `order_key` and `id` are JSON pointers to what orders and what identifies events."""

    def __init__(self, name: str, event: TypeForm[T], *, order_key: str | None = None, id: str | None = None) -> None:
        super().__init__(name, manifest.Source_Queue(manifest.Queue(order_key, id)), _payload(event))

    def enqueue(self, events: Iterable[T], *, at: datetime | None = None) -> None:
        due = optional(instant, at)
        call_host(tasks.enqueue, self.name, [tasks.Event(json.dumps(event), due) for event in events])


class Timers(Trigger[T]):
    """Fires once for each key, at a time that can be set, moved or cancelled. `payload` is `None` if there is none."""

    def __init__(self, name: str, payload: TypeForm[T]) -> None:
        super().__init__(name, manifest.Source_Timer(), _payload(payload))

    def set(self, timers: Iterable[tuple[str, datetime] | tuple[str, datetime, T]]) -> None:
        """Sets timers, or moves those whose keys exist. Each is a key, a time and perhaps a payload."""
        encoded = []
        for key, at, *rest in timers:
            due = instant(at)
            payload = json.dumps(rest[0]) if rest else None
            encoded.append(tasks.Timer(key, due, payload))
        call_host(tasks.set_timers, self.name, encoded)

    def cancel(self, *keys: str) -> None:
        call_host(tasks.cancel_timers, self.name, list(keys))


class Open(Trigger[T]):
    """A trigger that never fires by itself. An admin adds triggers of any kind for its handler."""

    def __init__(self, name: str, payload: TypeForm[T]) -> None:
        super().__init__(name, manifest.Source_Open(), _payload(payload))


def _payload(type: TypeForm[T]) -> Callable[[handler.Task], T]:
    def read(task: handler.Task) -> T:
        try:
            return json.loads(task.payload or "null", type)
        except ValueError as error:
            raise Dead(f"the payload is not valid: {error}") from None

    return read


def _tick(task: handler.Task) -> Tick:
    tick = json.parse(task.payload or "null")
    return Tick(date.fromisoformat(tick["date"]), Zone(tick["zone"]))
