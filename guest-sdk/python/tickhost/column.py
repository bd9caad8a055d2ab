"""Columns, and the rows that several of them make."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeAlias, TypeVar, overload

from wit_world.imports import query, read, state_machine
from wit_world.imports import tickhost_job_types as types

from ._arguments import list_of
from .filters import Expression, Filter, Scope, has_null
from .values import Codec

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")

Operand: TypeAlias = T | Expression[T | None]
"""A value, another column, a column's `outer()`, `NOW` or `Each`."""


class Columns(Generic[T]):
    """Columns whose rows are `T`: one column, or several put together by `columns` or `record`."""

    def __init__(self, outputs: Sequence[Output[Any]], build: Callable[..., T], split: Callable[[T], Any]) -> None:
        self._outputs = outputs
        self._build = build
        self._split = split

    def _names(self, table: str) -> list[str]:
        return [output._name_in(table) for output in self._outputs]

    def _row(self, values: Iterable[types.Value]) -> T:
        decoded = [output._codec.decode(value) for output, value in zip(self._outputs, values, strict=True)]
        return self._build(*decoded)

    def _rows(self, answer: list[list[types.Value]]) -> list[T]:
        decoded = (map(output._codec.decode, values) for output, values in zip(self._outputs, answer, strict=True))
        return [self._build(*values) for values in zip(*decoded, strict=True)]

    def _series(self, table: str, rows: Iterable[T]) -> list[types.Series]:
        series = [types.Series(name, []) for name in self._names(table)]
        for row in list_of("a call on many rows or keys", rows):
            for output, one, value in zip(self._outputs, series, self._split(row), strict=True):
                one.values.append(output._codec.encode(value))
        return series


class Output(Columns[T]):
    """What can be selected: a column or an aggregate."""

    def __init__(self, table: str, selected: read.Output, codec: Codec[T]) -> None:
        super().__init__([self], lambda value: value, lambda value: (value,))
        self._table = table
        self._selected = selected
        self._codec = codec

    def _output_in(self, table: str) -> read.Output:
        if table != self._table:
            raise ValueError(f"`{self._codec.label}` is used where a column of `{table}` is needed")
        return self._selected

    def _name_in(self, table: str) -> str:
        selected = self._output_in(table)
        if not isinstance(selected, read.Output_Column):
            raise TypeError(f"an aggregate of `{self._codec.label}` can only be selected")
        return selected.value


@dataclass(frozen=True)
class Change:
    """Something for `Table.update` to do to a column."""

    column: Column[Any]
    how: query.Change | state_machine.Step

    def __bool__(self) -> NoReturn:
        raise TypeError("changes are separated by commas, not by `and` or `or`")


@dataclass(frozen=True)
class Descending:
    column: Column[Any]


class Column(Output[T], Expression[T]):
    """A column whose values are `T`. `Table.column` makes one."""

    def __init__(self, table: str, name: str, type: TypeForm[T]) -> None:
        super().__init__(table, read.Output_Column(name), Codec(f"{table}.{name}", type))
        self.name = name

    def eq(self, other: Operand[T]) -> Filter:
        return self._compare(query.Comparator.EQ, other)

    def ne(self, other: Operand[T]) -> Filter:
        return self._compare(query.Comparator.NE, other)

    def lt(self, other: Operand[T]) -> Filter:
        return self._compare(query.Comparator.LT, other)

    def le(self, other: Operand[T]) -> Filter:
        return self._compare(query.Comparator.LE, other)

    def gt(self, other: Operand[T]) -> Filter:
        return self._compare(query.Comparator.GT, other)

    def ge(self, other: Operand[T]) -> Filter:
        return self._compare(query.Comparator.GE, other)

    def differs_from(self, other: Operand[T]) -> Filter:
        """Like `ne`, but null differs from every value, and not from null: SQL's `is distinct from`."""
        if other is None:
            return ~self.is_null()
        # The host cannot test an `outer` column for null.
        if isinstance(other, _Outer):
            raise TypeError("`differs_from` cannot take an `outer` column: use `ne` and `is_null`")
        if isinstance(other, Column):
            null_or_unequal = self.is_null() | other.is_null() | self.ne(other)
            both_are_null = self.is_null() & other.is_null()
            return null_or_unequal & ~both_are_null
        return self.is_null() | self.ne(other)

    def one_of(self, values: Iterable[T]) -> Filter:
        given = list_of("`one_of`", values)
        if None in given:
            raise self._compared_with_null()
        encoded = [self._codec.encode(value) for value in given]

        def terms(scope: Scope) -> list[query.Term]:
            return [query.Term_OneOf(query.Membership(self._name_in(scope.table), encoded))]

        return Filter(terms, _never=not encoded)

    def is_null(self) -> Filter:
        return Filter(lambda scope: [query.Term_IsNull(self._name_in(scope.table))])

    def outer(self) -> Expression[T]:
        """Inside `Table.exists`: this column of the enclosing row."""
        return _Outer(self)

    def to(self, value: Operand[T]) -> Change:
        return Change(self, query.Change_To(self._side(value, Scope(self._table, self._table))))

    def plus(self, amount: Operand[T]) -> Change:
        """Adds to the column's own value. A negative number subtracts."""
        if has_null(amount):
            raise ValueError(f"adding null to `{self._codec.label}` would erase its value")
        return Change(self, query.Change_Add(self._side(amount, Scope(self._table, self._table))))

    def transition(self: Column[str], source: str, target: str) -> Change:
        """Moves along an edge of the column's `Machine`. The update then leaves out rows in any other state."""
        return Change(self, state_machine.Step(self.name, source, target))

    def descending(self) -> Descending:
        return Descending(self)

    def sum(self) -> Output[T | None]:
        return self._aggregate(read.Output_Sum(self.name))

    def min(self) -> Output[T | None]:
        return self._aggregate(read.Output_Min(self.name))

    def max(self) -> Output[T | None]:
        return self._aggregate(read.Output_Max(self.name))

    def __bool__(self) -> NoReturn:
        raise TypeError(f"`{self._codec.label}` is a column, not a condition: make a filter of it, such as `.eq(True)`")

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError(f"`==`, `!=` and `in` make no filter of `{self._codec.label}`: use `.eq`, `.ne` or `.one_of`")

    __hash__ = object.__hash__

    def __str__(self) -> NoReturn:
        raise TypeError(f"`{self._codec.label}` is a column, not a value: read a row's value with `select`")

    def _aggregate(self, selected: read.Output) -> Output[T | None]:
        return Output(self._table, selected, self._codec.or_none())

    def _compare(self, comparator: query.Comparator, other: Operand[T]) -> Filter:
        if has_null(other):
            raise self._compared_with_null()
        if isinstance(other, Column) and other._codec.label == self._codec.label:
            raise ValueError(f"`{self._codec.label}` is compared with itself")

        def terms(scope: Scope) -> list[query.Term]:
            name = self._name_in(scope.table)
            operand = self._side(other, scope)
            return [query.Term_Compare(query.Comparison(name, comparator, operand))]

        return Filter(terms, _uses_outer=isinstance(other, _Outer))

    def _compared_with_null(self) -> ValueError:
        advice = "for SQL's `is null`, use `is_null()`"
        return ValueError(f"`{self._codec.label}` is compared with null, which matches no row: {advice}")

    def _side(self, other: Operand[T], scope: Scope) -> query.Operand:
        if isinstance(other, Expression):
            return other._operand(scope, self._codec)
        return query.Operand_Value(self._codec.encode(other))

    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand:
        return query.Operand_Column(self._name_in(scope.table))


@dataclass(frozen=True)
class _Outer(Expression[T]):
    column: Column[T]

    def _operand(self, scope: Scope, codec: Codec[Any]) -> query.Operand:
        return query.Operand_Outer(self.column._name_in(scope.outer))


@overload
def columns(a: Output[A], b: Output[B], /) -> Columns[tuple[A, B]]: ...
@overload
def columns(a: Output[A], b: Output[B], c: Output[C], /) -> Columns[tuple[A, B, C]]: ...
@overload
def columns(a: Output[A], b: Output[B], c: Output[C], d: Output[D], /) -> Columns[tuple[A, B, C, D]]: ...
@overload
def columns(*outputs: Output[Any]) -> Columns[tuple[Any, ...]]: ...
def columns(*outputs: Output[Any]) -> Columns[Any]:
    """Columns whose rows are tuples."""
    return Columns(outputs, lambda *values: values, _in_order)


def _in_order(row: Any) -> Any:
    # A dict would give its keys for values, a set its items in any order, and a string its letters.
    if isinstance(row, dict | set | str):
        raise TypeError(f"a row of `columns` is a tuple, not a {type(row).__name__}")
    return row


def record(type: type[T], *outputs: Output[Any]) -> Columns[T]:
    """Columns whose rows are instances of a dataclass, which has a field for each of them, in their order."""
    if not is_dataclass(type) or len(names := [field.name for field in fields(type)]) != len(outputs):
        raise TypeError(f"`{type.__name__}` must be a dataclass with {len(outputs)} fields")
    return Columns(outputs, type, lambda row: [getattr(row, name) for name in names])
