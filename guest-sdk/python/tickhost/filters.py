"""Conditions on rows, and what columns are compared with or set to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from wit_world.imports import query

from ._arguments import list_of
from .values import Codec

T_co = TypeVar("T_co", covariant=True)


class Scope(NamedTuple):
    """The table whose rows are meant, and inside `exists` the enclosing one."""

    table: str
    outer: str


@dataclass(frozen=True, eq=False)
class Filter:
    """A condition on a table's rows. Combine filters with `&`, `|` and `~`.

    As in SQL, a row whose column is null meets neither a comparison nor its opposite: see `Column.differs_from`.
    """

    _terms: Callable[[Scope], list[query.Term]]
    _always: bool = False
    """The filter can hold for every row, whatever the row holds, as `~ID.one_of([])` does."""
    _never: bool = False
    """The filter can fail for every row, whatever the row holds."""
    _uses_outer: bool = False

    def __and__(self, other: Filter) -> Filter:
        terms = self._join(checked("`&`", other), query.Term_All)
        always = self._always and other._always
        never = self._never or other._never
        return Filter(terms, always, never, self._uses_outer or other._uses_outer)

    def __or__(self, other: Filter) -> Filter:
        terms = self._join(checked("`|`", other), query.Term_Any)
        always = self._always or other._always
        never = self._never and other._never
        return Filter(terms, always, never, self._uses_outer or other._uses_outer)

    def __invert__(self) -> Filter:
        def terms(scope: Scope) -> list[query.Term]:
            return [*self._terms(scope), query.Term_Not()]

        return Filter(terms, _always=self._never, _never=self._always, _uses_outer=self._uses_outer)

    def __bool__(self) -> NoReturn:
        raise TypeError("filters combine with `&`, `|` and `~`, not with `and`, `or` and `not`")

    def _join(self, other: Filter, joint: type[query.Term_All | query.Term_Any]) -> Callable[[Scope], list[query.Term]]:
        def terms(scope: Scope) -> list[query.Term]:
            *before, last = self._terms(scope)
            # A chain such as `a & b & c` is kept flat, since the host allows only 16 levels of nesting.
            if isinstance(last, joint):
                return [*before, *other._terms(scope), joint(last.value + 1)]
            return [*before, last, *other._terms(scope), joint(2)]

        return terms


ALL_ROWS = Filter(lambda _: [query.Term_All(0)])
"""Matches every row. A write whose filter does not depend on the row is refused, unless it has this."""


NO_FILTER = Filter(ALL_ROWS._terms, _always=True)
"""Stands for a `where` that a write was not given, so that the error can say what to write."""


def checked(what: str, given: object) -> Filter:
    if isinstance(given, Filter):
        return given
    raise TypeError(f"{what} takes a filter, such as `ID.eq(7)` or `ALL_ROWS`, but was given: {type(given).__name__}")


def where_terms(table: str, where: Filter) -> list[query.Term]:
    return checked("`where`", where)._terms(Scope(table, table))


def narrowing_terms(table: str, where: Filter) -> list[query.Term]:
    """The terms of the `where` that alone decides which rows a write changes."""
    terms = where_terms(table, where)
    if where._always:
        advice = "give `where` a filter that depends on the row, or write `where=ALL_ROWS`"
        raise ValueError(f"this would change all rows of `{table}`: {advice}")
    return terms


class Expression(ABC, Generic[T_co]):
    """Something that may stand in for a value."""

    @abstractmethod
    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand: ...


class Each(Expression[T_co]):
    """One value for each key of an `update_by_key` or `delete_by_key`."""

    def __init__(self, values: Iterable[T_co]) -> None:
        self._values = list_of("`Each`", values)

    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand:
        return query.Operand_Each([codec.encode(value) for value in self._values])


def has_null(operand: object) -> bool:
    """Whether an operand is null, or is so for some key of `Each`."""
    return operand is None or (isinstance(operand, Each) and None in operand._values)


class _Now(Expression[datetime]):
    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand:
        return query.Operand_Now()


NOW: Expression[datetime] = _Now()
"""The database's time."""
