"""Local times, by the host's zone rules. `zoneinfo` has no files to read in a plugin."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo

from wit_world.imports import time

from ._units import from_instant, instant
from .errors import call_host


@dataclass(frozen=True)
class Zone(tzinfo):
    """An IANA zone, such as `Europe/Paris`. As with `ZoneInfo`, `fold` chooses where the clocks repeat or jump."""

    name: str

    def start_of(self, day: date) -> datetime:
        """The first instant of a local date, in UTC."""
        found = self._resolve(datetime(day.year, day.month, day.day))
        return from_instant(found.value[0] if isinstance(found, time.Resolved_Twice) else found.value)

    def utcoffset(self, local: datetime | None, /) -> timedelta | None:
        if local is None:
            return None
        match self._resolve(local):
            case time.Resolved_Once(at):
                return self._offset(at)
            case time.Resolved_Twice(both):
                return self._offset(both[local.fold])
            case time.Resolved_Skipped(jump):
                return self._offset(jump if local.fold else jump - 1)

    def fromutc(self, utc: datetime, /) -> datetime:
        at = instant(utc.replace(tzinfo=UTC))
        local = utc + self._offset(at)
        found = self._resolve(local)
        is_second_time = isinstance(found, time.Resolved_Twice) and found.value[1] == at
        return local.replace(fold=int(is_second_time))

    def dst(self, local: datetime | None, /) -> None:
        """Always `None`: the host does not tell how much of an offset is daylight saving time."""

    def tzname(self, local: datetime | None, /) -> str:
        return self.name

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Zone, (self.name,)

    def _resolve(self, local: datetime) -> time.Resolved:
        return call_host(time.resolve, self.name, instant(local.replace(tzinfo=UTC)))

    def _offset(self, at: int) -> timedelta:
        return timedelta(seconds=call_host(time.offset, self.name, at))
