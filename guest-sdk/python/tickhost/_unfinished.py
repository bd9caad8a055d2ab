"""Finds work that a handler was written to do, and that Python has silently left undone."""

import warnings
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, TypeVar

T = TypeVar("T")

_never_awaited: list[str] = []


def to_completion(handler: Callable[[T], object], argument: T) -> None:
    """Calls a handler, and raises if it has dropped a coroutine or returned what it should have run or raised."""
    _never_awaited.clear()
    result = handler(argument)
    if result is not None:
        _check_result(result)
    if _never_awaited:
        raise TypeError(f"{_never_awaited[0]}, so its body has not run: a plugin's functions must not be async")


def _check_result(result: object) -> None:
    if isinstance(result, BaseException):
        raise TypeError(f"the handler returned an error, and must raise it: {result!r}")
    if isinstance(result, Awaitable | Generator | AsyncGenerator | map):
        raise TypeError(f"the handler returned a {type(result).__name__}, whose body has not run")


def watch_coroutines() -> None:
    """Records dropped coroutines. Python reports one only by a warning, and ignores an exception raised for that."""
    show_other = warnings.showwarning

    def show(message: Warning | str, *details: Any) -> None:
        if str(message).endswith("was never awaited"):
            _never_awaited.append(str(message))
        else:
            show_other(message, *details)

    warnings.filterwarnings("always", "coroutine .* was never awaited", RuntimeWarning)
    warnings.showwarning = show  # type: ignore[assignment]
