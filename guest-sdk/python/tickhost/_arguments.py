"""Checks arguments whose mistakes Python would pass over."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def list_of(what: str, items: Iterable[T]) -> list[T]:
    """Refuses one string in place of many items, since it would be taken letter by letter."""
    if isinstance(items, str | bytes):
        raise TypeError(f"{what} takes a list: put a single item in [ ]")
    return list(items)
