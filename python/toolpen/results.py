"""The types of results. A tool's is a plain dict, with only the keys that apply."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict


class Denial(TypedDict):
    access: str
    target: str
    rule: str
    remedy: str


class Rule(TypedDict):
    path: str
    content: str


class Result(TypedDict, total=False):
    """What any tool may return. The call failed if `error` is there and is not None."""

    error: str | None
    denied: Denial
    rules: list[Rule]
    notifications: list[str]
    _warning: str


class TerminalResult(Result, total=False):
    output: str
    status: str
    exit_code_meaning: str
    session_id: str
    hint: str
    full_output_path: str
    truncation_note: str
    exit_code: int
    pid: int
    notify_on_complete: bool
    blocked: list[dict[str, Any]]
    watch_patterns: list[str]


class ProcessResult(Result, total=False):
    status: str
    session_id: str
    command: str
    output: str
    output_preview: str
    showing: str
    message: str
    timeout_note: str
    completion_reason: str
    termination_source: str
    full_output_path: str
    truncation_note: str
    exit_code: int
    pid: int
    uptime_seconds: int
    total_lines: int
    next_offset: int
    bytes_written: int
    processes: list[dict[str, Any]]
    blocked: list[dict[str, Any]]


class ReadFileResult(Result, total=False):
    content: str
    hint: str
    truncated_by: str
    mime_type: str
    total_lines: int
    file_size: int
    next_offset: int
    truncated: bool
    is_binary: bool
    is_image: bool
    extracted_document: bool
    truncated_lines: bool
    similar_files: list[str]
    base64_content: str


class WriteFileResult(Result, total=False):
    resolved_path: str
    bytes_written: int
    dirs_created: bool
    files_modified: list[str]
    lint: dict[str, Any]


class PatchResult(Result, total=False):
    diff: str
    resolved_path: str
    strategy: str
    _hint: str
    replacements: int
    success: bool
    files_modified: list[str]
    files_created: list[str]
    files_deleted: list[str]
    similar_files: list[str]
    lint: dict[str, Any]


class SearchFilesResult(Result, total=False):
    limit_reason: str
    hint: str
    _hint: str
    _omitted: str
    total_count: int
    next_offset: int
    truncated: bool
    matches: list[dict[str, Any]]
    files: list[str]
    counts: dict[str, int]


class ExecuteCodeResult(Result, total=False):
    status: str
    output: str
    warning: str
    exit_code: int
    tool_calls_made: int
    stdout_bytes_captured: int
    stdout_bytes_total: int
    stdout_bytes_omitted: int
    stdout_truncated: bool
    blocked: list[dict[str, Any]]
    duration_seconds: float


class TodoResult(Result, total=False):
    revision: int
    todos: list[dict[str, Any]]
    summary: dict[str, int]


class Context(TypedDict):
    """The start-up context. `text` is for the system prompt."""

    text: str
    warnings: list[str]
    max_chars: int
    files: list[dict[str, Any]]


class Expansion(Result, total=False):
    """`message` is the user's text with its references attached."""

    message: str
    original_message: str
    references: list[dict[str, Any]]
    warnings: list[str]
    injected_tokens: int
    expanded: bool
    blocked: bool


class Audit(TypedDict):
    """The path of the session's audit log, and the hash of its latest record."""

    log: str
    head: str


class AccessRequest(TypedDict):
    """What the agent asks for. `reason` is its own text, and `prompt` a question for a person."""

    access: Literal["host", "port", "read", "write"]
    target: str | int
    reason: str
    findings: list[str]
    ends_jobs: bool
    prompt: str


class Granted(TypedDict):
    """`ended_jobs` is None unless the grant took a new sandbox."""

    access: Literal["host", "port", "read", "write"]
    target: str | int
    is_new: bool
    policy_hash: str
    ended_jobs: list[str] | None


class Change(TypedDict):
    """`path` is relative to the workspace. `call` is None if no call made the change."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    call: int | None


class Omission(TypedDict):
    """A path that was left as it is, and why."""

    path: str
    reason: str


class Restored(TypedDict):
    """What a restore changed, what it could not write, and what checkpoints leave out."""

    restored: list[Change]
    conflicts: list[Omission]
    not_covered: list[Omission]


@dataclass(frozen=True)
class Completed:
    """How `exec` ended."""

    exit_code: int
    """-N after the signal N."""
    stdout: bytes
    stderr: bytes
    timed_out: bool
    truncated: bool
    """Whether a stream went on past `max_output`."""
    blocked: list[dict[str, Any]]
    """What the sandbox refused it."""
