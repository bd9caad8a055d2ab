"""Calls the application's database functions, on PostgreSQL."""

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
        self.name = name
        self.time_limit = time_limit
        self._codec = Codec(name, returns)

    def __call__(self, *arguments: object) -> list[T]:
        """Returns every result: several for a set, and `Json` for a row of several columns."""
        return self.call_each([arguments])

    def call_each(self, calls: Iterable[Sequence[object]]) -> list[T]:
        """Calls the function for each row of arguments, in order."""
        rows = [list_of("each call of `call_each`", arguments) for arguments in calls]
        columns = [[encode(value) for value in column] for column in zip(*rows, strict=True)]
        # The host makes one call for each row of arguments. With no arguments, each call needs its own statement.
        statements = 1 if columns else len(rows)
        results: list[T] = []
        for _ in range(statements):
            answer = call_host(call.call, self.name, columns)
            results += [self._codec.decode(result) for result in answer]
        return results
