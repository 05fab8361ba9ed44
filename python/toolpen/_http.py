"""A session on a running `toolpen mcp --http`, by MCP's stateless revision.

Each request has a connection of its own and is sent once. Hanging up cancels it.
"""

import asyncio
import http.client
import json
import os
import re
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from . import _wire
from ._errors import BadRequest, Error
from ._server import StrPath

_REVISION = "2026-07-28"
_META = {
    "io.modelcontextprotocol/protocolVersion": _REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_SECONDS_TO_CONNECT = 30
# A link that drops without a word is noticed in about a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_HEADER_VALUE = re.compile(r"[!-~]+")


class HttpConnection:
    """Without a handle it opens a session of its own, and closes that at the end."""

    def __init__(
        self, url: str, token: str | None = None, handle: str | None = None, **choice: StrPath
    ) -> None:
        try:
            self._url = urlsplit(url)
            self._address = (self._url.hostname or "", self._url.port)
        except ValueError as error:
            raise Error(f"`url` is not valid: {error}") from None
        if self._url.scheme not in ("http", "https") or not self._address[0] or self._url.username:
            raise Error("`url` must look like http://host:8750/mcp, without a login")
        self._token = (os.environ.get("TOOLPEN_TOKEN", "") if token is None else token).strip()
        if not _HEADER_VALUE.fullmatch(self._token):
            raise Error("give the server's token, in ASCII, as `token=` or in TOOLPEN_TOKEN")
        if handle is not None and not _HEADER_VALUE.fullmatch(handle):
            raise Error("`handle` is not one that session_open has returned")
        self._handle, self._choice = handle, choice
        self._opened_by: int | None = None
        self._is_closed = False

    def greet(self) -> None:
        if self._handle is None:
            self._handle = self._manage("session_open", self._choice)["session"]
            self._opened_by = os.getpid()
        else:
            self.request("toolpen/audit", {})

    def request(self, method: str, params: Mapping[str, Any]) -> Any:
        return self.exchange(method, params, lambda _: None)

    def exchange(
        self, method: str, params: Mapping[str, Any], connected: Callable[[socket.socket], None]
    ) -> Any:
        if self._is_closed:
            raise Error("the session is closed")
        return self._post(method, params, self._handle, connected)

    def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        if not was_closed and self._opened_by == os.getpid():
            # If the server is out of reach, its idle timeout closes the session.
            with suppress(Error):
                self._manage("session_close", {"session": self._handle})

    def _manage(self, tool: str, arguments: Mapping[str, Any]) -> _wire.Json:
        reply = self._post("tools/call", {"name": tool, "arguments": arguments}, None, None)
        result = _wire.tool_result(reply)
        if result.get("error"):
            raise Error(result["error"])
        return result

    def _post(
        self,
        method: str,
        params: Mapping[str, Any],
        handle: str | None,
        connected: Callable[[socket.socket], None] | None,
    ) -> Any:
        body = _wire.encode(method, {**params, "_meta": _META}, 1)
        headers = self._headers(method, params, handle)
        line = self._connect()
        try:
            if connected:
                connected(line.sock)
            line.request("POST", self._url.path.rstrip("/") or "/mcp", body, headers)
            response = line.getresponse()
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            # With no errno it is not the socket's: an alarm's handler may raise TimeoutError.
            if isinstance(error, TimeoutError) and error.errno is None:
                raise
            raise self._lost(error) from None
        finally:
            line.close()
        return self._result(response, text)

    def _headers(self, method: str, params: Mapping[str, Any], handle: str | None) -> _wire.Json:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": _REVISION,
            "Mcp-Method": method,
        }
        if method == "tools/call":
            name = headers["Mcp-Name"] = params["name"]
            if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,128}", name, re.ASCII):
                raise BadRequest(f"unknown tool {name!r:.80}")
        return headers if handle is None else headers | {"Toolpen-Session": handle}

    def _connect(self) -> http.client.HTTPConnection:
        is_tls = self._url.scheme == "https"
        kind = http.client.HTTPSConnection if is_tls else http.client.HTTPConnection
        host, port = self._address
        try:
            line = kind(host, port or kind.default_port, timeout=_SECONDS_TO_CONNECT)
            line.connect()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Error(f"cannot reach {self._url.netloc}, so nothing ran: {error}") from None
        line.sock.settimeout(None)
        line.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            with suppress(AttributeError, OSError):
                line.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return line

    def _result(self, response: http.client.HTTPResponse, text: bytes) -> Any:
        if response.headers.get_content_type() == "text/event-stream":
            events = re.findall(rb"^data: ?(.+)", text, re.MULTILINE)
            text = events[-1] if events else b""
        try:
            message = json.loads(text)
        except ValueError:
            message = None
        if not isinstance(message, dict) or not {"result", "error"} & message.keys():
            cause = f"HTTP {response.status}, {text[:200]!r}"
            if 400 <= response.status < 500:
                raise Error(f"{self._url.netloc} refused the request: {cause}")
            raise self._lost(cause)
        try:
            result = _wire.result_of(message)
        except BadRequest as error:
            # These are no mistakes of a model's, and every later call would meet them too.
            if response.status in (401, 403, 404) or "no session has that handle" in str(error):
                raise Error(f"{self._url.netloc} refused the request: {error}") from None
            raise
        result.pop("resultType", None)
        return result

    def _lost(self, cause: object) -> Error:
        return Error(
            f"the link to {self._url.netloc} is lost: {cause}. "
            "The call may have run, and was not repeated"
        )


class AsyncHttpConnection:
    """Each request has a thread, since a pool of them would make calls wait for each other."""

    def __init__(self, blocking: HttpConnection) -> None:
        self._blocking = blocking

    async def greet(self) -> None:
        await asyncio.to_thread(self._blocking.greet)

    async def request(self, method: str, params: Mapping[str, Any]) -> Any:
        answer: Future[Any] = Future()
        line: Future[socket.socket] = Future()

        def exchange() -> None:
            try:
                if answer.set_running_or_notify_cancel():
                    answer.set_result(self._blocking.exchange(method, params, line.set_result))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=exchange, daemon=True).start()
        try:
            return await asyncio.wrap_future(answer)
        except asyncio.CancelledError:
            line.add_done_callback(_hang_up)
            raise

    async def close(self) -> None:
        await asyncio.to_thread(self._blocking.close)


def _hang_up(line: "Future[socket.socket]") -> None:
    with suppress(OSError):
        line.result().shutdown(socket.SHUT_RDWR)
