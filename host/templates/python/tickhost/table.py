"""Reads and changes the application's tables. Each call takes many rows, and acts as if on one after another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from wit_world.imports import query, read, state_machine, write

from ._units import optional, unsigned
from .column import Change, Column, Columns, Descending, Output, columns
from .errors import call_host
from .filters import EVERY_ROW, Filter, Scope
from .values import Codec, encode

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
R = TypeVar("R")

NOTHING: Columns[Any] = columns()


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
        return Filter(lambda scope: [*where._terms(Scope(self.name, scope.table)), query.Term_Exists(self.name)])

    def select(
        self,
        what: Columns[T],
        *,
        where: Filter = EVERY_ROW,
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
            filter=where._on(self.name),
            order=[read.Order(column._name_in(self.name), descending) for column, descending in order],
            after=[encode(value) for value in after],
            first_per=[column._name_in(self.name) for column in first_per],
            limit=optional(unsigned, limit),
            lock=lock,
        )
        return what._rows(call_host(read.select, selection))

    def insert(
        self, into: Columns[T], rows: Iterable[T], *, ignore_conflicts: bool = False, returning: Columns[R] = NOTHING
    ) -> list[R]:
        """Adds rows. `ignore_conflicts` leaves out those that a primary key or unique index would refuse."""
        series, names = into._series(self.name, rows), returning._names(self.name)
        return returning._rows(call_host(write.insert, write.Insertion(self.name, series, ignore_conflicts, names)))

    def upsert_if_newer(self, into: Columns[T], rows: Iterable[T], *, version: Column[Any]) -> list[bool]:
        """Inserts or overwrites each row unless the stored one has a greater version. Tells which were not stale."""
        return call_host(write.upsert_if_newer, self.name, into._series(self.name, rows), version._name_in(self.name))

    def update(
        self, *changes: Change, where: Filter = EVERY_ROW, limit: int | None = None, returning: Columns[R] = NOTHING
    ) -> list[R]:
        """Changes the rows that match, and returns their new values in no set order."""
        step, assignments = self._plan(changes)
        update = write.FilteredUpdate(
            self.name, where._on(self.name), assignments, optional(unsigned, limit), returning._names(self.name)
        )
        if step:
            return returning._rows(call_host(state_machine.transition_where, step, update))
        return returning._rows(call_host(write.update_where, update))

    def update_by_key(
        self, key: Columns[T], keys: Iterable[T], *changes: Change, where: Filter = EVERY_ROW
    ) -> list[bool]:
        """Changes rows by key where they match, and tells which changed. `Each` gives every key a value of its own."""
        step, assignments = self._plan(changes)
        update = write.KeyedUpdate(self.name, key._series(self.name, keys), where._on(self.name), assignments)
        return call_host(state_machine.transition_if, step, update) if step else call_host(write.update_if, update)

    def delete(self, *, where: Filter, limit: int | None = None, returning: Columns[R] = NOTHING) -> list[R]:
        """Deletes the rows that match, and returns their values in no set order."""
        delete = write.FilteredDelete(
            self.name, where._on(self.name), optional(unsigned, limit), returning._names(self.name)
        )
        return returning._rows(call_host(write.delete_where, delete))

    def delete_by_key(self, key: Columns[T], keys: Iterable[T], *, where: Filter = EVERY_ROW) -> list[bool]:
        """Deletes rows by key where they match, and tells which it did."""
        delete = write.KeyedDelete(self.name, key._series(self.name, keys), where._on(self.name))
        return call_host(write.delete_if, delete)

    def _plan(self, changes: Iterable[Change]) -> tuple[state_machine.Step | None, list[query.Assignment]]:
        step, assignments = None, []
        for change in changes:
            name = change.column._name_in(self.name)
            if not isinstance(change.how, state_machine.Step):
                assignments.append(query.Assignment(name, change.how))
            elif step:
                raise ValueError("an update makes one transition at the most")
            else:
                step = change.how
        return step, assignments
