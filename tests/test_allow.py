"""`toolpen sessions` and `toolpen allow`: grants to a session that is running."""

import json
import re
import shlex
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, OPTIONAL, eventually, pids_running, write
from netns import OTHER_PUBLIC, PUBLIC

SECRET = "made-up-secret"
CURL = "curl -sS -m 30"
SET_STATE = "mkdir -p sub && cd sub && export KEPT=é && greet() { echo hi; }"
SHOW_STATE = 'echo "${PWD##*/} $KEPT $(greet)"'


@pytest.fixture
def data(host):
    write(host.outside / "data/.env", f"KEY={SECRET}\n")
    return write(host.outside / "data/a.txt", "granted").parent


def allow(host, *words, status=0, **options):
    run = host.toolpen("allow", *words, **options)
    assert run.returncode == status, run.stderr
    return run


def paste(host, denial):
    """Runs the remedy's command in a shell, as a user would."""
    [command] = re.findall(r"`(toolpen [^`]*)`", denial["remedy"])
    env = host.env | {"PATH": f"{Path(BINARY).parent}:{host.env['PATH']}"}
    subprocess.run([*host.launcher, "sh", "-c", command], cwd=host.workspace, env=env, check=True)


def start_work(pen):
    """Gives the session a directory, an export, a function, a task and a job. Returns the job."""
    pen.terminal(SET_STATE)
    pen.call("todo", todos=[{"id": "1", "content": "go on", "status": "pending"}])
    return pen.terminal("sleep 86433", background=True)["session_id"]


def job_outlived(pen, job):
    """Checks the rest of what `start_work` gave it."""
    assert pen.terminal(SHOW_STATE)["output"] == "sub é hi"
    assert pen.call("todo")["todos"][0]["content"] == "go on"
    return pen.call("process", action="poll", session_id=job).get("status") == "running"


def test_a_folder_opens_for_reading_and_then_for_writing(host, data, any_kind):
    pen = host.session()
    job, has_mounts = start_work(pen), any_kind in ("full", "masked-proc", "no-landlock")
    assert pen.terminal(f"cat {data}/a.txt")["exit_code"] == 1
    said = allow(host, "read", "../outside/data").stderr
    assert (job in said and "jobs end" in said) != has_mounts
    first = pen.terminal(f"cat {data}/a.txt")
    assert first["output"] == "granted" and "has granted read" in str(first["notifications"])
    assert "granted" in pen.call("read_file", path=f"{data}/a.txt")["content"]
    assert job_outlived(pen, job) == has_mounts
    assert pen.terminal(f"touch {data}/new")["exit_code"] == 1
    paste(host, pen.call("write_file", path=f"{data}/b.txt", content="b")["denied"])
    assert pen.terminal(f"touch {data}/new")["exit_code"] == 0
    assert not pen.call("write_file", path=f"{data}/b.txt", content="b").get("error")
    assert sorted(it.name for it in data.iterdir()) == [".env", "a.txt", "b.txt", "new"]
    assert "denied" in pen.call("read_file", path=f"{data}/.env")
    if any_kind != "landlock-only":
        assert SECRET not in pen.terminal(f"cat {data}/.env; echo >> {data}/.env")["output"]
        assert (data / ".env").read_text() == f"KEY={SECRET}\n"


def test_a_host_and_a_port_open_in_a_session_without_a_network(host, net, mechanism):
    net.serve("web", PUBLIC, 80), net.serve("web", OTHER_PUBLIC, 80)
    net.serve("web", "127.0.0.1", 8123)
    host.env["PIP_INDEX_URL"] = "http://files.example.com/simple"
    pen = host.session()
    job = start_work(pen)
    paste(host, pen.terminal(f"{CURL} files.example.com")["blocked"][0])
    fetched = pen.terminal(f"{CURL} files.example.com; echo $PIP_INDEX_URL")["output"]
    assert fetched.split("\n") == [f"page of {PUBLIC}", host.env["PIP_INDEX_URL"]]
    for url, page in [("other.example.net", OTHER_PUBLIC), ("localhost:8123", "127.0.0.1")]:
        refused = pen.terminal(f"{CURL} {url}")
        assert "page of" not in refused["output"]
        paste(host, refused["blocked"][0])
        assert pen.terminal(f"{CURL} {url}")["output"] == f"page of {page}"
    if mechanism == "mounts":
        allow(host, "host", PUBLIC)
        for url in ["files.example.com", PUBLIC]:
            assert pen.terminal(f"{CURL} --noproxy '*' {url}")["output"] == f"page of {PUBLIC}"
    assert job_outlived(pen, job)
    assert "host_ports" in [it["via"] for it in host.audit("connect")]


def test_without_a_broker_a_host_needs_the_policy_to_accept_the_loss(host, net):
    net.serve("web", PUBLIC, 80)
    pen = host.become("landlock-only").session()
    job = start_work(pen)
    assert "network-addresses" in allow(host, "host", "files.example.com", status=2).stderr
    assert job_outlived(pen, job)
    pen.close()
    pen = host.session(*host.policy(f"[sandbox]\noptional = {json.dumps(OPTIONAL)}"))
    allow(host, "host", "files.example.com")
    assert pen.terminal(f"{CURL} files.example.com")["output"] == f"page of {PUBLIC}"


def test_secrets_are_hidden_before_a_folder_opens(host, data):
    """A job reads without pause, and the secret is the last thing that the scan would come to."""
    for number in range(500):
        (data / f"m/{number}").mkdir(parents=True)
    secrets = [write(data / f"{name}/.env", SECRET) for name in ("a", "m/250", "z")]
    script = f"""
import os
seen, paths = set(), {list(map(str, [data / "a.txt", *secrets]))}
open("polling", "w")
while not os.path.exists("stop"):
    for path in paths:
        try: seen.add(open(path).read())
        except OSError: pass
print(seen)
"""
    pen = host.session()
    job = pen.terminal(f"python3 -c {shlex.quote(script)}", background=True)["session_id"]
    eventually((host.workspace / "polling").exists)
    allow(host, "read", data)
    pen.terminal("sleep 0.2; touch stop")
    seen = pen.call("process", action="wait", session_id=job)["output"]
    assert "granted" in seen and SECRET not in seen
    late = write(data / "m/7/.env.local", SECRET)
    assert SECRET not in pen.terminal(f"cat {late}")["output"]


@pytest.mark.parametrize("access", ["read", "write"])
def test_a_running_call_does_not_own_the_secrets_of_a_new_folder(host, data, access):
    pen = host.session()
    wait = "touch began; until [ -e stop ]; do sleep 0.02; done"
    call = pen.start_call("terminal", command=f"{wait}; cat {data}/a.txt {data}/.env*")
    eventually((host.workspace / "began").exists)
    allow(host, access, data)
    if access == "read":
        late = write(data / ".env.local", SECRET)
        assert SECRET not in pen.terminal(f"cat {late}")["output"]
    host.write("stop")
    seen = pen.finish_call(call)["output"]
    assert "granted" in seen and SECRET not in seen


def test_a_grant_lifts_no_deny_protect_or_blocklist(host, data, mechanism):
    write(host.home / ".ssh/id_ed25519", SECRET), write(data / "vault/key", SECRET)
    write(data / "ci/run", "kept"), host.write(".env", SECRET), host.commit_all(cwd=data)
    flags = host.policy(f'[filesystem]\ndeny = ["{data}/vault"]\nprotect = ["{data}/ci"]')
    pen = host.session(*flags)
    (host.workspace / "door").symlink_to(data)
    forbidden = [("read", "~/.ssh"), ("read", ".env"), ("read", data / "vault"), ("read", "door")]
    forbidden += [("write", data / "ci"), ("write", flags[1]), ("write", "~/.toolpen")]
    for access, path in forbidden:
        allow(host, access, path, status=1)
    assert (
        "toolpen allow" not in pen.call("read_file", path="~/.ssh/id_ed25519")["denied"]["remedy"]
    )
    # Around the folder and the workspace, whose rules must all still hold.
    write(data / ".env.local", SECRET)
    allow(host, "write", data)
    ran = pen.terminal(f"cd {data}; cat vault/key .env.local; echo > ci/run; mv ci moved; touch ok")
    assert SECRET not in ran["output"] and (data / "ci/run").read_text() == "kept"
    assert (data / "ok").exists()
    allow(host, "write", host.root)
    files = f"{flags[1]} {host.home}/.toolpen/config.yaml {data}/ci/run"
    script = (
        f"cat .env {host.home}/.ssh/* {data}/vault/key; tee {files} < {data}/a.txt; touch ../ok"
    )
    assert SECRET not in pen.terminal(script, workdir=str(host.workspace))["output"]
    assert (host.root / "ok").exists() and (data / "ci/run").read_text() == "kept"
    assert "granted" not in Path(flags[1]).read_text()
    assert not (host.home / ".toolpen/config.yaml").exists()


def test_a_folder_around_the_workspace_keeps_the_jobs_and_the_masks(host):
    shop, other = host.workspace / "shop", host.write("other/a.txt", "granted").parent
    for folder in (shop, other):
        write(folder / "main.py"), host.commit_all(cwd=folder), write(folder / ".env", SECRET)
    pen = host.session("--workspace", shop)
    job = start_work(pen)
    for access in ("read", "write"):
        allow(host, access, host.workspace, cwd=shop)
        script = "cat other/a.txt */.env; touch shop/ok; "
        script += "for r in shop other; do touch $r/.git/hooks/x; done"
        ran = pen.terminal(f"(cd {host.workspace}; {script})")
        assert "granted" in ran["output"] and SECRET not in ran["output"]
        assert (shop / "ok").exists() and not list(host.workspace.glob("*/.git/hooks/x"))
        assert "_warning" not in ran
    assert job_outlived(pen, job)


def test_landlock_allows_a_write_outside_the_private_folders_or_the_sandbox_starts_anew(host, net):
    """/mnt is replaced in the test's own mount namespace, as a folder that no sandbox has."""
    assert not net.run("sh", "-c", "mount -t tmpfs none /mnt && mkdir -p /mnt/a/b /mnt/c").stderr
    pen = host.session()
    job = start_work(pen)
    for access, path in [("read", "/mnt/a"), ("write", "/mnt/a/b"), ("write", "/mnt/c")]:
        assert not allow(host, access, path).stderr
    assert pen.terminal("touch /mnt/a/b/x /mnt/c/x && ! touch /mnt/a/x")["exit_code"] == 0
    assert job_outlived(pen, job)
    assert job in allow(host, "write", "/mnt").stderr
    assert pen.terminal("touch /mnt/x /mnt/a/x")["exit_code"] == 0 and not job_outlived(pen, job)
    assert not pids_running("sleep 86433")


def test_a_file_opens_by_its_link_and_an_odd_name_stays_text(host, mechanism):
    real = write(host.outside / 'real/it\'s $(touch ran) "e\u0301".txt', "granted")
    (host.outside / "link").symlink_to(real.parent)
    host.flags += ["--home", str(host.root / "my profiles")]
    pen = host.session()
    paste(host, pen.call("read_file", path=str(real))["denied"])
    assert pen.terminal(f"cat {shlex.quote(str(real))}")["output"] == "granted"
    write(real.parent / "b", "linked")
    allow(host, "read", host.outside / "link/b")
    assert pen.terminal(f"cat {host.outside}/link/b")["output"] == "linked"
    assert not (host.workspace / "ran").exists()


def test_fixed_and_the_floor_forbid_grants(host, data):
    floor = host.root / "floor.toml"
    host.env["TOOLPEN_FLOOR"] = str(write(floor, "version = 1\n"))
    pen = host.session(*host.policy("[sandbox]\nfixed = true"))
    assert "sandbox.fixed" in allow(host, "read", data, status=1).stderr
    assert "toolpen allow" not in pen.call("read_file", path=f"{data}/a.txt")["denied"]["remedy"]
    pen.close()
    write(floor, "version = 1\n[sandbox]\nlive_grants = false")
    pen = host.session()
    assert "live_grants" in allow(host, "port", 9, status=1).stderr
    pen.close()
    write(
        floor,
        f'version = 1\n[filesystem]\ndeny = ["{data}"]\n[network]\nallow = ["a.example.com:443"]',
    )
    host.session()
    for words in [
        ("read", data),
        ("port", 9),
        ("host", "*.example.com"),
        ("host", "a.example.com:80"),
    ]:
        assert "floor" in allow(host, *words, status=1).stderr
    allow(host, "host", "a.example.com:443")


def test_each_grant_is_logged_with_its_giver_and_the_new_hash(host, data, backend):
    pen = host.session()
    first = json.loads(allow(host, "read", data, "--json").stdout)
    assert not json.loads(allow(host, "read", data / "a.txt", "--json").stdout)["is_new"]
    second = pen.request("toolpen/allow", access="host", target="Files.Example.com.")
    allow(host, "read", "~/.ssh", status=1)
    records = [
        (it["target"], it["by"], it["status"], it["policy_hash"]) for it in host.audit("grant")
    ]
    assert records == [
        (str(data), "command", "granted", first["policy_hash"]),
        ("files.example.com", "program", "granted", second["policy_hash"]),
        ("~/.ssh", "command", "refused", second["policy_hash"]),
    ]
    assert len({host.audit("start")[0]["policy_hash"], *(it[3] for it in records)}) == 3
    assert f"grant read {data} by command -> granted" in host.toolpen("audit", "show").stdout
    pen.close()
    assert host.toolpen("audit", "verify").returncode == 0


def test_the_session_is_found_by_its_workspace_or_its_id(host, data):
    def listed():
        return json.loads(host.toolpen("sessions", "--json").stdout)["sessions"]

    # Too long for a socket's address.
    host.flags += ["--home", str(host.root / ("profiles" * 12))]
    assert "no session" in allow(host, "read", data, status=2).stderr
    first, second = host.session(), host.session()
    ids = [it["id"] for it in listed() if it["workspace"] == str(host.workspace)]
    assert all(it in allow(host, "read", data, status=2).stderr for it in ids) and len(ids) == 2
    allow(host, "read", data, "--session", ids[1], cwd=host.outside)
    assert [it.terminal(f"cat {data}/a.txt")["exit_code"] for it in (first, second)] == [1, 0]
    second.process.kill(), second.process.wait()
    assert [it["id"] for it in listed()] == ids[:1]
    allow(host, "read", data, status=2, cwd=host.outside)
    bad = [("read", data / "missing"), ("read", "/dev/null"), ("read", "/proc/1"), ("port", "0")]
    for words in [*bad, ("host", "https://example.com/a"), ("host", 'a"]\nb'), ("read", "")]:
        allow(host, *words, status=2)
    first.close()
    assert listed() == [] and not list(host.root.glob("*/audit/*.sock"))


# Asks the session for a grant, with a file that it tries to make beside the socket.
CLIENT = """
import json, os, socket, struct, sys
path, target = sys.argv[1:]
folder, name = os.path.split(path)
grant = {"access": "read", "target": target}
try:
    with open(f"{folder}/mine.grant", "w") as file:
        json.dump({"session": name[:-5], "grant": grant, "may_restart": False}, file)
except OSError as error:
    print(error)
line = socket.socket(socket.AF_UNIX)
line.connect(path)
request = json.dumps({"version": 1, "grant_file": "mine.grant"}).encode()
line.sendall(struct.pack("<I", len(request)) + request)
print(line.recv(9999))
"""


@pytest.mark.parametrize("lifted", [False, True])
def test_no_sandbox_can_grant_through_the_control_channel(host, data, any_kind, lifted):
    target = host.session()
    [path] = host.home.glob(".toolpen/audit/*.sock")
    wide = f'write = ["~"]\nread = ["{path}"]\nexcept = ["~/.toolpen/audit"]'
    # Landlock alone cannot keep the profile from a write grant, as its start says.
    wide = wide.replace("write", "#") if any_kind == "landlock-only" else wide
    pen = host.session(*host.policy(f"[filesystem]\n{wide}")) if lifted else target
    ran = pen.terminal(shlex.join(["python3", "-c", CLIENT, str(path), "/srv"]))
    assert "Granted" not in ran["output"] and "NeedsNew" not in ran["output"]
    assert '"grant"' not in path.with_suffix(".jsonl").read_text()
    on_the_host = subprocess.check_output([sys.executable, "-c", CLIENT, path, data], text=True)
    assert "Granted" in on_the_host or "NeedsNew" in on_the_host


def test_a_broken_request_on_the_control_channel_harms_nothing(host, data):
    host.session()
    [path] = host.home.glob(".toolpen/audit/*.sock")
    for body in [b"{", b'{"version": 2}', b'{"version": 1, "grant_file": "../a.grant"}']:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(str(path))
            line.sendall(struct.pack("<I", len(body)) + body)
            assert line.recv(99) == b""
    allow(host, "read", data)


POLICY = """\
# Ours.
version = 1
extends = "workspace"

[filesystem]
read = [
  "/srv",  # the data
]

[network]
mode = "none"  # for now
"""


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_save_adds_a_line_to_the_users_policy(host, data, encoding, end):
    path = host.write("policy.toml", POLICY.replace("\n", end).encode(encoding))
    pen = host.session("--policy", "policy.toml")
    for words in [("read", data), ("read", data), ("host", "example.com:443"), ("port", 9)]:
        allow(host, *words, "--save")
    expected = POLICY.replace("data\n", f'data\n  "{data}",\n').replace('"none"', '"allowlist"')
    expected += 'allow = ["example.com:443"]\nhost_ports = [9]\n'
    assert path.read_bytes() == expected.replace("\n", end).encode(encoding)
    assert pen.terminal("echo >> policy.toml")["exit_code"] == 1


@pytest.mark.parametrize(
    "config", [None, "# Mine.\ntoolpen:\n    policy: workspace # old\nmodel: a"]
)
def test_save_makes_a_policy_and_names_it_in_the_profile(host, data, config):
    file = host.home / ".toolpen/config.yaml"
    config and write(file, config)
    host.session()
    allow(host, "read", data, "--save"), allow(host, "port", 9, "--save")
    assert host.sh(f"cat {data}/a.txt").stdout == "granted"
    assert host.toolpen("policy", "explain", "connect", "localhost:9").returncode == 0
    assert all(it in file.read_text() for it in ["# Mine.", "# old", "model: a"] if config)


def test_save_widens_nothing_else(host, data):
    pen = host.session("--policy", "online")
    assert "--policy" in allow(host, "read", data, "--save").stderr
    assert not (host.home / ".toolpen/config.yaml").exists()
    pen.close()
    flags = host.policy('[network]\nmode = "none"', extends="online")
    host.session(*flags)
    assert "not saved" in allow(host, "host", "example.com", "--save", status=2).stderr
    assert "example.com" not in Path(flags[1]).read_text()
