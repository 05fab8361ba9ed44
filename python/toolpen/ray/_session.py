"""The half of a session that its caller holds."""

import inspect
import itertools
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, GetTimeoutError, RayError, RayTaskError

from .._async_session import AsyncSession
from .._errors import Error
from .._methods import Methods
from .._server import StrPath
from ._actor import Plan, SessionLost, ToolpenSession

_ACTOR = ray.remote(ToolpenSession)
_SECONDS_OUT_OF_REACH = 60
_SECONDS_BETWEEN_TRIES = 0.25
# Of Ray's `ActorTableData.ActorState`.
_RESTARTING = 3


class Session(Methods):
    """`toolpen.Session` in a Ray actor. It waits until Ray has placed it. Threads may share it.

    The workspace is a new folder under the node's `root`, filled from the tar file `archive` and
    then from `files`. `policy_text` is a policy file's content. `actor_options` go to Ray, and
    other keywords to the session on the node.
    """

    node_id: str
    """Ray's id of the node that runs it."""

    def __init__(
        self,
        *,
        files: Mapping[str, str | bytes] | None = None,
        archive: bytes | StrPath | None = None,
        policy_text: str | None = None,
        root: StrPath = "/var/tmp",
        actor_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        actor_options = actor_options or {}
        inspect.signature(AsyncSession).bind(**options)
        if "workspace" in options:
            raise TypeError("the workspace is made on the node; fill it with `files` or `archive`")
        if "command" in options or "url" in options:
            raise TypeError("the session runs on its actor's node; leave out `command` and `url`")
        if policy_text is not None and "policy" in options:
            raise TypeError("give `policy` or `policy_text`, not both")
        if actor_options.get("get_if_exists"):
            raise TypeError("each session needs an actor of its own; leave out `get_if_exists`")
        if archive is not None and not isinstance(archive, bytes):
            archive = Path(archive).read_bytes()
        self._ask = options.get("ask")
        if self._ask:
            # The question is put here. The node only has to list the tool.
            options["ask"] = bool
        plan = Plan(dict(files or {}), archive, policy_text, str(Path(root)), options)
        self._unread = deque()
        self._closing = threading.Lock()
        self._is_closed = False
        self._numbers = itertools.count()
        self._answered: list[int] = []
        self._numbering = threading.Lock()
        self._final_log: bytes | None = None
        self._actor = _ACTOR.options(**actor_options).remote()
        try:
            self.node_id = _get(self._actor.open.remote(plan))
        except BaseException:
            ray.kill(self._actor)
            raise

    def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        if self._is_closed:
            raise Error("the session is closed")
        with self._numbering:
            number, answered, self._answered = next(self._numbers), self._answered, []
        try:
            return _ask(self._actor, "request", number, method, params, answered)
        finally:
            with self._numbering:
                self._answered.append(number)

    def audit_log(self) -> bytes:
        """The audit log so far, and after `close` the finished one."""
        with self._closing:
            if not self._is_closed:
                return bytes(_ask(self._actor, "audit_log"))
        if self._final_log is None:
            raise SessionLost("the session's actor was lost, and its audit log with it")
        return self._final_log

    def close(self) -> None:
        """Fetches the audit log, removes the workspace and frees the actor, unless it is lost."""
        with self._closing:
            if self._is_closed:
                return
            self._is_closed = True
            try:
                with suppress(SessionLost):
                    self._final_log = _ask(self._actor, "close")
            finally:
                ray.kill(self._actor)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _ask(actor: Any, method: str, *arguments: object) -> Any:
    """Sends it again while the actor is out of reach, which each of its methods can bear.

    Ray's own retries are off, since they would wait for ever on an actor that cannot restart.
    """
    deadline = None
    while True:
        reference = getattr(actor, method).options(max_task_retries=0).remote(*arguments)
        try:
            return _get(reference, actor)
        except SessionLost as lost:
            deadline = deadline or time.monotonic() + _SECONDS_OUT_OF_REACH
            may_return = isinstance(lost.__cause__, ActorUnavailableError)
            if not may_return or _is_restarting(actor) or time.monotonic() > deadline:
                raise
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _is_restarting(actor: Any) -> bool:
    """Its sandbox is gone then. Ray has no public way to ask; without this one, we wait longer."""
    with suppress(Exception):
        return bool(actor._get_local_state() == _RESTARTING)
    return False


def _get(reference: Any, actor: Any = None) -> Any:
    """Gives up if `actor` is being restarted: Ray would hold the task until it is back."""
    try:
        while True:
            try:
                return ray.get(reference, timeout=_SECONDS_BETWEEN_TRIES)
            except GetTimeoutError:
                if actor and _is_restarting(actor):
                    raise RayError("it is being restarted") from None
    except RayTaskError as error:
        raise error.cause from None
    except RayError as error:
        raise SessionLost(
            "the session's actor is lost. A call in flight may have run, and was not repeated; "
            f"open a new session. Ray says: {error}"
        ) from error
    except BaseException:
        # Ctrl-C, or whatever else a signal handler raised.
        ray.cancel(reference)
        raise
