"""The session for asyncio."""

import asyncio
import weakref
from collections.abc import Mapping
from typing import Any, Literal

from ._async_connection import AsyncConnection
from ._async_methods import AsyncMethods
from ._errors import Error
from ._server import Server, StrPath
from ._wire import given


class AsyncSession(AsyncMethods):
    """`Session`, with methods to await. It starts at `async with`, or else at its first call."""

    def __init__(
        self,
        *,
        home: StrPath | None = None,
        profile: str | None = None,
        backend: Literal["local", "sandbox"] | None = None,
        policy: StrPath | None = None,
        policy_hash: str | None = None,
        workspace: StrPath | None = None,
        cwd: StrPath | None = None,
        entry: Literal["cli", "gateway", "cron"] | None = None,
        workdir: StrPath | None = None,
        context_length: int | None = None,
        checkpoints: bool = True,
        binary: StrPath | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._options = given(locals())
        self._starting = asyncio.Lock()
        self._connection: AsyncConnection | None = None
        self._is_closed = False

    async def _connect(self) -> AsyncConnection:
        async with self._starting:
            if self._is_closed:
                raise Error("the session is closed")
            if self._connection is None:
                server = Server(**self._options)
                # It also runs when the interpreter exits.
                weakref.finalize(self, server.stop)
                connection = AsyncConnection(server)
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
