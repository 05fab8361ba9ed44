"""The blocking session."""

import weakref
from collections.abc import Mapping
from typing import Any, Literal

from ._connection import Connection
from ._methods import Methods
from ._server import Server, StrPath
from ._wire import given


class Session(Methods):
    """One sandbox, with its directory, jobs, task list and audit log. Threads may share it.

    The keywords are toolpen's global flags, but for `binary`, the program to run, and `env`, its
    whole environment. Raises `Error` if toolpen cannot start.
    """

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
        self._connection = Connection(Server(**given(locals())))
        # It also runs when the interpreter exits.
        self._finalize = weakref.finalize(self, self._connection.close)
        try:
            self._connection.greet()
        except BaseException:
            self.close()
            raise

    def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        return self._connection.request(method, params)

    def close(self) -> None:
        """Ends every process of the session, and closes its audit log."""
        self._finalize()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
