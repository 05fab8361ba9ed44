"""The blocking session."""

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _relay
from ._connection import Connection
from ._keywords import Keywords
from ._methods import Methods

if TYPE_CHECKING:
    from ._http import HttpConnection


class Session(Keywords, Methods):
    """One sandbox, with its directory, jobs, task list and audit log. Threads may share it.

    The keywords are toolpen's global flags, but for `binary`, the program to run, and `env`, its
    whole environment. `command` starts toolpen on another machine, and `url`, `token` and `handle`
    attach to a server. Raises `Error` if toolpen cannot start.
    """

    _connection: "Connection | HttpConnection"

    def _prepare(self, options: dict[str, Any]) -> None:
        if "url" in options:
            # Imported late, since it takes longer than starting a sandbox.
            from ._http import HttpConnection

            self._connection = HttpConnection(**options)
        else:
            self._connection = Connection(_relay.start(**options))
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
