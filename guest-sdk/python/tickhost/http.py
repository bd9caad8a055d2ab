"""Calls HTTP from a handler, and waits for the answer.

The handler needs `calls_http=True`, and the run must not have written since its last checkpoint. A request may be
repeated, so one that changes something needs `Task.idempotency_key`, or an `Outbox`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Self, TypedDict, TypeVar, Unpack
from urllib.parse import urlencode, urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams
from wit_world.imports import wasi_http_types as wasi

from . import json
from ._units import duration
from .errors import HostError, Retry

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_WRITE_SIZE = 4096  # The most that WASI lets one blocking write take.
_READ_SIZE = 65536
_LONGEST_RETRY_AFTER = 86_400


class Parts(TypedDict, total=False):
    params: Mapping[str, object]
    headers: Mapping[str, str]
    json: object
    body: bytes
    timeout: timedelta


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    """Header names are in lower case, and the values of a repeated header are joined by commas."""
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def raise_for_status(self) -> Self:
        """Unless the status is 2xx, raises a `Retry` that heeds `Retry-After`."""
        if 200 <= self.status < 300:
            return self
        seconds = self.headers.get("retry-after", "")
        after = None
        if seconds.isdecimal():
            clamped = min(max(int(seconds), 1), _LONGEST_RETRY_AFTER)
            after = timedelta(seconds=clamped)
        raise Retry(f"the server answered {self.status} {self.text}", after=after)

    def json(self, type: TypeForm[T]) -> T:
        """The body of a 2xx answer."""
        without_bom = self.raise_for_status().text.removeprefix("\ufeff")
        return json.loads(without_bom, type)


def get(url: str, **parts: Unpack[Parts]) -> Response:
    return request("GET", url, **parts)


def post(url: str, **parts: Unpack[Parts]) -> Response:
    return request("POST", url, **parts)


def request(method: str, url: str, **parts: Unpack[Parts]) -> Response:
    """Returns the answer, whatever its status. Raises `HostError` if there is none."""
    if unknown := parts.keys() - Parts.__optional_keys__:
        raise TypeError(f"a request has no `{min(unknown)}`: it has {', '.join(Parts.__annotations__)}")
    headers = {name.lower(): value for name, value in parts.get("headers", {}).items()}
    body = parts.get("body", b"")
    if "json" in parts:
        if body:
            raise TypeError("a request takes `json` or `body`, not both")
        body = json.dumps(parts["json"]).encode()
        headers.setdefault("content-type", "application/json")
    head = _head(method, url, parts.get("params", {}), headers)
    options = wasi.RequestOptions()
    try:
        if "timeout" in parts:
            nanos = duration(parts["timeout"]) * 1000
            options.set_first_byte_timeout(min(nanos, 2**64 - 1))
        outgoing = head.body()
        with outgoing_handler.handle(head, options) as answer:
            _write(outgoing, body)
            with answer.subscribe() as ready:
                ready.block()
            match answer.get():
                case Ok(Ok(incoming)):
                    return _read(incoming)
                case Ok(Err(code)) | code:
                    raise HostError("http", _reason(code))
    except Err as error:
        raise HostError("http", _reason(error.value)) from None


def _head(method: str, url: str, params: Mapping[str, object], headers: Mapping[str, str]) -> wasi.OutgoingRequest:
    scheme, authority, path, query, _ = urlsplit(url.strip())
    if scheme not in ("http", "https"):
        raise ValueError("a request's URL must start with https:// or http://")
    query = "&".join(filter(None, [query, urlencode(params, doseq=True)]))
    path = path or "/"
    fields = [(name, value.encode()) for name, value in headers.items()]
    try:
        head = wasi.OutgoingRequest(wasi.Fields.from_list(fields))
        head.set_method(wasi.Method_Other(method))
        head.set_scheme(wasi.Scheme_Https() if scheme == "https" else wasi.Scheme_Http())
        head.set_authority(authority)
        head.set_path_with_query(f"{path}?{query}" if query else path)
    except Err as error:
        part = "these headers" if error.value else "this method or URL"
        raise ValueError(f"a request cannot have {part}") from None
    return head


def _write(outgoing: wasi.OutgoingBody, body: bytes) -> None:
    try:
        with outgoing.write() as stream:
            for start in range(0, len(body), _WRITE_SIZE):
                stream.blocking_write_and_flush(body[start : start + _WRITE_SIZE])
        wasi.OutgoingBody.finish(outgoing, None)
    except Err:
        pass  # Writing fails only if the request has, and then the answer says why.


def _read(incoming: wasi.IncomingResponse) -> Response:
    headers: dict[str, str] = {}
    body = bytearray()
    with incoming:
        with incoming.headers() as fields:
            for name, value in fields.entries():
                name = name.lower()
                text = value.decode(errors="replace")
                headers[name] = f"{headers[name]}, {text}" if name in headers else text
        with incoming.consume() as content, content.stream() as stream:
            try:
                while True:
                    body += stream.blocking_read(_READ_SIZE)
            except Err as end:
                if not isinstance(end.value, streams.StreamError_Closed):
                    raise
        return Response(incoming.status(), headers, bytes(body))


def _reason(error: object) -> str:
    match error:
        case streams.StreamError_LastOperationFailed(cause):
            return _reason(wasi.http_error_code(cause) or cause.to_debug_string())
        case wasi.ErrorCode_InternalError(str(reason)):
            return reason
    return str(error).removeprefix("ErrorCode_").removesuffix("()")
