"""Makes the slip that an event names. The scenarios say how each must fail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

import tickhost
from tickhost import (
    Dead,
    Each,
    Filter,
    Machine,
    Message,
    Plugin,
    Queue,
    Table,
    Task,
    columns,
    http,
    idempotency,
    json,
    state,
)

ITEM = Table("item")
ID = ITEM.column("id", int)
N = ITEM.column("n", int | None)
OTHER = ITEM.column("other", int | None)
LABEL = ITEM.column("label", str)
STATUS = ITEM.column("status", str)

TAG = Table("tag")
ITEM_ID = TAG.column("item_id", int)

plugin = Plugin("slips")
plugin.table(
    ITEM,
    key=[ID],
    read=[N, OTHER, LABEL],
    insert=[ID, LABEL],
    update=[N, LABEL],
    machines=[Machine(STATUS, [("NEW", "DONE")])],
    delete=True,
)
plugin.table(TAG, read=[ITEM_ID])


@dataclass
class Event:
    slip: str


class Level(Enum):
    LOW = 1


def untyped(value: object) -> Any:
    """Gets a slip past mypy, which a build does not run."""
    return value


def delete(where: Filter) -> object:
    return ITEM.delete(where=where)


async def delete_later() -> None:
    delete(ID.eq(2))


def drop_coroutine() -> None:
    delete(ID.eq(1))
    untyped(delete_later)()


def delete_lazily() -> Iterator[object]:
    yield delete(ID.eq(1))


def return_failure() -> Dead:
    delete(ID.eq(1))
    return Dead("told to")


def swap(stored: object, expected: object) -> None:
    """Fails in either case, so that nothing commits, with an error that tells whether the swap was made."""
    state.compare_and_swap("k", None, stored)
    swapped = state.compare_and_swap("k", expected, "new")
    raise Dead("the swap was made" if swapped else "the swap was not made")


SLIPS: dict[str, Callable[[], object]] = {
    # Every SDK is tested for these.
    "delete-unfiltered": lambda: untyped(ITEM).delete(),
    "update-unfiltered": lambda: untyped(ITEM).update(N.to(0)),
    "transition-unfiltered": lambda: untyped(ITEM).update(STATUS.transition("NEW", "DONE")),
    "limit-unfiltered": lambda: untyped(ITEM).update(N.to(0), limit=1),
    "no-conditions": lambda: delete(untyped(all([]))),
    "not-in-nothing": lambda: delete(~ID.one_of([])),
    "or-not-in-nothing": lambda: delete(ID.eq(1) | ~ID.one_of([])),
    "exists-without-outer": lambda: delete(TAG.exists(ITEM_ID.eq(1))),
    "compared-with-itself": lambda: delete(ID.eq(ID)),
    "eq-null": lambda: delete(N.eq(None)),
    "ne-null": lambda: ITEM.select(ID, where=N.ne(None)),
    "one-of-null": lambda: delete(N.one_of([1, None])),
    "each-null": lambda: ITEM.delete_by_key(ID, [3], where=N.eq(Each([None]))),
    "add-null": lambda: ITEM.update(N.plus(None), where=ID.eq(1)),
    "add-each-null": lambda: ITEM.update_by_key(ID, [1], N.plus(Each([None]))),
    # These are no slips, but look like some.
    "two-filters": lambda: delete(ID.ge(2) & ID.le(2)),
    "in-nothing": lambda: delete(ID.one_of([])),
    "narrowed-not-in-nothing": lambda: delete(ID.eq(4) & ~ID.one_of([])),
    "exists-with-outer": lambda: delete(TAG.exists(ITEM_ID.eq(ID.outer()))),
    "columns-differ": lambda: delete(N.differs_from(OTHER)),
    "all-rows": lambda: delete(tickhost.ALL_ROWS & ~ID.one_of([])),
    # These are Python's own.
    "where-none": lambda: delete(untyped(None)),
    "filter-for-change": lambda: ITEM.update_by_key(ID, [1], N.to(0), untyped(ID.eq(2))),
    "filter-and-filter": lambda: delete(ID.eq(1) and ID.gt(0)),
    "filter-or-filter": lambda: delete(ID.eq(1) or ID.eq(2)),
    "not-filter": lambda: delete(untyped(not ID.eq(1))),
    "column-and-filter": lambda: delete(N and ID.gt(0)),
    "equals": lambda: delete(untyped(ID == 1)),
    "unequal-and-filter": lambda: delete(untyped(ID != 1) and ID.gt(0)),
    "not-in-and-filter": lambda: delete(untyped(untyped(ID) not in [1, 2]) and ID.gt(0)),
    "chained": lambda: delete(1 < untyped(ID) < 3),
    "change-and-change": lambda: ITEM.update(N.to(0) and LABEL.to("z"), where=ID.eq(1)),
    "column-in-text": lambda: ITEM.update(LABEL.to(f"{LABEL}!"), where=ID.eq(1)),
    "one-of-text": lambda: delete(LABEL.one_of("ab")),
    "each-text": lambda: ITEM.update_by_key(ID, [1, 2], LABEL.to(Each("yz"))),
    "claim-text": lambda: idempotency.claim("ab"),
    "rows-text": lambda: ITEM.insert(LABEL, "ab"),
    "row-dict": lambda: ITEM.insert(columns(ID, LABEL), untyped([{8: "id", "h": "label"}])),
    "flags-as-condition": lambda: ITEM.delete_by_key(ID, [8]) and delete(ID.eq(1)),
    "claim-as-condition": lambda: idempotency.claim(["k"]) and delete(ID.eq(1)),
    "rows-without-returning": lambda: list(untyped(delete(ID.eq(1)))),
    "result-as-number": lambda: delete(ID.eq(1)) == 0,
    "message-json-and-body": lambda: Message("https://peer.example", json=1, body="a"),
    "request-json-and-body": lambda: http.post("no-url", json=1, body=b"a"),
    "list-column": lambda: ITEM.column("n", list[int]),
    "true-for-enum": lambda: json.loads("true", Level),
    "swap-one-for-true": lambda: swap(stored=True, expected=1),
    "swap-nested-false": lambda: swap(stored={"a": [0]}, expected={"a": [False]}),
    "swap-respelled": lambda: swap(stored={"a": [1], "b": True}, expected={"b": True, "a": [1.0]}),
    "returned-coroutine": delete_later,
    "dropped-coroutine": drop_coroutine,
    "generator": delete_lazily,
    "returned-failure": return_failure,
}


@plugin.each(Queue("slip", Event, order_key="/slip"), attempts=1)
def slip(task: Task[Event]) -> Any:
    return SLIPS[task.data.slip]()
