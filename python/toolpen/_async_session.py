"""The session for asyncio."""

import asyncio
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _relay
from ._async_connection import AsyncConnection
from ._async_methods import AsyncMethods
from ._errors import Error
from ._keywords import Keywords

if TYPE_CHECKING:
    from ._http import AsyncHttpConnection


class AsyncSession(Keywords, AsyncMethods):
    """`Session`, with methods to await. It starts at `async with`, or else at its first call."""

    def _prepare(self, options: dict[str, Any]) -> None:
        self._options = options
        self._starting = asyncio.Lock()
        self._connection: AsyncConnection | AsyncHttpConnection | None = None
        self._is_closed = False

    def _open(self) -> "AsyncConnection | AsyncHttpConnection":
        """The finalizer also runs when the interpreter exits."""
        if "url" in self._options:
            from ._http import AsyncHttpConnection, HttpConnection

            blocking = HttpConnection(**self._options)
            weakref.finalize(self, blocking.close)
            return AsyncHttpConnection(blocking)
        server = _relay.start(**self._options)
        weakref.finalize(self, server.stop)
        return AsyncConnection(server)

    async def _connect(self) -> "AsyncConnection | AsyncHttpConnection":
        async with self._starting:
            if self._is_closed:
                raise Error("the session is closed")
            if self._connection is None:
                connection = self._open()
                try:
                    await connection.greet()
                except BaseException:
                    await connection.close()
                    raise
                self._connection = connection
            return self._connection

    async def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        connection = self._connection or await self._connect()
        return await connection.request(method, params)

    async def close(self) -> None:
        """Ends every process of the session, and closes its audit log."""
        self._is_closed = True
        async with self._starting:
            if self._connection:
                await self._connection.close()

    async def __aenter__(self) -> "AsyncSession":
        await self._connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
