"""What the package raises."""

from .results import Denial


class Error(Exception):
    """toolpen could not start, has ended, or refused a request. A tool's failure is a result."""


class BadRequest(Error):
    """The request was not understood, so nothing ran and the session goes on."""


class Denied(PermissionError):
    """The policy refused `exec`, `read_bytes` or `write_bytes`."""

    denied: Denial
    """The rule, and what would lift it."""
