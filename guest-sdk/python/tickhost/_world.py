"""The component's exports. The build imports this module, and each run starts from a snapshot taken after that."""

import importlib
import logging
import traceback
from typing import Any

import wit_world
from componentize_py_types import Err
from wit_world.imports import handler as wit
from wit_world.imports import sql
from wit_world.imports.manifest import Manifest

from plugin import plugin

from ._unfinished import watch_coroutines
from ._units import from_instant
from .errors import Failure
from .report import _printable, _RunLog
from .task import Task

WRAPPER = __file__.removesuffix("_world.py")
PROJECT = WRAPPER.removesuffix("tickhost/")

# A run has no files to import from, and `datetime.strptime` would import this only when it is called.
importlib.import_module("_strptime")

# Logging is set up after the plugin's import, since there is no host to log to during the build.
logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_RunLog()], force=True)
watch_coroutines()


class WitWorld(wit_world.WitWorld):
    def describe(self) -> Manifest:
        for query in plugin._queries:
            sql.declare(query)
        return plugin._manifest

    def run(self, handler: str, tasks: list[wit.Task]) -> None:
        trigger, handle = plugin._handlers[handler]
        typed: list[Task[Any]] = []
        failures = []
        for index, task in enumerate(tasks):
            try:
                data = trigger._read(task)
                typed.append(Task(data, task.key, from_instant(task.scheduled_at), task.attempt, index))
            except Exception as error:
                failures.append(failure(error, index))
        if failures:
            raise Err(failures)
        try:
            handle(typed)
        except BaseException as error:
            raise Err([failure(error, None)]) from None


def failure(error: BaseException, task: int | None) -> wit.Failure:
    if isinstance(error, Failure):
        blamed = error._task if task is None else task
        return wit.Failure(blamed, error._outcome, _printable(str(error)))
    trace = "".join(traceback.format_exception(error))
    relative_trace = trace.replace(f'File "{PROJECT}', 'File "')
    logging.error(relative_trace.rstrip())
    message = f"{type(error).__name__}: {error}{place(error)}"
    return wit.Failure(task, wit.Outcome_Retry(None), _printable(message))


def place(error: BaseException) -> str:
    """The last line of the plugin's own code that the exception passed."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if file.startswith(PROJECT) and not file.startswith(WRAPPER):
            return f" (at {file.removeprefix(PROJECT)}:{line})"
    return ""
