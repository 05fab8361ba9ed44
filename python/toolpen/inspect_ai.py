"""A sandbox for Inspect: `Task(..., sandbox="toolpen")`, or `("toolpen", "policy.toml")`."""

import asyncio
import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from . import AsyncSession, Error
from ._adapters import SCRATCH, failed_start, status, text

# toolpen's limit for one stream.
_MAX_OUTPUT_BYTES = 32 << 20


@sandboxenv(name="toolpen")
class ToolpenSandboxEnvironment(SandboxEnvironment):
    """One sample's session, in a new folder that goes with it."""

    session: AsyncSession
    """For `take_rules()` or `audit()`."""

    def __init__(self, policy: str | None = None) -> None:
        super().__init__()
        self._folder = tempfile.TemporaryDirectory(prefix="toolpen-inspect-", dir=SCRATCH)
        self.session = AsyncSession(workspace=self._folder.name, entry="gateway", policy=policy)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Any, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if not isinstance(config, str | None):
            raise TypeError("the configuration of the toolpen sandbox is a policy's name or path")
        sandbox = cls(config)
        try:
            await sandbox.session.__aenter__()
        except BaseException:
            sandbox._folder.cleanup()
            raise
        return {"default": sandbox}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: Any,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            sandbox = environment.as_type(cls)
            await sandbox.session.close()
            await asyncio.to_thread(sandbox._folder.cleanup)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        await self._check(user)
        limit = min(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, _MAX_OUTPUT_BYTES)
        stdin = _bytes(input or b"")
        try:
            with _available():
                done = await self.session.exec(
                    cmd, cwd=cwd, env=env, stdin=stdin, timeout=timeout, max_output=limit
                )
        except FileNotFoundError as error:
            done = failed_start(error)
        stdout, stderr = text(done.stdout), text(done.stderr)
        if done.timed_out:
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, stdout + stderr, reason="command")
        if done.truncated:
            raise OutputLimitExceededError(f"{limit} bytes", stdout + stderr)
        return ExecResult(done.exit_code == 0, status(done), stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        await self._check(user)
        with _available():
            await self.session.write_bytes(file, _bytes(contents))

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> Any:
        await self._check(user)
        try:
            with _available():
                contents = await self.session.read_bytes(file)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError("100 MiB", None) from error
            raise
        if len(contents) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return contents.decode() if text else contents

    def default_polling_interval(self) -> float:
        return 0.2

    async def _check(self, user: str | None) -> None:
        if user is not None:
            own = await self.exec(["id", "-u" if user.isdecimal() else "-un"])
            if own.stdout.strip() != user:
                raise SandboxUserUnsupportedError(f"toolpen cannot act as the user {user!r}")


@contextmanager
def _available() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise SandboxUnavailableError(str(error)) from error


def _bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
