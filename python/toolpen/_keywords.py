"""The keywords that open a session, blocking or not."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._async_methods import Ask
from ._server import StrPath
from ._wire import given

# The server's operator has chosen all the rest.
_WITH_URL = ("url", "token", "handle", "workspace", "cwd")


class Keywords(ABC):
    def __init__(
        self,
        *,
        home: StrPath | None = None,
        profile: str | None = None,
        backend: Literal["local", "sandbox"] | None = None,
        policy: StrPath | None = None,
        workspace: StrPath | None = None,
        cwd: StrPath | None = None,
        entry: Literal["cli", "gateway", "cron"] | None = None,
        workdir: StrPath | None = None,
        context_length: int | None = None,
        checkpoints: bool | None = None,
        ask: Ask | None = None,
        policy_hash: str | None = None,
        binary: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        command: Sequence[StrPath] | None = None,
        url: str | None = None,
        token: str | None = None,
        handle: str | None = None,
    ) -> None:
        options = given(locals())
        self._ask = options.pop("ask", None)
        if url is None and (token is not None or handle is not None):
            raise TypeError("`token` and `handle` need the server's `url`")
        takes = _WITH_URL if handle is None else _WITH_URL[:3]
        if url is not None and (others := [name for name in options if name not in takes]):
            raise TypeError(f"`{others[0]}` would be ignored: the server at `url` has decided it")
        if isinstance(command, str) or command is not None and not command:
            raise TypeError('`command` is a list of words, such as ["ssh", "host"]')
        self._unread: deque[tuple[str, Any]] = deque()
        self._prepare(options | {"ask": True} if ask and url is None else options)

    @abstractmethod
    def _prepare(self, options: dict[str, Any]) -> None:
        """Takes the keywords that were given."""
