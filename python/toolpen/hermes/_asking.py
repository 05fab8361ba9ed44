"""The tool `request_access`, whose question comes in Hermes' own approval prompt."""

from importlib import import_module

_TITLE = "toolpen: widen this session's sandbox"

SCHEMA = {
    "name": "request_access",
    "description": "Ask the user for one host, host port or path that the sandbox refused and the "
    "task needs. Ask for as little as will do. A refusal is final.",
    "parameters": {
        "type": "object",
        "properties": {
            "access": {"type": "string", "enum": ["host", "port", "read", "write"]},
            "target": {
                "type": "string",
                "description": "A host, a localhost port, or a full path.",
            },
            "reason": {"type": "string", "description": "One sentence for the user."},
        },
        "required": ["access", "target", "reason"],
    },
}


def is_enabled() -> bool:
    settings = import_module("hermes_cli.config").load_config()
    for key in ("plugins", "entries", "toolpen", "ask"):
        settings = (settings or {}).get(key)
    return settings is True


def is_approved(question: str) -> bool:
    """Neither route is skipped by `--yolo`, and neither remembers an answer."""
    approval = import_module("tools.approval")
    # The interactive screen answers only through the callback that it has set for this thread.
    if callback := import_module("tools.terminal_tool")._get_approval_callback():
        choice = approval.prompt_dangerous_approval(
            question, _TITLE, allow_permanent=False, approval_callback=callback
        )
        return choice in ("once", "session")
    return bool(approval.request_elicitation_consent(question, _TITLE) == "accept")
