"""A backend for Deep Agents: `create_deep_agent(model, backend=ToolpenSandbox(session))`."""

import uuid

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._adapters import failed_start, status, text
from ._methods import Methods

_ERRORS = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


class ToolpenSandbox(BaseSandbox):
    """Runs in `session`, a `toolpen.Session` or a `toolpen.ray.Session`, which the caller closes.

    `timeout` is the seconds for a command that names none.
    """

    def __init__(self, session: Methods, *, timeout: int = 180) -> None:
        self.session = session
        self._timeout = timeout
        self._id = f"toolpen-{uuid.uuid4().hex}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        # To Deep Agents, 0 means no limit.
        seconds = (self._timeout if timeout is None else timeout) or None
        try:
            done = self.session.exec(["bash", "-c", command], timeout=seconds, merge_stderr=True)
        except OSError as error:
            done = failed_start(error)
        output, code = text(done.stdout + done.stderr), status(done)
        if done.timed_out:
            output, code = f"{output}\n[The command timed out after {seconds} seconds]", 124
        return ExecuteResponse(output=output, exit_code=code, truncated=done.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = [FileUploadResponse(path=path) for path, _ in files]
        for response, (path, content) in zip(responses, files, strict=True):
            try:
                self.session.write_bytes(_absolute(path), content)
            except OSError as error:
                response.error = _name(error)
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = [FileDownloadResponse(path=path) for path in paths]
        for response in responses:
            try:
                response.content = self.session.read_bytes(_absolute(response.path))
            except OSError as error:
                response.error = _name(error)
        return responses


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise NotADirectoryError(path)
    return path


def _name(error: OSError) -> str:
    names = (name for kind, name in _ERRORS.items() if isinstance(error, kind))
    return next(names, str(error))
