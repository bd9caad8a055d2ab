"""Puts tables, triggers and handlers together. The host refuses whatever is not declared here."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar, Unpack

from wit_world.imports import manifest

from ._unfinished import to_completion
from ._units import duration
from .column import Column, Columns
from .function import Function
from .options import Options, settings
from .outbox import Outbox
from .query import Query
from .setting import Setting
from .table import Table
from .task import Task
from .triggers import Trigger

T = TypeVar("T")

EachHandler: TypeAlias = Callable[[Task[T]], None]
BatchHandler: TypeAlias = Callable[[list[Task[T]]], None]


@dataclass(frozen=True)
class Machine:
    """The pairs of source and target along which a column may move, and the states that a new row may have."""

    column: Column[str]
    edges: Sequence[tuple[str, str]]
    initial: Sequence[str] = ()


class Plugin:
    """A manifest and its handlers. `origins` are such as `https://api.example.com`."""

    def __init__(
        self,
        name: str,
        *,
        settings: Sequence[Setting] = (),
        origins: Sequence[str] = (),
        functions: Sequence[Function[Any]] = (),
        queries: Sequence[Query[Any]] = (),
    ) -> None:
        self._queries = [query._declaration for query in queries]
        self._handlers: dict[str, tuple[Trigger[Any], BatchHandler[Any]]] = {}
        self._manifest = manifest.Manifest(
            name=name,
            tables=[],
            functions=[manifest.Function(function.name, duration(function.time_limit)) for function in functions],
            settings=[manifest.Setting(one.name, one.description, one.default, one.secret) for one in settings],
            origins=[
                *(manifest.Origin_Fixed(origin) for origin in origins),
                *(manifest.Origin_Setting(setting.name) for setting in settings if setting.url),
            ],
            triggers=[],
        )

    def table(
        self,
        table: Table,
        *,
        key: Sequence[Column[Any]] = (),
        read: Sequence[Columns[Any]] = (),
        insert: Sequence[Columns[Any]] = (),
        update: Sequence[Columns[Any]] = (),
        machines: Sequence[Machine] = (),
        delete: bool = False,
    ) -> None:
        """Declares a table. Filtering on a column, sorting by it and returning it need `read`, which `key` implies."""
        with_machine = [machine.column for machine in machines]
        with_initial_state = [machine.column for machine in machines if machine.initial]
        grants = {
            manifest.Access.READ: [*key, *read, *with_machine],
            manifest.Access.INSERT: [*insert, *with_initial_state],
            manifest.Access.UPDATE: [*update, *with_machine],
        }
        declared: dict[str, manifest.Column] = {}
        for access, groups in grants.items():
            outputs = [output for group in groups for output in group._outputs]
            for output in outputs:
                name = output._name_in(table.name)
                column = declared.setdefault(name, manifest.Column(name, [], output._codec.kind, None))
                if access not in column.access:
                    column.access.append(access)
        for machine in machines:
            declared[machine.column.name].machine = manifest.Machine(list(machine.initial), list(machine.edges))
        names = [column.name for column in key]
        self._manifest.tables.append(manifest.Table(table.name, names, list(declared.values()), delete))

    def each(
        self, trigger: Trigger[T], *, calls_http: bool = False, **options: Unpack[Options]
    ) -> Callable[[EachHandler[T]], EachHandler[T]]:
        """Decorates a handler that takes one task."""

        def register(handler: EachHandler[T]) -> EachHandler[T]:
            def one_by_one(tasks: list[Task[T]]) -> None:
                for task in tasks:
                    to_completion(handler, task)

            _check(handler)
            self._declare(trigger.name, trigger._source, manifest.Delivery.EACH, calls_http, options)
            self._handlers[trigger.name] = trigger, one_by_one
            return handler

        return register

    def batch(
        self, trigger: Trigger[T], *, calls_http: bool = False, **options: Unpack[Options]
    ) -> Callable[[BatchHandler[T]], BatchHandler[T]]:
        """Decorates a handler that takes a list of tasks."""

        def register(handler: BatchHandler[T]) -> BatchHandler[T]:
            _check(handler)
            self._declare(trigger.name, trigger._source, manifest.Delivery.BATCH, calls_http, options)
            self._handlers[trigger.name] = trigger, partial(to_completion, handler)
            return handler

        return register

    def outbox(self, outbox: Outbox, **options: Unpack[Options]) -> None:
        self._declare(outbox.name, manifest.Source_Outbox(), manifest.Delivery.BATCH, False, options)

    def _declare(
        self, name: str, source: manifest.Source, delivery: manifest.Delivery, calls_http: bool, options: Options
    ) -> None:
        self._manifest.triggers.append(manifest.Trigger(name, source, delivery, calls_http, settings(options)))


def _check(handler: Callable[..., object]) -> None:
    # Calling an async function or a generator would run none of its body, and the task would pass for done.
    deferred = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(test(handler) for test in deferred):
        raise TypeError(f"the handler `{handler.__name__}` must not be async or a generator")
    try:
        inspect.signature(handler).bind(None)
    except TypeError:
        raise TypeError(f"the handler `{handler.__name__}` must take one argument: its task or tasks") from None
