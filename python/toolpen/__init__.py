"""Runs an AI agent's tool calls, confined by the Linux kernel.

    with toolpen.Session(workspace="shop") as pen:
        print(pen.terminal("pytest -q")["exit_code"])

`Session` and `AsyncSession` are clients of `toolpen mcp`. Their results are typed in `results`.
"""

from . import results
from ._async_session import AsyncSession
from ._binary import find_binary
from ._errors import Denied, Error
from ._session import Session

__all__ = ["AsyncSession", "Denied", "Error", "Session", "find_binary", "results"]
