"""What the policy stops inside a command, a job or a script is named, and nothing else is."""

import http.server
import re
import threading

import pytest
from harness import eventually, write


def blocks(result):
    return [(entry["access"], entry["target"]) for entry in result.get("blocked", [])]


def following(host, result, extends="workspace"):
    """The flags of a policy that has the lines which the remedies give."""
    lists = {}
    for entry in result["blocked"]:
        for key, value in re.findall(r"`(\w+) = \[(.*?)\]`", entry["remedy"]):
            lists.setdefault(key, []).append(value)
    lines = [f"{key} = [{', '.join(values)}]" for key, values in lists.items()]
    return host.policy("\n".join(["[filesystem]", *lines]), "remedy.toml", extends)


READS = [
    "cat '{file}'",
    "cat '../outside/my notes.txt' | wc -l",
    "cd ../workspace/sub && cat '../../outside/my notes.txt'; true",
    "wc -l < '{file}'",
    "cat '{file}' 2>/dev/null",
    "cat link",
    "python3 -c \"open('{file}')\"",
    "node -e \"require('fs').readFileSync('{file}')\"",
    "make -s",
    "cc -E main.c -o /dev/null",
]


@pytest.mark.parametrize("command", READS)
def test_a_read_outside_the_grants_is_named_whether_or_not_the_file_exists(host, command):
    file = host.outside / "my notes.txt"
    (host.workspace / "sub").mkdir()
    (host.workspace / "link").symlink_to(file)
    host.write("Makefile", f"all:\n\tcat '{file}'\n")
    host.write("main.c", f'#include "{file}"\n')
    command = command.format(file=file)
    absent = host.call("terminal", command=command)
    write(file, "int x;\n")
    present = host.call("terminal", command=command)
    assert blocks(present) == [("read", str(file))], present
    assert absent["blocked"] == present["blocked"]
    granted = host.call("terminal", *following(host, present), command=command)
    assert (granted["exit_code"], blocks(granted)) == (0, []), granted


@pytest.mark.parametrize(
    "command",
    [
        "echo x > 'new file'",
        "touch 'new file'; true",
        "sh -c 'echo x > \"new file\"'",
        "python3 -c \"open('new file', 'w')\"",
        "node -e \"require('fs').writeFileSync('new file', '')\"",
        "cc main.c -o 'new file'",
    ],
)
def test_a_write_to_a_read_only_grant_is_named(host, command):
    host.write("main.c", "int main(void) { return 0; }\n")
    result = host.call("terminal", "--policy", "read-only", command=command)
    assert blocks(result) == [("write", str(host.workspace / "new file"))], result
    granted = host.call("terminal", *following(host, result, "read-only"), command=command)
    assert not blocks(granted) and (host.workspace / "new file").exists()


def test_a_cause_on_a_later_line_finds_its_path(host):
    message = "error: failed to create directory `/usr/target`\n\nCaused by:\n  %s (os error 30)\n"
    host.write("build.sh", f"printf '{message}' 'Read-only file system'; exit 101")
    assert blocks(host.call("terminal", command="sh build.sh")) == [("write", "/usr/target")]


def test_ordinary_failures_blame_nothing(host):
    host.write("plain.sh", "/foo/\n")
    host.commit_all()
    pen = host.session()
    for command in [
        "false",
        "cat missing.txt sub/missing.txt /usr/missing /tmp/missing /proc/missing /dev/shm/missing",
        "cat .env",
        "./plain.sh",
        "/etc/passwd",
        "no-such-program",
        "sed -n /bar/p missing.txt",
        "grep -A 3 /api/users plain.sh",
        "echo 'GET /api/users: 404 Not Found'; false",
        "echo x > ~/.mine; cat ~/.mine /dev/null /proc/self/stat >/dev/null; false",
        "echo x > ~/.locked; chmod 0 ~/.locked; cat ~/.locked",
        "echo x > /dev/full",
        "cp /etc/passwd missing/copy",
        "git checkout no/such/branch",
        "curl -sS http://127.0.0.1:9/srv/data",
        "python3 -c 'import missing'",
    ]:
        result = pen.terminal(command)
        assert result["exit_code"] != 0 and "blocked" not in result, (command, result)


def test_local_blocks_nothing(host):
    result = host.call("terminal", "--backend", "local", command=f"cat {host.outside}/x")
    assert result["exit_code"] == 1 and "blocked" not in result


def test_the_list_is_short_and_has_no_repeats(host):
    result = host.call("terminal", command="cat /srv/a /srv/a /srv/{1..40}")
    assert len(set(blocks(result))) == len(blocks(result)) == 5


def test_a_mask_is_named_but_not_a_secret_that_is_left_readable(host):
    host.write("tracked/.env", "A=tracked\n")
    host.commit_all()
    secret = host.write(".env", "A=made-up\n")
    result = host.call("terminal", command="cat .env tracked/.env")
    assert (result["exit_code"], blocks(result)) == (0, [("read", str(secret))])
    lifted = host.call("terminal", *following(host, result), command="cat .env")
    assert (lifted["output"], blocks(lifted)) == ("A=made-up", [])
    own = host.call("terminal", command="mkdir own; echo A=own > own/.env; cat own/.env")
    assert (own["output"], blocks(own)) == ("A=own", [])


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("cd sub && echo >> ../.git/config", ".git/config"),
        ("cp sub/file .git/hooks/pre-commit", ".git/hooks/pre-commit"),
    ],
)
def test_gits_protected_files_name_unprotect(host, command, target):
    host.write("sub/file")
    host.commit_all()
    result = host.call("terminal", command=command)
    assert blocks(result) == [("write", str(host.workspace / target))], result
    assert result["blocked"][0]["rule"].startswith("protect ")
    assert host.call("terminal", *following(host, result), command=command)["exit_code"] == 0


def test_a_pinned_folder_names_the_rule_beneath_it(host):
    kept = host.write("ops/deploy/run.sh").parent
    flags = host.policy('[filesystem]\nprotect = ["ops/deploy"]', "base.toml")
    result = host.call("terminal", *flags, command="mv ops other")
    assert blocks(result) == [("write", str(kept))], result
    lifted = following(host, result, "base.toml")
    assert host.call("terminal", *lifted, command="mv ops other")["exit_code"] == 0


def test_a_program_in_an_ungranted_folder_of_path(host):
    write(host.outside / "greet", "#!/bin/sh\necho hello\n").chmod(0o755)
    host.env["PATH"] += f":{host.outside}"
    result = host.call("terminal", command="greet")
    assert blocks(result) == [("read", str(host.outside))]
    assert host.call("terminal", *following(host, result), command="greet")["output"] == "hello"


def test_a_network_failure_names_the_host_and_the_mode(host):
    pen = host.session()
    for command in [
        "curl -sS https://user:made-up@example.com/srv/x",
        "git ls-remote https://example.com/a.git",
        "python3 -c \"import socket; socket.create_connection(('example.com', 80))\"",
        "node -e \"require('http').get('http://example.com')\"",
    ]:
        result = pen.terminal(command)
        assert blocks(result) == [("connect", "example.com")], result
    lines = re.findall("`(.*?)`", host.call("terminal", command=command)["blocked"][0]["remedy"])
    assert lines == ['mode = "allowlist"', 'allow = ["example.com"]']

    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = f"curl -sS http://127.0.0.1:{server.server_port}/"
        opened = host.call("terminal", *host.policy('[network]\nmode = "host"'), command=command)
        server.shutdown()
    assert (opened["exit_code"], blocks(opened)) == (0, [])


def test_a_job_is_explained_in_its_notice_poll_and_wait(host):
    pen, file = host.session(), host.outside / "x"
    job = pen.terminal(f"cat {file}", background=True, notify_on_complete=True)["session_id"]
    [notice] = eventually(lambda: [m for m in pen.unsolicited if job in str(m)])
    assert f'Blocked: cannot read "{file}"' in notice["params"]["data"]["text"]
    for action in ("poll", "wait"):
        assert blocks(pen.call("process", action=action, session_id=job)) == [("read", str(file))]
    job = pen.terminal("cat missing", background=True)["session_id"]
    assert "blocked" not in pen.call("process", action="wait", session_id=job)


def test_a_script_is_explained(host):
    file, secret = host.outside / "x.db", host.write(".env", "A=made-up\n")
    pen = host.session()
    for code, expected in [
        (f"open('{file}')", [("read", str(file))]),
        (f"try: open('{file}', 'w')\nexcept OSError as e: print(e)", [("write", str(file))]),
        (f"import sqlite3; sqlite3.connect('{file}')", [("read", str(file))]),
        ("print(open('.env').read())", [("read", str(secret))]),
        ("open('missing')", []),
        ("1 / 0", []),
    ]:
        result = pen.call("execute_code", code=code)
        assert blocks(result) == expected, result


def test_work_that_would_be_lost_is_warned_of_once(host):
    host.workspace = host.home / "code/shop"
    host.write("file")
    host.commit_all()
    pen = host.session()
    assert "lost" not in pen.terminal("mkdir ~/.tool; touch /tmp/x kept").get("_warning", "")
    for command, path in [("git worktree add ../x", "code/x"), ("echo > ~/notes", "notes")]:
        assert f'"{host.home / path}" will be lost' in pen.terminal(command)["_warning"]
        assert "_warning" not in pen.terminal("true")
    granted = host.policy('[filesystem]\nwrite = ["~/code"]')
    assert "lost" not in host.call("terminal", *granted, command="mkdir ../y").get("_warning", "")
    assert (host.home / "code/y").is_dir()


def test_run_explains_its_arguments_and_keeps_the_status(host):
    file = host.outside / "my file"
    absent = host.toolpen("run", "--", "cat", file)
    write(file)
    present = host.toolpen("run", "--", "cat", file)
    assert (present.returncode, present.stderr) == (1, absent.stderr)
    assert f'toolpen: cannot read "{file}"' in present.stderr
    granted = host.policy(f'[filesystem]\nread = ["{file}"]')
    assert host.toolpen(*granted, "run", "--", "cat", file).returncode == 0

    assert host.toolpen("run", "--", file).stderr.count("cannot read") == 1

    written = host.sh("echo > /usr/x || exit 7")
    assert written.returncode == 7 and 'toolpen: cannot write "/usr/x"' in written.stderr
    for script in ["cat missing", "mkdir ~/a; touch ~/a/b; cat ~/a/b; false", "sed /foo/d nothing"]:
        assert "toolpen: cannot" not in host.sh(script).stderr


def test_run_learns_nothing_from_ungranted_folders(host):
    write(host.outside / "hidden-name")
    (host.outside / "link").symlink_to("hidden-name")
    run = host.sh(f"cat {host.outside}/* {host.outside}/link")
    assert "toolpen: cannot read" in run.stderr and "hidden-name" not in run.stderr


def test_run_names_a_mask_after_a_success(host):
    host.write("tracked/.env", "A=tracked\n")
    host.commit_all()
    secret = host.write(".env", "A=made-up\n")
    run = host.sh("cat .env tracked/.env")
    assert run.returncode == 0
    assert re.findall('toolpen: cannot read "(.*?)"', run.stderr) == [str(secret)]


@pytest.mark.parametrize("folder", ["/tmp", "~", "/dev/shm"])
def test_full_private_storage_names_the_limit(host, folder):
    command = f"head -c 8M /dev/zero > {folder}/.big"
    small, large = (host.policy(f'[limits]\nstorage = "{n}MiB"', f"{n}.toml") for n in (4, 64))
    assert blocks(host.call("terminal", *small, command=command)) == [("exceed", "storage")]
    assert not blocks(host.call("terminal", *small, command="echo x > /dev/full"))
    assert host.call("terminal", *large, command=command)["exit_code"] == 0


@pytest.mark.parametrize(
    ("command", "guarantee"),
    [
        ("python3 -c \"import socket; socket.create_server(('127.0.0.1', 0))\"", "loopback"),
        ("node -e \"require('net').createServer().listen(0, '127.0.0.1').unref()\"", "loopback"),
        ("touch /tmp/toolpen-test-blocked", "private-storage"),
        ("touch /dev/shm/toolpen-test-blocked", "private-storage"),
        ("echo x > ~/.notes", "private-storage"),
    ],
)
def test_a_host_without_a_broker_is_named_as_the_cause(host, command, guarantee):
    control = host.become("docker").call("terminal", command=command)
    assert (control["exit_code"], blocks(control)) == (0, [])
    host.become("no-listener")
    result = host.call("terminal", command=command)
    assert len(blocks(result)) == 1, result
    [entry] = result["blocked"]
    assert f"`{guarantee}`" in entry["rule"] and "toolpen doctor" in entry["remedy"]


@pytest.mark.parametrize("command", ["cat {file}", "echo x > {file}", "cat {file} 2>/dev/null"])
@pytest.mark.parametrize("lesser", ["docker", "landlock-only"])
def test_without_namespaces_the_answer_still_ignores_what_exists(host, lesser, command):
    host.become(lesser)
    file = host.outside / "x"
    absent = host.call("terminal", command=command.format(file=file))
    write(file)
    present = host.call("terminal", command=command.format(file=file))
    assert absent["blocked"] == present["blocked"]
    assert [target for _, target in blocks(present)] == [str(file)]


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("unshare -U true", "its own sandbox off"),
        pytest.param("chromium --headless about:blank", "`--no-sandbox`", marks=pytest.mark.heavy),
    ],
)
def test_a_sandbox_that_cannot_nest_is_named_with_its_flag(host, command, flag):
    blocked = host.call("terminal", command=command)["blocked"]
    assert [flag in it["remedy"] for it in blocked if it["access"] == "nest"] == [True]
    assert "blocked" not in host.call("terminal", command="echo chromium; false")
