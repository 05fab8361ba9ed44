"""Drives the real binary, in a scratch home with a scratch workspace."""

import itertools
import json
import os
import subprocess
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import hosts
from jsonschema import Draft202012Validator

REPO = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("TOOLPEN_BIN", str(REPO / "target/debug/toolpen"))
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Generous: it is there to catch a hang, not to measure.
DEADLINE = int(os.environ.get("TOOLPEN_TEST_DEADLINE", 60))
OUTPUT_SCHEMAS = {}
# What a policy with a network must do without, to start on every kind of host.
OPTIONAL = ["private-root", "secret-masks", "protected-paths", "private-storage", "loopback"]
OPTIONAL += ["private-proc", "signals", "network-addresses"]


def write(path, content=""):
    """Writes text or bytes exactly as given, making the folders above."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def eventually(condition):
    """Waits until `condition()` is true, and returns its value."""
    end = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.02)
    return value


def pids_running(text):
    """The host's pids of the live processes whose command line holds `text`."""
    found = []
    # Not a glob, which fails when a process ends under it.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if text.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" "):
                found.append(int(pid))
        except OSError:
            continue
    return found


class Host:
    """A scratch machine: `home/`, `workspace/` (where toolpen is launched) and `outside/`."""

    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.workspace = root / "workspace"
        self.outside = root / "outside"
        for folder in (self.home, self.workspace, self.outside):
            folder.mkdir()
        self.env = {"HOME": str(self.home), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        self.flags = []
        self.kind = "full"
        self.launcher = []
        self._closers = []

    def become(self, kind):
        """From now on toolpen runs on that kind of host. A second kind adds to the first."""
        self.kind = kind
        self.launcher += hosts.launcher(kind)
        return self

    def write(self, name, content=""):
        return write(self.workspace / name, content)

    def policy(self, body, name="policy.toml", extends="workspace"):
        """Writes a policy outside the workspace, and returns the flags that choose it."""
        path = write(self.root / name, f'version = 1\nextends = "{extends}"\n{body}\n')
        return ["--policy", str(path)]

    def allowing(self, *hosts, more=""):
        """The flags of a policy with this allow list. `more` goes on under `[network]`."""
        return self.policy(f'[network]\nmode = "allowlist"\nallow = {json.dumps(hosts)}\n{more}')

    def routing(self, url, more="", secret='{ env = "EXAMPLE_KEY" }'):
        """The flags of a policy with one credential, at $EXAMPLE_URL. `more` goes on under it."""
        optional = f"[sandbox]\noptional = {json.dumps(OPTIONAL)}\n"
        named = f'name = "example"\nurl = "{url}"\nsecret = {secret}\nurl_variable = "EXAMPLE_URL"'
        return self.policy(f"{optional}[[credential]]\n{named}\n{more}")

    def audit(self, *kinds):
        """The records of these types in the newest audit log."""
        lines = max((self.home / ".toolpen/audit").glob("*.jsonl")).read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["type"] in kinds]

    def git(self, *args, cwd=None):
        """Runs git on the host, as a user who has a name."""
        identity = self.home / ".gitconfig"
        if not os.path.lexists(identity):
            write(identity, "[user]\nname = Test\nemail = test@example.com\n")
        command = ["git", "-c", "init.defaultBranch=main", *map(str, args)]
        return subprocess.check_output(command, cwd=cwd or self.workspace, env=self.env, text=True)

    def commit_all(self, cwd=None):
        """Commits everything, in a new repository if there is none yet."""
        self.git("init", "-q", cwd=cwd)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-q", "--allow-empty", "-m", "work", cwd=cwd)

    def popen(self, *args, cwd=None, **options):
        command = [*self.launcher, BINARY, *self.flags, *map(str, args)]
        return subprocess.Popen(command, cwd=cwd or self.workspace, env=self.env, **options)

    def toolpen(self, *args, stdin="", **options):
        """Runs toolpen to its end."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with self.popen(*args, text=True, **pipes, **options) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=DEADLINE)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def sh(self, script, *flags, **options):
        """`toolpen run` of a bash script."""
        return self.toolpen(*flags, "run", "--", "bash", "-c", script, **options)

    def call(self, tool, *flags, cwd=None, **arguments):
        """`toolpen call`: one tool call in a fresh session."""
        run = self.toolpen(*flags, "call", tool, stdin=json.dumps(arguments), cwd=cwd)
        assert run.returncode in (0, 1), run.stderr
        return json.loads(run.stdout)

    def session(self, *flags, **options):
        """One session, over `toolpen mcp`. It is closed when the test ends."""
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        client = Client(self.popen(*flags, "mcp", **pipes, **options))
        self.on_close(client.close)
        return client.initialize()

    def on_close(self, close):
        self._closers.append(close)

    def close(self):
        while self._closers:
            self._closers.pop()()


class Client:
    """A bare MCP client, so that tests can also send what a polite one would not."""

    def __init__(self, process):
        self.process = process
        self.unsolicited = []
        self._ids = itertools.count(1)
        self._pending = {}
        self._writing = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if waiter := self._pending.pop(message.get("id"), None):
                waiter.set_result(message)
            else:
                self.unsolicited.append(message)
        while self._pending:
            self._pending.popitem()[1].set_exception(EOFError("toolpen closed its output"))

    def send_raw(self, line):
        with self._writing:
            self.process.stdin.write(line + b"\n")
            self.process.stdin.flush()

    def notify(self, method, **params):
        self.send_raw(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def start(self, method, /, **params):
        """Sends a request, and returns a future of the whole response. The future has an `id`."""
        waiter = Future()
        waiter.id = next(self._ids)
        self._pending[waiter.id] = waiter
        message = {"jsonrpc": "2.0", "id": waiter.id, "method": method, "params": params}
        self.send_raw(json.dumps(message).encode())
        return waiter

    def request(self, method, /, **params):
        response = self.start(method, **params).result(DEADLINE)
        assert "result" in response, response
        return response["result"]

    def initialize(self):
        self.server = self.request(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": "tests", "version": "0"},
        )
        self.notify("notifications/initialized")
        for tool in [] if OUTPUT_SCHEMAS else self.request("tools/list")["tools"]:
            if schema := tool.get("outputSchema"):
                closed = schema | {"additionalProperties": False}
                OUTPUT_SCHEMAS[tool["name"]] = Draft202012Validator(closed)
        return self

    def start_call(self, tool, /, **arguments):
        waiter = self.start("tools/call", name=tool, arguments=arguments)
        waiter.tool = tool
        return waiter

    def finish_call(self, waiter):
        """The result object, with each rule's text put back from its own block."""
        response = waiter.result(DEADLINE)
        assert "result" in response, response
        first, *others = response["result"]["content"]
        result = json.loads(first["text"])
        texts = [block["text"] for block in others if block["type"] == "text"]
        for rule, text in zip(result.get("rules", []), texts, strict=True):
            heading, _, rule["content"] = text.partition("\n")
            assert heading == f"[Subdirectory context discovered: {rule['path']}]"
        assert response["result"]["structuredContent"] == result
        self.check_against_schema(waiter.tool, result)
        return result

    def check_against_schema(self, tool, result):
        """Every result of every test must have only the keys and types that its tool declares."""
        if tool in OUTPUT_SCHEMAS:
            OUTPUT_SCHEMAS[tool].validate(result)

    def call(self, tool, /, **arguments):
        return self.finish_call(self.start_call(tool, **arguments))

    def cancel(self, waiter):
        self.notify("notifications/cancelled", requestId=waiter.id)

    def terminal(self, command, **arguments):
        return self.call("terminal", command=command, **arguments)

    def close(self):
        try:
            self.process.stdin.close()
            self.process.wait(DEADLINE)
        except BrokenPipeError:
            pass
        finally:
            self.process.kill()
