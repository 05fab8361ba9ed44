"""The file tools on 200 lines, beside MCP's own filesystem server, which has no sandbox.

One bare client drives both, and is timed from encoding a request to decoding its answer. Each
write and each edit changes the file.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial

from measure import AGENT_PAUSE, Action, Row, as_an_agent, median_ms
from scratch import CannotMeasure, Host, Session, program

TEXT = "".join(f"line {n} of ordinary length, as source files have\n" for n in range(200))
WORDS = ("line 100 of", "row 100 of")


def run(host: Host) -> Iterator[Row]:
    script = os.path.realpath(program("mcp-server-filesystem", "npm"))
    command = (program("node", "nodejs"), script, str(host.workspace))
    mine, other = (str(host.workspace / name) for name in ("ours.txt", "theirs.txt"))
    with host.session() as session, host.start(*command, quiet=True) as process:
        peer = Session(process)
        works = {
            "write_file": (
                in_turn(
                    session, "write_file", lambda old, _: {"path": mine, "content": old[:3] + TEXT}
                ),
                in_turn(
                    peer, "write_file", lambda old, _: {"path": other, "content": old[:3] + TEXT}
                ),
            ),
            "read_file": (
                in_turn(session, "read_file", lambda *_: {"path": mine}),
                in_turn(peer, "read_text_file", lambda *_: {"path": other}),
            ),
            "patch": (
                in_turn(
                    session,
                    "patch",
                    lambda old, new: {"path": mine, "old_string": old, "new_string": new},
                ),
                in_turn(
                    peer,
                    "edit_file",
                    lambda old, new: {"path": other, "edits": [{"oldText": old, "newText": new}]},
                ),
            ),
        }
        for tool, (ours, theirs) in works.items():
            yield from as_an_agent(f"`{tool}`, 200 lines", "server-filesystem", ours, theirs, 0.5)
        ping, read = partial(session.request, "ping"), works["read_file"][1]
        times = median_ms(ping, read, rounds=100, pause=AGENT_PAUSE)
        yield Row("An MCP `ping`, which does no work", "server-filesystem's read", *times)


def in_turn(server: Session, tool: str, arguments: Callable[[str, str], object]) -> Action:
    """Calls `tool` with the two words one way round, then the other."""
    calls = itertools.cycle([arguments(*WORDS), arguments(*reversed(WORDS))])

    def call() -> None:
        if (reply := server.request("tools/call", name=tool, arguments=next(calls))).get("isError"):
            raise CannotMeasure(f"{tool} failed: {reply}")

    return call
