"""What the frameworks' adapters share: they all report a command as a shell would."""

from .results import Completed

# Not under /tmp, which a sandbox replaces.
SCRATCH = "/var/tmp"


def status(done: Completed) -> int:
    """128 + N after the signal N."""
    return 128 - done.exit_code if done.exit_code < 0 else done.exit_code


def text(output: bytes) -> str:
    return output.decode(errors="replace")


def failed_start(error: OSError) -> Completed:
    code = 127 if isinstance(error, FileNotFoundError) else 126
    return Completed(code, b"", f"{error.strerror}\n".encode(), False, False, [])
