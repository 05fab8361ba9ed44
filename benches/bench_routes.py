"""A credential route, beside a direct connection to the same server on the loopback.

Both sides speak plain HTTP. Behind a route to an HTTPS service, toolpen does the TLS that the
client would otherwise do.
"""

import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Row, median_ms
from scratch import Host, program

PEERS = Path(__file__).with_name("route_peers.py")
ROUNDS = 5
POLICY = """
version = 1
extends = "workspace"
[[credential]]
name = "bench"
url = "http://127.0.0.1:{port}"
secret.env = "KEY"
allow = ["GET /models"]
url_variable = "URL"
token_variable = "KEY"
"""


def run(host: Host) -> Iterator[Row]:
    ask = f"{program('python3', 'python3')} peers.py ask"
    Path("peers.py").write_text(PEERS.read_text())
    host.env["KEY"] = "made-up-key"
    with host.start(sys.executable, "peers.py", "serve") as server:
        assert server.stdout
        port, policy = int(server.stdout.readline()), host.root / "policy.toml"
        policy.write_text(POLICY.format(port=port))
        routed, direct = [], []
        with host.session("--policy", str(policy)) as session:
            for _ in range(ROUNDS):
                routed.append(float(session.call("terminal", command=f"{ask} $URL $KEY")["output"]))
                direct.append(float(host.spawn(*ask.split(), f"http://127.0.0.1:{port}", "key")))
    ours, theirs = (statistics.median(it) * 1000 for it in (routed, direct))
    work = "A request by a credential route, on a kept connection"
    yield Row(work, "directly", ours, theirs, max_figure=round(theirs + 1, 2))

    def start(name: str) -> bytes:
        return host.spawn(host.toolpen, "--policy", name, "run", "true")

    for work, name in [("a route", str(policy)), ("an allow list", "online")]:
        times = median_ms(partial(start, name), partial(start, "workspace"), rounds=30)
        yield Row(f"`run true` with {work}", "without", *times)
