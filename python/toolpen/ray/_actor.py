"""The half of a session that runs on a node."""

import asyncio
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from .._async_session import AsyncSession
from .._errors import Error
from . import _workspace


class SessionLost(Error):
    """The actor died or restarted, and its sandbox with it. A call in flight may have run."""


@dataclass
class Plan:
    """What to open."""

    files: Mapping[str, str | bytes]
    archive: bytes | None
    policy_text: str | None
    root: str
    options: dict[str, Any]


class ToolpenSession:
    """It is made empty: Ray repeats `__init__` at a restart, which must not look like a resume."""

    def __init__(self) -> None:
        self._session: AsyncSession | None = None
        self._opening = asyncio.Lock()
        # By number. None stands for one whose answer has arrived, so that it can never run again.
        self._requests: dict[int, asyncio.Task[Any] | None] = {}
        self._closing: asyncio.Task[bytes] | None = None

    async def open(self, plan: Plan) -> str:
        """Returns the node's id. Ray may retry this, as no call has run yet."""
        async with self._opening:
            if self._session is None:
                await self._open(plan)
        return str(ray.get_runtime_context().get_node_id())

    async def _open(self, plan: Plan) -> None:
        try:
            folder = Path(tempfile.mkdtemp(prefix="toolpen-ray-", dir=plan.root)).resolve()
        except OSError as error:
            raise Error(f"cannot make a workspace: {error}; choose another `root`") from error
        # It also runs at exit, which is how Ray ends an actor whose handle was dropped.
        self._remove = weakref.finalize(self, _workspace.remove, folder)
        try:
            session = AsyncSession(**_prepare(plan, folder))
            self._log = Path((await session.audit())["log"])
        except BaseException:
            self._remove()
            raise
        self._session = session

    async def request(
        self, number: int, method: str, params: Mapping[str, Any], answered: list[int]
    ) -> Any:
        """A request that is sent again waits for its first run, and does not start another."""
        self._requests.update(dict.fromkeys(answered))
        if number not in self._requests:
            self._requests[number] = asyncio.create_task(self._live()._request(method, params))
        running = self._requests[number]
        return running and await running

    async def audit_log(self) -> bytes:
        self._live()
        log = self._log.read_bytes()
        # A record may be half written.
        return log[: log.rfind(b"\n") + 1]

    async def close(self) -> bytes:
        """Returns the finished audit log, however often it is asked."""
        self._closing = self._closing or asyncio.create_task(self._close())
        return await asyncio.shield(self._closing)

    async def _close(self) -> bytes:
        await self._live().close()
        try:
            return self._log.read_bytes()
        finally:
            self._remove()

    def _live(self) -> AsyncSession:
        if self._session is None:
            raise SessionLost(
                "Ray restarted the session's actor, so its sandbox and workspace are gone. "
                "A call in flight may have run, and was not repeated; open a new session"
            )
        return self._session


def _prepare(plan: Plan, folder: Path) -> dict[str, Any]:
    """Fills `folder`, and returns the session's keywords."""
    workspace, home = folder / "workspace", folder / "home"
    workspace.mkdir()
    home.mkdir()
    _workspace.fill(workspace, plan.archive, plan.files)
    # By this entry the project's rules come from the workspace, not from Ray's own directory.
    options = {"home": home, "entry": "gateway", **plan.options, "workspace": workspace}
    for name in options.keys() & {"cwd", "workdir"}:
        options[name] = workspace / options[name]
    if plan.policy_text is not None:
        options["policy"] = folder / "policy.toml"
        options["policy"].write_bytes(plan.policy_text.encode())
    return options
