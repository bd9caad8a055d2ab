"""Reads with SQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Generic, TypeVar, cast, get_args, get_origin, get_type_hints

from wit_world.imports import sql as wit
from wit_world.imports import tickhost_job_types as types
from wit_world.imports.manifest import Kind

from ._arguments import list_of
from .column import Column, record
from .errors import call_host
from .values import Codec

T = TypeVar("T")


class Query(Generic[T]):
    """A query whose rows are instances of a dataclass. Each field is the column of that name.

    `sql` is the database's own, and may name only columns that the plugin declares with `read`. It has each of
    `parameters` as `:name`, and one whose type is such as `list[int]` as `IN (:name)`. Declare the query with
    `Plugin(queries=…)`.
    """

    def __init__(self, name: str, row: type[T], sql: str, *, parameters: Mapping[str, object] | None = None) -> None:
        if not is_dataclass(row):
            raise TypeError(f"the rows of query `{name}` must be a dataclass")
        hints = get_type_hints(row)
        self.name = name
        self._columns: dict[str, Column[Any]] = {
            field.name: Column(name, field.name.removesuffix("_"), hints[field.name]) for field in fields(row)
        }
        self.columns = record(row, *self._columns.values())
        """All of the query's columns, for a deadline."""
        self._parameters = {one: _Parameter(one, type) for one, type in (parameters or {}).items()}
        self._declaration = wit.Declaration(
            name=name,
            sql=sql,
            parameters=[wit.Parameter(one.name, _kind(one.codec), one.is_list) for one in self._parameters.values()],
            results=[wit.ResultColumn(column.name, _kind(column._codec)) for column in self._columns.values()],
        )

    def column(self, field: str) -> Column[Any]:
        """One of the query's columns, for a deadline."""
        return self._columns[field]

    def fetch(self, **arguments: object) -> list[T]:
        """Runs the query. It sees what this run has written."""
        if arguments.keys() != self._parameters.keys():
            raise TypeError(f"query `{self.name}` takes {list(self._parameters)}, not {list(arguments)}")
        values = [parameter.encode(arguments[name]) for name, parameter in self._parameters.items()]
        return self.columns._rows(call_host(wit.fetch, self.name, values))


class _Parameter:
    def __init__(self, name: str, type: Any) -> None:
        self.name = name
        self.is_list = get_origin(type) is list
        self.codec: Codec[Any] = Codec(f":{name}", get_args(type)[0] if self.is_list else type)

    def encode(self, argument: object) -> list[types.Value]:
        values = list_of(f"`:{self.name}`", cast("Iterable[object]", argument)) if self.is_list else [argument]
        if None in values and not self.codec.nullable:
            raise TypeError(f"`:{self.name}` is None, which matches no row: if that is meant, its type needs `| None`")
        return [self.codec.encode(value) for value in values]


def _kind(codec: Codec[Any]) -> Kind:
    if codec.kind is None:
        raise TypeError(f"`{codec.label}` needs a type other than None")
    return codec.kind
