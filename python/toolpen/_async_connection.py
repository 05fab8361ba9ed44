"""Requests from any number of tasks on one event loop."""

import asyncio
import itertools
from collections.abc import Mapping
from typing import Any

from . import _wire
from ._errors import Error
from ._server import Server
from ._wire import Json


class AsyncConnection(asyncio.Protocol):
    def __init__(self, server: Server) -> None:
        self._server = server
        self._ids = itertools.count(1)
        self._inbox = _wire.Inbox()
        self._transport: asyncio.Transport | None = None
        self._loop = asyncio.get_running_loop()
        self._failure: Error | None = None
        # None is the answer to each request once the server has hung up.
        self._waiters: dict[int, asyncio.Future[Json | None]] = {}

    async def greet(self) -> None:
        connect = self._loop.create_connection
        self._transport, _ = await connect(lambda: self, sock=self._server.socket)
        await self.request("initialize", _wire.HELLO)
        self._send(_wire.INITIALIZED)
        await self.request("logging/setLevel", _wire.QUIET)
        self._server.log_warnings()

    async def request(self, method: str, params: Mapping[str, Any]) -> Any:
        self._server.check()
        if asyncio.get_running_loop() is not self._loop:
            raise Error("a session belongs to the event loop that started it; open a new one")
        id = next(self._ids)
        waiter = self._waiters[id] = self._loop.create_future()
        try:
            response = await waiter if self._send(_wire.encode(method, params, id)) else None
        except asyncio.CancelledError:
            self._send(_wire.cancellation(id))
            raise
        finally:
            del self._waiters[id]
        if response is None:
            raise self._failure or await asyncio.to_thread(self._server.gone)
        return _wire.result_of(response)

    async def close(self) -> None:
        try:
            await asyncio.to_thread(self._server.stop)
        finally:
            if self._transport and not self._loop.is_closed():
                self._transport.abort()
            else:
                self._server.socket.close()

    def _send(self, message: bytes) -> bool:
        if not self._transport or self._transport.is_closing():
            return False
        self._transport.write(message)
        return True

    def data_received(self, data: bytes) -> None:
        self._inbox.chunks.append(data)
        try:
            self._inbox.deliver(self._receive)
        except Error as error:
            self._failure = error
            if self._transport:
                self._transport.abort()

    def _receive(self, message: Json) -> None:
        waiter = self._waiters.get(message.get("id", 0))
        if waiter and not waiter.done() and "method" not in message:
            waiter.set_result(message)

    def connection_lost(self, exc: Exception | None) -> None:
        for waiter in self._waiters.values():
            if not waiter.done():
                waiter.set_result(None)
