"""Conditions on rows, and what columns are compared with or set to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from wit_world.imports import query

from .values import Codec

T_co = TypeVar("T_co", covariant=True)


class Scope(NamedTuple):
    """The table whose rows are meant, and inside `exists` the enclosing one."""

    table: str
    outer: str


class Filter:
    """Combine filters with `&`, `|` and `~`. As in SQL, a comparison with null is neither true nor false."""

    def __init__(self, terms: Callable[[Scope], list[query.Term]]) -> None:
        self._terms = terms

    def __and__(self, other: Filter) -> Filter:
        return self._join(other, query.Term_All)

    def __or__(self, other: Filter) -> Filter:
        return self._join(other, query.Term_Any)

    def __invert__(self) -> Filter:
        return Filter(lambda scope: [*self._terms(scope), query.Term_Not()])

    def __bool__(self) -> NoReturn:
        raise TypeError("filters combine with `&`, `|` and `~`, not with `and`, `or` and `not`")

    def _join(self, other: Filter, joint: type[query.Term_All | query.Term_Any]) -> Filter:
        def terms(scope: Scope) -> list[query.Term]:
            *before, last = self._terms(scope)
            # A chain stays on one level, of which the host allows 16.
            if isinstance(last, joint):
                return [*before, *other._terms(scope), joint(last.value + 1)]
            return [*before, last, *other._terms(scope), joint(2)]

        return Filter(terms)

    def _on(self, table: str) -> list[query.Term]:
        return self._terms(Scope(table, table))


EVERY_ROW = Filter(lambda _: [query.Term_All(0)])


class Expression(ABC, Generic[T_co]):
    """Something that may stand in for a value."""

    @abstractmethod
    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand: ...


class Each(Expression[T_co]):
    """One value for each key of an `update_by_key` or `delete_by_key`."""

    def __init__(self, values: Iterable[T_co]) -> None:
        self._values = list(values)

    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand:
        return query.Operand_Each([codec.encode(value) for value in self._values])


class _Now(Expression[datetime]):
    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand:
        return query.Operand_Now()


NOW: Expression[datetime] = _Now()
"""The database's time."""
