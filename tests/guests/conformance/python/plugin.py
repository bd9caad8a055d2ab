"""The plugin that docs/writing-an-sdk.md specifies."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from uuid import UUID

from queries import FOUND, RIPE, TOTALS, Ripe
from tables import Item, Note, Sample
from tickhost import (
    ALL_ROWS,
    ConstraintError,
    Cron,
    Dead,
    Deadline,
    Filter,
    Machine,
    Message,
    Outbox,
    Permanent,
    Plugin,
    Queue,
    Retry,
    Setting,
    Snooze,
    Task,
    Tick,
    Timers,
    columns,
    http,
    idempotency,
    state,
)


@dataclass
class Copy:
    from_: int
    to: int


@dataclass
class Sift:
    text: str
    bad: bool = False


@dataclass
class Do:
    op: str
    key: str | int | None = None
    text: str = ""
    outcome: str = ""
    id: int = 0
    n: int | None = None
    by: int = 0
    below: int = 0
    version: int = 0
    seconds: int = 0
    ids: list[int] = field(default_factory=list)


GREETING = Setting("greeting", "What `greet` notes", default="hello")
URL = Setting("url", "Where `fetch` and `post` go", url=True)
TOKEN = Setting("token", "The bearer token of `post`", secret=True)
OUT = Outbox("out")
WAKE = Timers("wake", None)
DO = Queue("do", Do, order_key="/key")

plugin = Plugin("conformance", settings=[GREETING, URL, TOKEN], queries=[TOTALS, FOUND, RIPE])
plugin.table(Sample.TABLE, key=[Sample.ID], read=[Sample.ALL], insert=[Sample.ALL])
plugin.table(
    Item.TABLE,
    key=[Item.ID],
    read=[Item.N, Item.VERSION],
    insert=[Item.ID, Item.N, Item.VERSION],
    update=[Item.N, Item.VERSION],
    machines=[Machine(Item.STATUS, [("NEW", "DONE")])],
    delete=True,
)
plugin.table(Note.TABLE, insert=[Note.WORDS])
plugin.outbox(OUT)


def note(*lines: str) -> None:
    Note.TABLE.insert(Note.WORDS, lines)


def micros(at: datetime) -> int:
    return (at - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


def ids_of(where: Filter) -> str:
    return ",".join(map(str, Item.TABLE.select(Item.ID, where=where, order_by=[Item.ID])))


@plugin.batch(Queue("copy", Copy))
def copy(tasks: list[Task[Copy]]) -> None:
    for task in tasks:
        rows = Sample.TABLE.select(Sample.ALL, where=Sample.ID.eq(task.data.from_))
        Sample.TABLE.insert(Sample.ALL, [(task.data.to, *row[1:]) for row in rows])


@plugin.batch(Queue("sift", Sift))
def sift(tasks: list[Task[Sift]]) -> None:
    note(*(task.data.text for task in tasks))
    for task in tasks:
        if task.data.bad:
            raise task.blame(Permanent("bad"))


@plugin.each(Queue("fetch", object), calls_http=True)
def fetch(_: Task[object]) -> None:
    answer = http.get(URL.require())
    note(f"{answer.status} {answer.text}")


@plugin.each(WAKE)
def wake(task: Task[None]) -> None:
    note(f"woke {task.key}")


@plugin.each(Cron("daily", "0 9 * * *"), zone="Asia/Seoul")
def daily(task: Task[Tick]) -> None:
    note(f"daily {task.data.date}")


@plugin.batch(Deadline("due", Sample.AT, Sample.ID, where=Sample.FLAG.eq(True)))
def due(tasks: list[Task[int]]) -> None:
    note(*(f"due {task.data}" for task in tasks))


@plugin.each(Deadline("ripe", RIPE.column("due_at"), RIPE.columns, base=Item.TABLE))
def ripen(task: Task[Ripe]) -> None:
    Item.TABLE.update(Item.STATUS.transition("NEW", "DONE"), where=Item.ID.eq(task.data.id))
    note(f"ripe {task.data.id} {task.data.words}")


@plugin.each(DO, attempts=3)
def do(task: Task[Do]) -> None:
    event = task.data
    match event.op:
        case "note":
            note(event.text)
        case "describe":
            note(f"{task.key} {task.attempt} {micros(task.scheduled_at)}")
        case "add":
            [added] = Item.TABLE.update_by_key(Item.ID, [event.id], Item.N.plus(event.by), where=Item.N.lt(event.below))
            note(str(added).lower())
        case "finish":
            Item.TABLE.update_by_key(Item.ID, [event.id], Item.STATUS.transition("NEW", "DONE"))
        case "upsert":
            row = event.id, event.n, event.version
            [newer] = Item.TABLE.upsert_if_newer(columns(Item.ID, Item.N, Item.VERSION), [row], version=Item.VERSION)
            note(str(newer).lower())
        case "purge":
            purged = Item.TABLE.delete(where=Item.N.lt(event.below), returning=Item.ID)
            note(str(len(purged)))
        case "pick":
            wanted = ~Item.STATUS.eq("DONE") & (Item.N.is_null() | Item.N.ge(10))
            picked = Item.TABLE.select(Item.ID, where=wanted, order_by=[Item.ID.descending()], limit=2)
            note(",".join(map(str, picked)))
        case "drain":
            while deleted := Item.TABLE.delete(where=Item.N.lt(event.below), limit=2):
                note(str(len(deleted)))
        case "tally":
            inserted = Item.TABLE.insert(Item.ID, range(event.id, event.id + 3), ignore_conflicts=True)
            updated = Item.TABLE.update(Item.N.to(1), where=Item.ID.eq(event.id))
            Item.TABLE.update_by_key(Item.ID, [event.id], Item.N.to(2))
            moved = Item.TABLE.update(Item.STATUS.transition("NEW", "DONE"), where=Item.ID.ge(event.id))
            note(f"{len(inserted)} {len(updated)} {len(moved)}")
        case "differ":
            from_column = Item.N.differs_from(Item.VERSION)
            note(" / ".join(map(ids_of, [Item.N.differs_from(event.n), from_column, ~from_column])))
        case "reset":
            changed = Item.TABLE.update(Item.N.to(0), where=ALL_ROWS)
            note(str(len(changed)))
        case "totals":
            Item.TABLE.insert(Item.ID, [event.id])
            for group in TOTALS.fetch(ids=event.ids, but=event.text):
                note(f"{group.status} {group.items} {'none' if group.total is None else group.total}")
        case "find":
            for found in FOUND.fetch(token=UUID(event.text), at=task.scheduled_at):
                note(f"{found.id} {found.token} {micros(found.at)} {str(found.flag is True).lower()}")
        case "clash":
            try:
                Item.TABLE.insert(Item.ID, [event.id])
            except ConstraintError as error:
                if error.kind == "unique":
                    raise Permanent("unique") from error
                raise
        case "once":
            if idempotency.first_time(event.text):
                note(event.text)
        case "count":
            before = state.get("n", int)
            after = (before or 0) + 1
            if not state.compare_and_swap("n", before, after):
                raise Retry("another run has counted")
            note(str(after))
        case "later":
            WAKE.set([(event.text, task.scheduled_at + timedelta(seconds=event.seconds))])
        case "forward":
            DO.enqueue([Do("note", key="forwarded", text=event.text)])
        case "post":
            bearer = "Bearer ", TOKEN
            OUT.send([Message(URL, headers={"content-type": "text/plain", "authorization": bearer}, body=event.text)])
        case "greet":
            note(GREETING.require())
        case "log":
            logging.info(event.text)
        case "fail":
            note("never")
            raise {
                "retry": Retry("told to", after=timedelta(seconds=60)),
                "snooze": Snooze("told to", after=timedelta(seconds=60)),
                "dead": Dead("told to"),
                "permanent": Permanent("told to"),
                "trap": RuntimeError("told to"),
            }[event.outcome]
        case _:
            raise Dead(f"there is no op `{event.op}`")
