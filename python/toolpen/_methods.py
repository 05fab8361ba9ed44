"""What a blocking session can be asked: the methods of `AsyncMethods`, with no event loop."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from functools import partial, wraps
from itertools import starmap
from operator import methodcaller
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from ._async_methods import Ask, AsyncMethods

P = ParamSpec("P")
R = TypeVar("R")


class _NeverSuspends(AsyncMethods):
    """Its requests block, so each of its coroutines runs to the end in one step."""

    def __init__(self, session: "Methods") -> None:
        self._session, self._unread, self._ask = session, session._unread, session._ask

    async def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        return self._session._request(method, params)


def _blocking(
    method: Callable[Concatenate[AsyncMethods, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Methods", P], R]:
    @wraps(method)
    def run(self: "Methods", /, *args: P.args, **keywords: P.kwargs) -> R:
        start = partial(method, _NeverSuspends(self), *args, **keywords)
        try:
            # All in C, so that no interrupt can come between the two, and leave it never awaited.
            next(map(methodcaller("send", None), starmap(start, [()])))
        except StopIteration as end:
            return cast(R, end.value)
        raise RuntimeError(f"{method.__name__} may await nothing but requests")

    return run


class Methods(ABC):
    _unread: deque[tuple[str, Any]]
    _ask: Ask | None

    @abstractmethod
    def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        """One MCP request, and its result."""

    call = _blocking(AsyncMethods.call)
    terminal = _blocking(AsyncMethods.terminal)
    process = _blocking(AsyncMethods.process)
    read_file = _blocking(AsyncMethods.read_file)
    write_file = _blocking(AsyncMethods.write_file)
    patch = _blocking(AsyncMethods.patch)
    search_files = _blocking(AsyncMethods.search_files)
    execute_code = _blocking(AsyncMethods.execute_code)
    todo = _blocking(AsyncMethods.todo)
    exec = _blocking(AsyncMethods.exec)
    read_bytes = _blocking(AsyncMethods.read_bytes)
    write_bytes = _blocking(AsyncMethods.write_bytes)
    take_rules = _blocking(AsyncMethods.take_rules)
    tools = _blocking(AsyncMethods.tools)
    context = _blocking(AsyncMethods.context)
    expand = _blocking(AsyncMethods.expand)
    compressed = _blocking(AsyncMethods.compressed)
    restore_todos = _blocking(AsyncMethods.restore_todos)
    audit = _blocking(AsyncMethods.audit)
    allow = _blocking(AsyncMethods.allow)
    checkpoint = _blocking(AsyncMethods.checkpoint)
    changes = _blocking(AsyncMethods.changes)
    restore = _blocking(AsyncMethods.restore)
