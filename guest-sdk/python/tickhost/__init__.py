"""Write Tickhost plugins in Python. `plugin.py` makes a `Plugin` named `plugin`, and gives it tables and handlers."""

from . import http, idempotency, json, report, state
from .column import Column, Columns, columns, record
from .errors import ConstraintError, Dead, Failure, HostError, Permanent, Retry, Snooze
from .filters import ALL_ROWS, NOW, Each, Filter
from .flags import Flags
from .function import Function
from .outbox import Message, Outbox
from .plugin import Machine, Plugin
from .query import Query
from .results import Changed
from .setting import Setting
from .table import Table
from .task import Task, Tick
from .triggers import Cron, Deadline, FixedDelay, FixedRate, Open, Queue, Timers
from .values import Json
from .zone import Zone

__all__ = [
    "ALL_ROWS",
    "NOW",
    "Changed",
    "Column",
    "Columns",
    "ConstraintError",
    "Cron",
    "Dead",
    "Deadline",
    "Each",
    "Failure",
    "Filter",
    "FixedDelay",
    "FixedRate",
    "Flags",
    "Function",
    "HostError",
    "Json",
    "Machine",
    "Message",
    "Open",
    "Outbox",
    "Permanent",
    "Plugin",
    "Query",
    "Queue",
    "Retry",
    "Setting",
    "Snooze",
    "Table",
    "Task",
    "Tick",
    "Timers",
    "Zone",
    "columns",
    "http",
    "idempotency",
    "json",
    "record",
    "report",
    "state",
]
