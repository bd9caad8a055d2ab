"""What a plugin remembers for itself, across its versions, as JSON of up to 64 KiB. Changes commit with the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from wit_world.imports import state

from . import json
from ._arguments import list_of
from ._units import optional
from .errors import call_host
from .flags import Flags

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


def get(key: str, type: TypeForm[T]) -> T | None:
    return get_each([key], type)[0]


def get_each(keys: Sequence[str], type: TypeForm[T]) -> list[T | None]:
    texts = call_host(state.get, list_of("`get_each`", keys))
    return [None if text is None else json.loads(text, type) for text in texts]


def compare_and_swap(key: str, expected: object, new: object) -> bool:
    """Stores `new` if the key has the expected value, and tells whether it did. `None` stands for no entry."""
    return compare_and_swap_each([(key, expected, new)])[0]


def compare_and_swap_each(swaps: Sequence[tuple[str, object, object]]) -> Flags:
    keys = [key for key, _, _ in swaps]
    stored_texts = call_host(state.get, keys)
    encoded = []
    for (key, expected, new), stored in zip(swaps, stored_texts, strict=True):
        text = optional(json.dumps, expected)
        # Equal values may be spelled differently, as dicts are, so the host is given the stored text.
        if text and stored and _same_json(json.parse(text), json.parse(stored)):
            text = stored
        encoded.append(state.Swap(key, text, optional(json.dumps, new)))
    return Flags(call_host(state.compare_and_swap, encoded))


def _same_json(left: object, right: object) -> bool:
    """Compares parsed JSON. Python's `==` would take `true` for 1 and `false` for 0, at any depth."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same_json(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def checkpoint(cursor: object) -> None:
    """Commits all that the run has done so far. If the task fails later, its next attempt finds the cursor."""
    call_host(state.checkpoint, json.dumps(cursor))


def cursor(type: TypeForm[T]) -> T | None:
    """The cursor of the last checkpoint, if the work that it belongs to has not succeeded since."""
    text = call_host(state.cursor)
    return None if text is None else json.loads(text, type)
