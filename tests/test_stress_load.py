"""Many calls and many sessions on one server: every result is right, and nothing grows."""

import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from gateway import Gateway
from harness import DEADLINE, eventually, pids_running, write
from processes import family
from routes import SECRET
from stress import dice, report, size, verify_logs
from undoing import snapshot

CLIENTS = 32
# A keeper, a worker, and a spare bash and Python with a supervisor each.
PROCESSES_OF_A_SESSION = 6
# Allocators keep some of what a busy moment took, and the short form's warm-up is too short
# for that to level off.
SLACK_KB_PER_PROCESS = size(8192, 1024)


class Agent:
    """One client. Each call carries a mark of its own, which the result must show."""

    def __init__(self, host, name, call):
        self.name, self.call, self.dice, self.made = name, call, dice(name), Counter()
        self.path, self.text = f"{name}/note.txt", name
        self.file = host.write(self.path, f"{name}\n")

    def mix(self):
        files = {self.read: 30, self.write: 12, self.patch: 12, self.search: 15, self.refused: 5}
        return files | {self.terminal: 23, self.script: 3}

    def work(self, calls):
        mix = self.mix()
        for step in self.dice.choices(list(mix), list(mix.values()), k=calls):
            step(f"{self.name}-{self.made.total()}")
            self.made[step.__name__] += 1

    def read(self, _):
        assert self.call("read_file", path=self.path)["content"].strip() == f"1|{self.text}"

    def write(self, mark):
        result = self.call("write_file", path=self.path, content=f"{mark}\n")
        assert result["resolved_path"] == str(self.file) and self.file.read_text() == f"{mark}\n"
        self.text = mark

    def patch(self, mark):
        result = self.call("patch", path=self.path, old_string=self.text, new_string=mark)
        assert f"+{mark}\n" in result["diff"] and self.file.read_text() == f"{mark}\n"
        self.text = mark

    def search(self, _):
        matches = self.call("search_files", pattern=".", path=self.name)["matches"]
        assert matches == [{"path": self.path, "line": 1, "content": self.text}]

    def refused(self, mark):
        result = self.call("read_file", path=f"{self.name}/.env.{mark}")
        assert result["denied"]["target"].endswith(mark)

    def terminal(self, mark):
        status = self.dice.randrange(100)
        result = self.call("terminal", command=f"echo {mark} $(<{self.path}); exit {status}")
        assert (result["output"], result["exit_code"]) == (f"{mark} {self.text}", status)

    def script(self, mark):
        code = "from hermes_tools import read_file\n"
        code += f"print({mark!r}, read_file({self.path!r})['content'])"
        assert self.call("execute_code", code=code)["output"].strip() == f"{mark} 1|{self.text}"


class AgentWithGrants(Agent):
    """It also uses a credential route, and now and then needs one more folder."""

    def __init__(self, host, name, pen, grants):
        super().__init__(host, name, pen.call)
        self.outside, self.pen, self.grants = host.outside, pen, grants

    def mix(self):
        return super().mix() | {self.route: 10}

    def work(self, calls):
        for _ in range(self.grants):
            super().work(calls // self.grants)
            self.grant(f"{self.name}-{self.made.total()}")

    def route(self, mark):
        result = self.call("terminal", command=f"curl -sS $EXAMPLE_URL/hello?{mark}")
        assert result["output"] == "hello", result

    def grant(self, mark):
        folder = write(self.outside / mark / "note.txt", mark).parent
        write(folder / ".env", SECRET)
        command = f"cat {folder}/note.txt {folder}/.env"
        assert self.call("terminal", command=command)["exit_code"] == 1
        self.pen.request("toolpen/allow", access="read", target=str(folder))
        output = self.call("terminal", command=command)["output"]
        assert output.startswith(mark) and SECRET not in output, output


@pytest.fixture
def server(host, backend):
    # A worker is not dumpable, so only its namespace's root can count its descriptors.
    host.launcher = ["unshare", "--map-root-user"]
    host.env["TMPDIR"] = str(host.outside)
    host.write(".env", SECRET)
    return Gateway(host)


def census(host, server):
    pids = [server.process.pid, *family(server.process.pid)]
    found = Counter(processes=len(pids), temporary_files=len(os.listdir(host.outside)))
    for folder in (Path(f"/proc/{pid}") for pid in pids):
        with suppress(OSError, TypeError):
            # A supervisor is a fork, and would count its worker's memory again.
            if not re.match(r"Name:\t(supervisor|bash|python)", status := read(folder, "status")):
                found["memory_kb"] += int(re.search(r"RssAnon:\s*(\d+)", status)[1])
            found["descriptors"] += len(os.listdir(folder / "fd"))
            found["mounts"] += read(folder, "mountinfo").count("\n")
    return found


def read(folder, name):
    return (folder / name).read_text()


def at_rest(host, server, calls):
    """The census once each session has fresh spares, which would otherwise come and go."""
    for call in calls:
        call("terminal", command="true")
        call("execute_code", code="pass")

    def steady():
        before = census(host, server)
        time.sleep(0.3)
        has_spares = before["processes"] > PROCESSES_OF_A_SESSION * len(calls)
        return has_spares and before == census(host, server) and before

    return eventually(steady)


def assert_no_growth(host, server, calls, warm):
    allowed = warm + Counter(memory_kb=SLACK_KB_PER_PROCESS * (1 + 2 * len(calls)))
    end = time.monotonic() + DEADLINE / 4
    while (now := at_rest(host, server, calls)) - allowed and time.monotonic() < end:
        pass
    report(warm=warm, end=now)
    assert not now - allowed


def in_parallel(work, items, threads):
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, items))


def test_many_clients_get_their_own_results_and_nothing_grows(host, server):
    handles = [server.open() for _ in range(size(1, 7))]
    calls = [server.call, *(partial(server.call, session=handle) for handle in handles)]
    agents = [Agent(host, f"client{n}", calls[n % len(calls)]) for n in range(CLIENTS)]
    warm_up, legs, each = size((5, 1, 15), (300, 5, 625))
    in_parallel(lambda agent: agent.work(warm_up), agents, CLIENTS)
    warm, began = at_rest(host, server, calls), time.monotonic()
    # A leak climbs through every leg, where an allocator levels off.
    memory_kb = []
    for _ in range(legs):
        in_parallel(lambda agent: agent.work(each), agents, CLIENTS)
        memory_kb.append(census(host, server)["memory_kb"])
    seconds = round(time.monotonic() - began)
    report(calls=CLIENTS * legs * each, seconds=seconds, memory_kb=memory_kb)
    assert_no_growth(host, server, calls, warm)
    server.close()
    assert verify_logs(host) == {"closed": len(calls)}
    logs = [log.read_text() for log in host.home.glob(".toolpen/audit/*.jsonl")]
    made = sum((agent.made for agent in agents), Counter())
    for tool, step in {"write_file": "write", "patch": "patch", "search_files": "search"}.items():
        assert sum(log.count(f'"tool":"{tool}"') for log in logs) == made[step]
    assert all(log.count('"type":"call"') == log.count('"type":"outcome"') for log in logs)


def test_grants_routes_and_checkpoints_hold_among_other_calls(host, service, mechanism):
    pen = host.session(*host.routing("https://files.example.com/v1"))
    clients, rounds, grants, each = size((4, 2, 1, 15), (8, 5, 5, 250))
    agents = [AgentWithGrants(host, f"client{n}", pen, grants) for n in range(clients)]
    states = {}
    for _ in range(rounds):
        states[pen.request("toolpen/checkpoint")["mark"]] = snapshot(host.workspace)
        in_parallel(lambda agent: agent.work(each), agents, clients)
    assert snapshot(host.workspace) not in states.values()
    for mark, state in states.items():
        assert not pen.request("toolpen/restore", mark=mark)["conflicts"]
        assert snapshot(host.workspace) == state
    pen.close()
    made = sum((agent.made for agent in agents), Counter())
    assert len({it["line"] for it in service.requests}) == len(service.requests) == made["route"]
    assert len(host.audit("grant")) == clients * rounds * grants
    assert verify_logs(host) == {"closed": 1}
    report(calls=made.total(), routed=made["route"], grants=len(host.audit("grant")))


def test_sessions_come_and_go_and_leave_nothing(host, server):
    job = f"{host.root}/job"

    def visit(number):
        call = partial(server.call, session=(handle := server.open()))
        command = f"echo $MARK.; export MARK={number}; (exec -a {job} sleep 900) &"
        assert call("terminal", command=command)["output"] == "."
        assert call("terminal", command="echo $MARK")["output"] == str(number)
        assert "denied" in call("read_file", path=".env")
        assert not server.call("session_close", session=handle).get("error")

    warm_up, sessions = size(8, 200), size(16, 2000)
    in_parallel(visit, range(warm_up), 8)
    warm, began = at_rest(host, server, [server.call]), time.monotonic()
    in_parallel(visit, range(sessions), 8)
    report(sessions=sessions, seconds=round(time.monotonic() - began))
    assert not pids_running(job)
    assert_no_growth(host, server, [server.call], warm)
    assert verify_logs(host) == {"closed": warm_up + sessions, "open": 1}
    server.process.terminate()
    said = (server.said + server.process.stderr.read()).splitlines()
    assert len(said) == len(set(said)), "a line for each session would fill a pipe that is not read"
