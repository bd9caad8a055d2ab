"""Column values, and the Python types that stand for them."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Union, cast, get_args, get_origin
from uuid import UUID

from wit_world.imports import tickhost_job_types as types
from wit_world.imports.manifest import Kind

from . import json
from ._units import days, from_days, from_instant, instant

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


@dataclass(frozen=True)
class Json:
    """A JSON column's value. `Json(None)` is JSON's null, and `None` is the database's."""

    value: Any


KINDS: dict[object, Kind] = {
    bool: Kind.BOOLEAN,
    int: Kind.INTEGER,
    float: Kind.FLOAT,
    Decimal: Kind.DECIMAL,
    str: Kind.TEXT,
    bytes: Kind.BYTES,
    UUID: Kind.UUID,
    Json: Kind.JSON,
    date: Kind.DATE,
    datetime: Kind.INSTANT,
}


def encode(value: object) -> types.Value:
    match value:
        case None:
            return types.Value_Null()
        case bool():
            return types.Value_Boolean(value)
        case int():
            return types.Value_Integer(value) if -(2**63) <= value < 2**63 else types.Value_Decimal(str(value))
        case str():
            return types.Value_Text(value)
        case datetime():
            return types.Value_Instant(instant(value))
        case date():
            return types.Value_Date(days(value))
        case float():
            return types.Value_Float(value)
        case Decimal():
            return types.Value_Decimal(f"{value:f}")
        case bytes():
            return types.Value_Bytes(value)
        case UUID():
            return types.Value_Uuid(str(value))
        case Json():
            return types.Value_Json(json.dumps(value.value))
    raise TypeError(f"no column holds a {type(value).__name__}")


class Codec(Generic[T]):
    """Reads and writes the values of one column or function."""

    def __init__(self, label: str, type: TypeForm[T]) -> None:
        is_union = get_origin(type) in (Union, UnionType)
        choices = get_args(type) if is_union else (type,)
        plain = [choice for choice in choices if choice not in (None, NoneType)]
        if len(plain) > 1 or not all(choice in KINDS for choice in plain):
            raise TypeError(f"`{label}` cannot hold {type}")
        self.label = label
        self.nullable = len(plain) < len(choices)
        self.kind = KINDS[plain[0]] if plain else None

    def or_none(self) -> Codec[T | None]:
        codec = cast("Codec[T | None]", copy(self))
        codec.nullable = True
        return codec

    def encode(self, value: object) -> types.Value:
        if self.kind is Kind.FLOAT and isinstance(value, int):
            return encode(float(value))
        return encode(value)

    def decode(self, value: types.Value) -> T:
        return cast(T, self._decode(value))

    def _decode(self, value: types.Value) -> object:
        match self.kind, value:
            case (
                (Kind.INTEGER, types.Value_Integer(plain))
                | (Kind.TEXT, types.Value_Text(plain) | types.Value_Uuid(plain) | types.Value_Json(plain))
                | (Kind.BOOLEAN, types.Value_Boolean(plain))
                | (Kind.FLOAT, types.Value_Float(plain))
                | (Kind.BYTES, types.Value_Bytes(plain))
            ):
                return plain
            case Kind.INSTANT, types.Value_Instant(micros):
                return from_instant(micros)
            case Kind.DATE, types.Value_Date(count):
                return from_days(count)
            case Kind.DATE, types.Value_Text(text):
                return date.fromisoformat(text)
            case Kind.DECIMAL, types.Value_Decimal(number) | types.Value_Integer(number):
                return Decimal(number)
            case Kind.INTEGER, types.Value_Decimal(digits) if not digits.partition(".")[2].strip("0"):
                return int(Decimal(digits))
            case Kind.UUID, types.Value_Uuid(text) | types.Value_Text(text):
                return UUID(text)
            case Kind.JSON, types.Value_Json(text) | types.Value_Text(text):
                return Json(json.parse(text))
            case None, _:
                return None
            case _, types.Value_Null():
                if self.nullable:
                    return None
                raise TypeError(f"`{self.label}` is null, so its type needs `| None`")
        raise TypeError(f"`{self.label}` holds {getattr(value, 'value', None)!r}, which does not fit its type")
