"""The set-ups in docs/clients.md, and a way to run a real client with one."""

import re
import subprocess
from pathlib import Path

from harness import BINARY, DEADLINE, REPO


def snippets(heading, page="clients.md"):
    """The text of each fenced block under this heading."""
    page = (REPO / "docs" / page).read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```$", section, re.DOTALL | re.MULTILINE)


def start_client(net, *command, **env):
    """Starts it in the workspace, with the scratch home, no route out and toolpen on the PATH."""
    host = net.host
    env = host.env | {"PATH": f"{Path(BINARY).parent}:{host.env['PATH']}"} | env
    client = subprocess.Popen(
        [*net.enter, *map(str, command)],
        cwd=host.workspace,
        env=env,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    host.on_close(client.kill)
    return client


def finish(client):
    output, _ = client.communicate(timeout=3 * DEADLINE)
    assert client.returncode == 0 and "Done." in output, output
