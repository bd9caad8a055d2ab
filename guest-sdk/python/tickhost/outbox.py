"""HTTP requests that the host sends once the run has committed, at least once each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wit_world.imports import outbox

from .errors import call_host
from .json import dumps
from .setting import Setting

Text: TypeAlias = str | Setting | Sequence[str | Setting]
"""Pieces such as `["Bearer ", TOKEN]`. The host fills settings in as it sends, which keeps secrets out of storage."""


class Message:
    """A request whose body is `json` or `body`. Messages with one `order_key` are sent in order."""

    def __init__(
        self,
        url: Text,
        *,
        method: str = "POST",
        headers: Mapping[str, Text] | None = None,
        json: object = None,
        body: str = "",
        order_key: str | None = None,
    ) -> None:
        fields = {name.lower(): _pieces(value) for name, value in (headers or {}).items()}
        if json is not None:
            if body:
                raise TypeError("a message takes `json` or `body`, not both")
            body = dumps(json)
            fields.setdefault("content-type", _pieces("application/json"))
        self._message = outbox.Message(method, _pieces(url), list(fields.items()), body, order_key)


@dataclass(frozen=True)
class Outbox:
    """A trigger whose tasks are messages. Declare it with `Plugin.outbox`."""

    name: str

    def send(self, messages: Iterable[Message]) -> None:
        call_host(outbox.send, self.name, [message._message for message in messages])


def _pieces(text: Text) -> list[outbox.Piece]:
    parts = [text] if isinstance(text, str | Setting) else text
    return [outbox.Piece_Setting(part.name) if isinstance(part, Setting) else outbox.Piece_Text(part) for part in parts]
