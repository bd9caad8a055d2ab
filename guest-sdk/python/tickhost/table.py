"""Reads and changes the application's tables. Each call takes many rows, and acts as if on one after another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, overload

from wit_world.imports import query, read, state_machine, write

from ._arguments import list_of
from ._units import optional, unsigned
from .column import Change, Column, Columns, Descending, Output
from .errors import call_host
from .filters import ALL_ROWS, NO_FILTER, Filter, Scope, checked, narrowing_terms, where_terms
from .flags import Flags
from .results import Changed, written
from .values import Codec, encode

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Table:
    """A table or view, as the database spells it. `Plugin.table` declares what may be done to it."""

    name: str

    def column(self, name: str, type: TypeForm[T]) -> Column[T]:
        """Names a column. Its type is such as `int`, or `int | None` if it may be null."""
        return Column(self.name, name, type)

    def count(self) -> Output[int]:
        return Output(self.name, read.Output_Count(), Codec(self.name, int))

    def exists(self, where: Filter) -> Filter:
        """Holds if this table has a row that matches. `Column.outer` refers to the enclosing row."""
        ignores_row = not checked("`exists`", where)._uses_outer

        def terms(scope: Scope) -> list[query.Term]:
            return [*where._terms(Scope(self.name, scope.table)), query.Term_Exists(self.name)]

        return Filter(terms, _always=ignores_row, _never=ignores_row or where._never)

    def select(
        self,
        what: Columns[T],
        *,
        where: Filter = ALL_ROWS,
        order_by: Sequence[Column[Any] | Descending] = (),
        after: Sequence[object] = (),
        first_per: Sequence[Column[Any]] = (),
        limit: int | None = None,
        lock: bool = False,
    ) -> list[T]:
        """Reads rows, or with aggregates one row for each group that agrees in the plain columns.

        `after` pages: it has the last row's value for each of `order_by`. `first_per` keeps the first row of each
        group. `lock` holds the rows until the run ends.
        """
        order = [(by.column, True) if isinstance(by, Descending) else (by, False) for by in order_by]
        selection = read.Selection(
            table=self.name,
            outputs=[output._output_in(self.name) for output in what._outputs],
            filter=where_terms(self.name, where),
            order=[read.Order(column._name_in(self.name), descending) for column, descending in order],
            after=[encode(value) for value in list_of("`after`", after)],
            first_per=[column._name_in(self.name) for column in first_per],
            limit=optional(unsigned, limit),
            lock=lock,
        )
        return what._rows(call_host(read.select, selection))

    @overload
    def insert(self, into: Columns[T], rows: Iterable[T], *, ignore_conflicts: bool = False) -> Changed: ...
    @overload
    def insert(
        self, into: Columns[T], rows: Iterable[T], *, ignore_conflicts: bool = False, returning: Columns[R]
    ) -> list[R]: ...
    def insert(
        self,
        into: Columns[T],
        rows: Iterable[T],
        *,
        ignore_conflicts: bool = False,
        returning: Columns[R] | None = None,
    ) -> list[R] | Changed:
        """Adds rows. `ignore_conflicts` leaves out those that a primary key or unique index would refuse."""
        insertion = write.Insertion(self.name, into._series(self.name, rows), ignore_conflicts, self._names(returning))
        return written(returning, call_host(write.insert, insertion))

    def upsert_if_newer(self, into: Columns[T], rows: Iterable[T], *, version: Column[Any]) -> Flags:
        """Inserts or overwrites each row unless the stored one has a greater version. Tells which were not stale."""
        series = into._series(self.name, rows)
        return Flags(call_host(write.upsert_if_newer, self.name, series, version._name_in(self.name)))

    @overload
    def update(self, *changes: Change, where: Filter, limit: int | None = None) -> Changed: ...
    @overload
    def update(self, *changes: Change, where: Filter, limit: int | None = None, returning: Columns[R]) -> list[R]: ...
    def update(
        self, *changes: Change, where: Filter = NO_FILTER, limit: int | None = None, returning: Columns[R] | None = None
    ) -> list[R] | Changed:
        """Changes the rows that match, which may be `ALL_ROWS`. `returning` gives new values, in no set order."""
        step, assignments = self._plan(changes)
        terms = narrowing_terms(self.name, where)
        update = write.FilteredUpdate(self.name, terms, assignments, optional(unsigned, limit), self._names(returning))
        if step:
            return written(returning, call_host(state_machine.transition_where, step, update))
        return written(returning, call_host(write.update_where, update))

    def update_by_key(self, key: Columns[T], keys: Iterable[T], *changes: Change, where: Filter = ALL_ROWS) -> Flags:
        """Changes rows by key where they match, and tells which changed. `Each` gives every key a value of its own."""
        step, assignments = self._plan(changes)
        update = write.KeyedUpdate(self.name, key._series(self.name, keys), where_terms(self.name, where), assignments)
        if step:
            return Flags(call_host(state_machine.transition_if, step, update))
        return Flags(call_host(write.update_if, update))

    @overload
    def delete(self, *, where: Filter, limit: int | None = None) -> Changed: ...
    @overload
    def delete(self, *, where: Filter, limit: int | None = None, returning: Columns[R]) -> list[R]: ...
    def delete(
        self, *, where: Filter = NO_FILTER, limit: int | None = None, returning: Columns[R] | None = None
    ) -> list[R] | Changed:
        """Deletes the rows that match, which may be `ALL_ROWS`. `returning` gives their values, in no set order."""
        terms = narrowing_terms(self.name, where)
        delete = write.FilteredDelete(self.name, terms, optional(unsigned, limit), self._names(returning))
        return written(returning, call_host(write.delete_where, delete))

    def delete_by_key(self, key: Columns[T], keys: Iterable[T], *, where: Filter = ALL_ROWS) -> Flags:
        """Deletes rows by key where they match, and tells which were deleted."""
        delete = write.KeyedDelete(self.name, key._series(self.name, keys), where_terms(self.name, where))
        return Flags(call_host(write.delete_if, delete))

    def _names(self, returning: Columns[Any] | None) -> list[str]:
        return [] if returning is None else returning._names(self.name)

    def _plan(self, changes: Iterable[Change]) -> tuple[state_machine.Step | None, list[query.Assignment]]:
        step = None
        assignments = []
        for change in changes:
            if not isinstance(change, Change):
                raise TypeError("an update takes changes, such as `PRICE.to(5)`, and its filter as `where=`")
            name = change.column._name_in(self.name)
            if not isinstance(change.how, state_machine.Step):
                assignments.append(query.Assignment(name, change.how))
            elif step:
                raise ValueError("an update makes one transition at the most")
            else:
                step = change.how
        return step, assignments
