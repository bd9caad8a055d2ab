"""What writes return."""

from __future__ import annotations

from typing import NoReturn, TypeVar

from wit_world.imports import tickhost_job_types as types
from wit_world.imports import write

from .column import Columns
from .errors import call_host

R = TypeVar("R")

_writes = 0
"""The number of writes that `rows-changed` counts back through."""


class Changed:
    """The result of a write that has no `returning`. It is true if any row changed, and `len` tells how many did.

    Asking either keeps the host from merging the run's writes.
    """

    def __init__(self) -> None:
        self._position = _writes
        self._count: int | None = None

    def __len__(self) -> int:
        if self._count is None:
            self._count = call_host(write.rows_changed, _writes - self._position)
        return self._count

    def __iter__(self) -> NoReturn:
        raise TypeError("this write gives only a count: ask for its rows with `returning`")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("the result of a write is not a number: compare its `len`")


def written(returning: Columns[R] | None, answer: list[list[types.Value]]) -> list[R] | Changed:
    """Makes the result of an insert or a change by filter.

    Every answer to such a write must pass through here, or later counts would be those of other writes.
    """
    global _writes
    _writes += 1
    if returning is None or not returning._outputs:
        return Changed()
    return returning._rows(answer)
