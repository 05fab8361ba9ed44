"""A network of the test's own, with no route out, its own resolver, and the test's servers.

Its addresses in 203.0.113.0/24, a range kept for documentation, stand for public hosts.
"""

import json
import subprocess
import sys
from pathlib import Path

from harness import DEADLINE, write

PUBLIC, OTHER_PUBLIC = "203.0.113.10", "203.0.113.11"
NAMES = {
    "files.example.com": PUBLIC,
    "a.b.example.org": PUBLIC,
    "other.example.net": OTHER_PUBLIC,
    "loop.example.com": "127.0.0.1",
    "localhost": "127.0.0.1",
}
SETUP = """
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
for address in {addresses}; do ip address add $address/32 dev lo; done
for name in hosts resolv.conf nsswitch.conf; do mount --bind {etc}/$name /etc/$name; done
echo ready
exec cat
"""
SERVERS = Path(__file__).with_name("servers.py")


class Network:
    """From now on, `host` runs toolpen in here."""

    def __init__(self, host):
        self.host, self.etc = host, host.root / "etc"
        self.resolve(NAMES)
        write(self.etc / "resolv.conf", "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
        write(self.etc / "nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
        script = SETUP.format(addresses=f"{PUBLIC} {OTHER_PUBLIC}", etc=self.etc)
        self.enter, self._processes = [], []
        holder = self.start("unshare", "-Urnm", "sh", "-ec", script)
        assert holder.stdout.readline() == "ready\n"
        self.enter = ["nsenter", f"-t{holder.pid}", "-U", "-n", "-m", "--preserve-credentials"]
        # Entering a mount namespace leaves the directory.
        self.enter = ["sh", "-c", f'exec {" ".join(self.enter)} env -C "$PWD" "$@"', "sh"]
        host.launcher[:0] = self.enter

    def resolve(self, names):
        """What names mean in here, from now on."""
        write(self.etc / "hosts", "".join(f"{at} {name}\n" for name, at in names.items()))

    def start(self, *command, **options):
        """Starts a program in here, outside any sandbox. It is ended with the test."""
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        command = [*self.enter, *map(str, command)]
        self._processes.append(subprocess.Popen(command, text=True, **pipes, **options))
        return self._processes[-1]

    def run(self, *command):
        command = [*self.enter, *map(str, command)]
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)

    def serve(self, kind, address, port, *arguments):
        """Starts one of `servers.py`. Returns a function that lists the requests it has had."""
        log = write(self.host.root / f"served-{len(self._processes)}.jsonl")
        server = self.start(sys.executable, "-I", SERVERS, kind, address, port, log, *arguments)
        assert server.stdout.readline() == "ready\n"
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.communicate()
