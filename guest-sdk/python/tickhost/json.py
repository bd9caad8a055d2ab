"""JSON that keeps every digit, to and from annotated types.

A dataclass is an object, and a field such as `from_` is spelled without its last underscore. A `Decimal` is a number.
`datetime`, `date`, `UUID` and `bytes` (in Base64) are strings. Lists, dicts, enums, literals and unions work too.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints
from uuid import UUID

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


def dumps(value: object) -> str:
    match value:
        case Enum():
            return dumps(value.value)
        case Decimal() if value.is_finite():
            return str(value)
        case datetime():
            return dumps(_aware(value).isoformat())
        case date() | UUID():
            return dumps(str(value))
        case bytes():
            return dumps(base64.b64encode(value).decode())
        case list() | tuple():
            return "[" + ",".join(map(dumps, value)) + "]"
        case Mapping():
            members = (f"{dumps(str(key))}:{dumps(item)}" for key, item in value.items())
            return "{" + ",".join(members) + "}"
        case _ if is_dataclass(value):
            return dumps({field.name.removesuffix("_"): getattr(value, field.name) for field in fields(value)})
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def parse(text: str | bytes) -> Any:
    """Reads plain dicts and lists. A number with a point or an exponent is a `Decimal`."""
    return json.loads(text, parse_float=Decimal)


def loads(text: str | bytes, type: TypeForm[T]) -> T:
    """Reads a value of this type, or raises a `ValueError` that says where it does not fit."""
    return cast(T, _convert(parse(text), type, "$"))


def _aware(at: datetime) -> datetime:
    if at.utcoffset() is None:
        raise ValueError(f"{at} has no time zone")
    return at


# For each type, what it is read from and how.
_SCALARS: dict[type, tuple[tuple[type, ...], Callable[[Any], object]]] = {
    NoneType: ((NoneType,), lambda _: None),
    bool: ((bool,), bool),
    int: ((int,), int),
    float: ((int, Decimal), float),
    Decimal: ((int, Decimal, str), Decimal),
    str: ((str,), str),
    bytes: ((str,), lambda text: base64.b64decode(text, validate=True)),
    UUID: ((str,), UUID),
    date: ((str,), date.fromisoformat),
    datetime: ((str,), lambda text: _aware(datetime.fromisoformat(text))),
}
_hints = cache(get_type_hints)


def _convert(value: Any, wanted: Any, path: str) -> object:
    origin = get_origin(wanted) or wanted or NoneType
    parts = get_args(wanted)
    if origin in (Any, object):
        return value
    if origin in (Union, UnionType):
        return _first_fit(value, parts, path)
    if origin is Literal:
        if any(type(value) is type(part) and value == part for part in parts):
            return value
        raise ValueError(f"{path} is not {' or '.join(map(dumps, parts))}")
    if origin is list and isinstance(value, list):
        item_type = parts[0] if parts else Any
        return [_convert(item, item_type, f"{path}[{index}]") for index, item in enumerate(value)]
    if origin is dict and isinstance(value, dict) and (not parts or parts[0] is str):
        return {key: _convert(item, parts[1] if parts else Any, f"{path}.{key}") for key, item in value.items()}
    if is_dataclass(origin) and isinstance(value, dict):
        return _fill(value, origin, path)
    try:
        if isinstance(origin, type) and issubclass(origin, Enum):
            member = origin(value)
            # The lookup uses `==`, which takes `true` for 1.
            if isinstance(value, bool) == isinstance(member.value, bool):
                return member
        if origin in _SCALARS:
            accepted, read = _SCALARS[origin]
            if type(value) in accepted:
                return read(value)
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"{path} is not a valid {origin.__name__}: {error}") from None
    raise ValueError(f"{path} does not fit {wanted.__name__ if isinstance(wanted, type) else wanted}")


def _first_fit(value: object, choices: tuple[object, ...], path: str) -> object:
    reasons = []
    for choice in choices:
        try:
            return _convert(value, choice, path)
        except ValueError as error:
            reasons.append(str(error))
    raise ValueError("; ".join(reasons))


def _fill(given: dict[str, object], dataclass: Any, path: str) -> object:
    arguments = {}
    for field in fields(dataclass):
        if not field.init:
            continue
        key = field.name.removesuffix("_")
        wanted = _hints(dataclass)[field.name]
        if key in given:
            arguments[field.name] = _convert(given[key], wanted, f"{path}.{key}")
        elif field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"{path}.{key} is missing")
    return dataclass(**arguments)
