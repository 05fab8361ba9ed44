"""A workspace for Pydantic AI: `Agent(model, capabilities=[ToolpenWorkspace("shop")])`."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    Workspace,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from . import AsyncSession, Error
from ._adapters import failed_start, status, text
from ._errors import BadRequest
from ._server import StrPath

_MAX_OUTPUT_BYTES = 10 << 20


class ToolpenBackend:
    """The folder `workspace`, under a policy. The other keywords are those of `toolpen.Session`."""

    def __init__(self, workspace: StrPath, **options: Any) -> None:
        is_remote = "command" in options or "url" in options
        folder = os.fspath(workspace) if is_remote else os.path.abspath(workspace)
        self._options: dict[str, Any] = ({} if "url" in options else {"entry": "gateway"}) | options
        self._options["workspace"] = folder
        self._own_ref = WorkspaceRef(provider="toolpen", id=folder)
        self._session = AsyncSession(**self._options)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._working_dir: str | None = None
        self.ref: WorkspaceRef | None = None
        # Given commands alone, Pydantic AI does these file operations by the shell.
        self._shell = Workspace(SimpleNamespace(run=self.run, working_dir=self.working_dir))

    @property
    def session(self) -> AsyncSession:
        """The toolpen session, for `take_rules()` or `context()`. Each event loop gets its own."""
        loop = asyncio.get_running_loop()
        if self._loop not in (None, loop):
            self._session = AsyncSession(**self._options)
        self._loop = loop
        return self._session

    async def aclose(self) -> None:
        """Ends the session's processes. The folder stays."""
        await self._session.close()

    @contextmanager
    def _in_use(self) -> Iterator[AsyncSession]:
        self.ref = self._own_ref
        try:
            yield self.session
        except BadRequest as error:
            raise ValueError(str(error)) from error
        except Error as error:
            raise WorkspaceUnavailableError(str(error)) from error

    async def working_dir(self) -> str:
        if self._working_dir is None:
            self._working_dir = (await self.run("pwd -P", shell=True)).stdout.removesuffix("\n")
        return self._working_dir

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        validate_timeout(timeout)
        if isinstance(command, str) != shell:
            raise TypeError("a string needs `shell=True`, and a list of words `shell=False`")
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        with self._in_use() as pen:
            try:
                done = await pen.exec(argv, env=env, timeout=timeout, max_output=_MAX_OUTPUT_BYTES)
            except OSError as error:
                done = failed_start(error)
        output = {"stdout": text(done.stdout), "stderr": text(done.stderr)}
        if done.timed_out:
            raise WorkspaceTimeoutError(f"the command ran for over {timeout} seconds", **output)
        if done.truncated:
            message = "the command printed over 10 MiB; send its output to a file"
            raise WorkspaceOutputLimitError(message, limit=_MAX_OUTPUT_BYTES, **output)
        return CommandResult(exit_code=status(done), **output)

    async def read_bytes(self, path: str) -> bytes:
        with self._in_use() as pen:
            return await pen.read_bytes(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        with self._in_use() as pen:
            await pen.write_bytes(path, data)

    async def stat(self, path: str) -> FileEntry:
        return await self._shell.stat(path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return list(await self._shell.list_dir(path))

    async def make_dir(self, path: str) -> None:
        await self._shell.make_dir(path)

    async def remove(self, path: str) -> None:
        await self._shell.remove(path)

    async def realpath(self, path: str) -> str:
        return str(await self._shell.realpath(path))

    async def exists(self, path: str) -> bool:
        return bool(await self._shell.exists(path))


class ToolpenWorkspace(AbstractCapability[Any]):
    """Gives an agent's runs one `ToolpenBackend`, which takes the same arguments."""

    def __init__(self, workspace: StrPath, **options: Any) -> None:
        super().__init__()
        self.backend = ToolpenBackend(workspace, **options)

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> ToolpenBackend | None:
        # A ref in a message history must not point the agent at another folder.
        return self.backend if ref in (None, self.backend._own_ref) else None
