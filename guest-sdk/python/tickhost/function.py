"""Functions of the application's, on PostgreSQL."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Generic, TypeVar

from wit_world.imports import call

from ._arguments import list_of
from .errors import call_host
from .values import Codec, encode

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class Function(Generic[T]):
    """A function whose results are `T`. Declare it with `Plugin(functions=…)`. A call counts as a write."""

    def __init__(self, name: str, returns: TypeForm[T], *, time_limit: timedelta = timedelta(seconds=5)) -> None:
        self.name, self.time_limit = name, time_limit
        self._codec = Codec(name, returns)

    def __call__(self, *arguments: object) -> list[T]:
        """Returns every result: several for a set, and `Json` for a row of several columns."""
        return self.call_each([arguments])

    def call_each(self, calls: Iterable[Sequence[object]]) -> list[T]:
        """Calls it for each row of arguments, in order."""
        rows = [list_of("each call of `call_each`", arguments) for arguments in calls]
        columns = [[encode(value) for value in column] for column in zip(*rows, strict=True)]
        # Without arguments there are no rows to say how often.
        statements = range(1 if columns else len(rows))
        return [self._codec.decode(result) for _ in statements for result in call_host(call.call, self.name, columns)]
