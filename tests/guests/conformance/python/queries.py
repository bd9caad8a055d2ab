"""The suite's queries."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from tickhost import Query


@dataclass
class Total:
    status: str
    items: int
    total: int | None


@dataclass
class Found:
    id: int
    token: UUID
    at: datetime
    flag: bool | None


@dataclass
class Ripe:
    id: int
    due_at: datetime
    words: str


TOTALS = Query(
    "totals",
    Total,
    """SELECT status, count(*) AS items, sum(n) AS total FROM item
       WHERE id IN (:ids) AND status <> :but GROUP BY status ORDER BY status""",
    parameters={"ids": list[int], "but": str},
)
FOUND = Query(
    "found",
    Found,
    "SELECT * FROM sample WHERE token = :token AND at <= :at",
    parameters={"token": UUID, "at": datetime},
)
RIPE = Query(
    "ripe",
    Ripe,
    "SELECT i.id, s.at AS due_at, s.words FROM item i JOIN sample s ON s.whole = i.id WHERE i.status = 'NEW'",
)
