"""The proxy, beside a direct connection to the same server.

The same client runs in a sandbox and outside it, in turn. It asks for `localhost`, which the policy
lists under `host_ports`, so that all traffic stays on the loopback. The server sends from a file.
"""

import resource
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import Row, peak_mb
from scratch import Host, program

PEERS = Path(__file__).with_name("network_peers.py")
ROUNDS = 5
GIGABYTE = 10**9


def run(host: Host) -> Iterator[Row]:
    curl, python = program("curl", "curl"), program("python3", "python3")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(1024, most), most))
    Path("peers.py").write_text(PEERS.read_text())
    with host.start(sys.executable, "peers.py", "serve") as server:
        assert server.stdout
        port = int(server.stdout.readline())
        policy = host.root / "policy.toml"
        network = f'[network]\nmode = "allowlist"\nhost_ports = [{port}]'
        policy.write_text(f'version = 1\nextends = "workspace"\n{network}\n')
        with host.session("--policy", str(policy)) as session:

            def compare(command: str, option: str = "") -> tuple[float, float]:
                """The medians of the seconds that `command` prints, in milliseconds."""
                ours, theirs = [], []
                for _ in range(ROUNDS):
                    result = session.call("terminal", command=f"{command} {option}")
                    ours.append(float(result["output"]) * 1000)
                    theirs.append(float(host.spawn("/bin/sh", "-c", command)) * 1000)
                return statistics.median(ours), statistics.median(theirs)

            session.call("terminal", command="true")
            before = peak_mb(session.pid)
            get = f"{curl} -fsS -o /dev/null -w '%{{time_total}}' 127.0.0.1:{port}/{GIGABYTE}"
            for way, option in [
                ("CONNECT", "--noproxy '' --proxytunnel"),
                ("plain HTTP", "--noproxy ''"),
                ("`host_ports`", ""),
            ]:
                yield Row(f"1 GB by {way}", "directly", *compare(get, option), max_ratio=2)
            after = peak_mb(session.pid)
            yield Row("Peak resident after those", "the session before", after, before, unit="MB")
            ours, theirs = compare(f"{python} peers.py each {port}")
            work = "A new connection and request by CONNECT"
            yield Row(work, "directly", ours, theirs, max_figure=round(theirs + 1, 2))
            yield Row("500 at once", "directly", *compare(f"{python} peers.py together {port}"))
