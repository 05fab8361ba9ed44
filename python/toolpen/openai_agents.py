"""A sandbox for the OpenAI Agents SDK: `SandboxRunConfig(client=ToolpenSandboxClient())`."""

import asyncio
import io
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from typing import Any, Literal

from agents.sandbox import Manifest
from agents.sandbox.errors import (
    ExecNonZeroError,
    ExecTimeoutError,
    ExecTransportError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session import BaseSandboxSession, SandboxSession, SandboxSessionState
from agents.sandbox.session.sandbox_client import BaseSandboxClient
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.snapshot import resolve_snapshot
from agents.sandbox.types import ExecResult

from . import AsyncSession, Error
from ._adapters import SCRATCH, failed_start, status

_PREFIX = "toolpen-agents-"
_CUT = b"\n[toolpen left out the output past 10 MiB]\n"


class ToolpenSandboxSessionState(SandboxSessionState):
    type: Literal["toolpen"] = "toolpen"


class ToolpenSandboxSession(BaseSandboxSession):
    session: AsyncSession | None = None
    """While it runs, the toolpen session, for `take_rules()` or `context()`."""

    def __init__(self, state: SandboxSessionState, options: dict[str, Any]) -> None:
        self.state, self._options = state, options
        self._env: dict[str, str] = {}

    async def _ensure_backend_started(self) -> None:
        if self.session is None:
            self._env = await self.state.manifest.environment.resolve()
            opening = AsyncSession(workspace=self.state.manifest.root, **self._options)
            self.session = await opening.__aenter__()

    async def _shutdown_backend(self) -> None:
        session, self.session = self.session, None
        if session:
            await session.close()

    async def running(self) -> bool:
        return self.session is not None

    def _live(self, user: object = None) -> AsyncSession:
        if user is not None:
            raise ValueError("toolpen cannot act as another user")
        if self.session is None:
            raise Error("the sandbox session is not running; start it first")
        return self.session

    def _prepare_exec_command(self, *command: str | Path, shell: Any, user: Any) -> list[str]:
        self._live(user)
        # A login shell would replace the PATH that the policy has set.
        shell = ["sh", "-c"] if shell is True else shell
        return list(super()._prepare_exec_command(*command, shell=shell, user=None))

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None, stdin: bytes = b""
    ) -> ExecResult:
        try:
            done = await self._live().exec(command, env=self._env, stdin=stdin, timeout=timeout)
        except OSError as error:
            done = failed_start(error)
        except Error as error:
            raise ExecTransportError(command=command, cause=error, retryable=False) from error
        if done.timed_out:
            raise ExecTimeoutError(command=command, timeout_s=timeout)
        stderr = done.stderr + _CUT * done.truncated
        return ExecResult(stdout=done.stdout, stderr=stderr, exit_code=status(done))

    async def read(self, path: Path, *, user: Any = None) -> io.IOBase:
        try:
            return io.BytesIO(await self._live(user).read_bytes(self.normalize_path(path)))
        except FileNotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            context = {"reason": error.strerror}
            raise WorkspaceArchiveReadError(path=path, context=context, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: Any = None) -> None:
        content = coerce_write_payload(path=path, data=data).stream.read()
        try:
            await self._live(user).write_bytes(self.normalize_path(path, for_write=True), content)
        except OSError as error:
            raise WorkspaceArchiveWriteError(path=path, cause=error, message=str(error)) from error

    async def persist_workspace(self) -> io.IOBase:
        """tar runs in the sandbox, so a snapshot holds nothing that a command could not read."""
        archive = f"/tmp/{_PREFIX}{uuid.uuid4().hex}.tar"
        skipped = [f"--exclude=./{path}" for path in self._persist_workspace_skip_relpaths()]
        try:
            await self._tar("-cf", archive, "--no-wildcards", *skipped, ".")
            return io.BytesIO(await self._live().read_bytes(archive))
        finally:
            await self._exec_internal("rm", "-f", archive)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        await self._tar("-xf", "-", "--no-same-owner", stdin=data.read())

    async def _tar(self, *arguments: str, stdin: bytes = b"") -> None:
        command = ("tar", "-C", self.state.manifest.root, *arguments)
        result = await self._exec_internal(*command, stdin=stdin)
        if not result.ok():
            raise ExecNonZeroError(result, command=command)


class ToolpenSandboxClient(BaseSandboxClient[None]):
    """The workspace is the manifest's `root`, or without one a new folder that `delete` removes.

    The keywords are those of `toolpen.Session`.
    """

    backend_id = "toolpen"
    supports_default_options = True

    def __init__(self, **options: Any) -> None:
        if "workspace" in options:
            raise TypeError("the workspace is the manifest's `root`")
        self._options = ({} if "url" in options else {"entry": "gateway"}) | options

    async def create(
        self, *, snapshot: Any = None, manifest: Manifest | None = None, options: None = None
    ) -> SandboxSession:
        manifest = _checked(self._validate_manifest_for_create(manifest or Manifest()))
        if manifest.root == Manifest().root:
            manifest = _in_a_new_folder(manifest)
        else:
            # Restoring a snapshot would first empty the user's own folder.
            snapshot = None
        id = uuid.uuid4()
        snapshot = resolve_snapshot(snapshot, str(id))
        state = ToolpenSandboxSessionState(session_id=id, manifest=manifest, snapshot=snapshot)
        return self._wrap_session(ToolpenSandboxSession(state, self._options))

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, ToolpenSandboxSessionState):
            raise TypeError("this is the state of another kind of sandbox")
        root = _checked(state.manifest).root
        is_gone = _is_scratch(root) and not _is_ours(root)
        if is_gone:
            state.manifest = _in_a_new_folder(state.manifest)
        session = ToolpenSandboxSession(state, self._options)
        session._set_start_state_preserved(not is_gone)
        return self._wrap_session(session)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        await session.shutdown()
        root = session.state.manifest.root
        if _is_scratch(root) and _is_ours(root):
            await asyncio.to_thread(shutil.rmtree, root, ignore_errors=True)
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, ToolpenSandboxSessionState)


def _checked(manifest: Manifest) -> Manifest:
    if manifest.extra_path_grants or manifest.users or manifest.groups:
        raise ValueError("toolpen has no users or groups, and only its policy can grant a path")
    return manifest


def _in_a_new_folder(manifest: Manifest) -> Manifest:
    return manifest.model_copy(update={"root": tempfile.mkdtemp(prefix=_PREFIX, dir=SCRATCH)})


def _is_scratch(root: str) -> bool:
    folder, name = os.path.split(root)
    return folder == SCRATCH and name.startswith(_PREFIX)


def _is_ours(root: str) -> bool:
    """Anyone can make a folder of that name once ours is gone."""
    return os.path.lexists(root) and os.lstat(root).st_uid == os.geteuid()
