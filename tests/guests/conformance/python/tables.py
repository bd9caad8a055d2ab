"""The suite's tables."""

from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

from tickhost import Json, Table, columns


class Sample:
    TABLE = Table("sample")
    ID = TABLE.column("id", int)
    FLAG = TABLE.column("flag", bool | None)
    AT = TABLE.column("at", datetime | None)
    ALL = columns(
        ID,
        FLAG,
        TABLE.column("whole", int | None),
        TABLE.column("ratio", float | None),
        TABLE.column("exact", Decimal | None),
        TABLE.column("words", str | None),
        TABLE.column("bytes", bytes | None),
        TABLE.column("token", UUID | None),
        TABLE.column("doc", Json | None),
        TABLE.column("day", date | None),
        AT,
    )


class Item:
    TABLE = Table("item")
    ID = TABLE.column("id", int)
    N = TABLE.column("n", int | None)
    VERSION = TABLE.column("version", int)
    STATUS = TABLE.column("status", str)


class Note:
    TABLE = Table("note")
    WORDS = TABLE.column("words", str)
