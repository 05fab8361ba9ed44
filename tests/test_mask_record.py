"""A secret that is moved out of the scan's sight stays hidden, whatever goes wrong on the way."""

import json
import os
import socket
import subprocess

import pytest
from harness import write
from routes import SECRET

SEARCH = "find . -name .env -execdir cat {} +"
DESCEND = "for _ in {1..21}; do name=$(printf %0200d 0); mkdir -p $name; cd $name; done"


@pytest.fixture
def record(host):
    """The path of the record, after a session has moved a secret into `node_modules`."""
    host.write("api/.env", SECRET)
    assert host.sh("mkdir node_modules; mv api node_modules").returncode == 0
    return next(host.home.glob(".toolpen/workspaces/*/secrets.json"))


@pytest.mark.parametrize("start", [".", "node_modules"])
def test_a_secret_below_a_path_that_is_too_long_stays_hidden(host, start):
    host.write("api/.env", SECRET)
    host.on_close(lambda: subprocess.run(["rm", "-rf", host.workspace], check=True))
    move = f"top=$PWD; mkdir -p {start}; cd {start}; {DESCEND}; mv $top/api ."
    assert host.sh(move).returncode == 0
    assert SECRET in host.sh(SEARCH, "--backend", "local").stdout
    for _ in range(2):
        run = host.sh(f"mv {start}/000*/000* shorter; {SEARCH}")
        assert SECRET not in run.stdout and "too deep" in run.stderr


def test_a_secret_below_a_name_that_is_not_utf8_stays_hidden(host):
    host.write("api/.env", SECRET)
    assert host.sh(r"mkdir node_modules; mv api node_modules/$'caf\xe9'").returncode == 0
    assert host.sh(SEARCH).stdout.startswith("# Hidden")


def test_a_large_record_of_version_1_is_read(host, record):
    masked = json.loads(record.read_text())["masked"]
    record.write_text(json.dumps({"version": 1, "masked": masked}) + " " * (5 << 20))
    assert host.sh(SEARCH).stdout.startswith("# Hidden")


@pytest.mark.parametrize("damage", [os.mkdir, os.mkfifo, write])
def test_a_record_that_cannot_be_read_stops_the_start_and_the_remedy_is_safe(host, record, damage):
    record.unlink()
    damage(record)
    run = host.sh(SEARCH)
    assert (run.returncode, run.stdout) == (125, "") and "secrets.in-use-0" in run.stderr
    if damage is write:
        record.rename(record.with_name("secrets.in-use-0"))
        assert host.sh(SEARCH).stdout.startswith("# Hidden")
        assert not list(record.parent.glob("secrets.in-use-*"))


def test_a_record_that_could_not_be_saved_makes_the_next_scan_skip_nothing(host):
    host.write("api/.env", SECRET)
    pen = host.session()
    pen.terminal("true")
    record = next(host.home.glob(".toolpen/workspaces/*/secrets.json"))
    record.unlink()
    record.mkdir()
    warning = pen.terminal("mkdir node_modules; mv api node_modules")["_warning"]
    assert "the profile cannot be written" in warning and "masks no longer cover" in warning
    pen.close()
    record.rmdir()
    assert host.sh(SEARCH).stdout.startswith("# Hidden")


def test_a_session_that_lifts_a_secret_does_not_make_the_next_one_forget_it(host, record):
    assert host.sh(SEARCH, *host.policy('[filesystem]\nexcept = ["**/.env"]')).stdout == SECRET
    assert host.sh(SEARCH).stdout.startswith("# Hidden")


@pytest.mark.parametrize("place", ["home/miniconda3/var", "workspace/node_modules"])
def test_a_socket_that_the_host_opens_where_no_scan_looks_is_out_of_reach(host, place):
    path = write(host.root / place / "other").with_name("db.sock")
    connect = f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"
    pen = host.session()
    pen.terminal("true")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        assert pen.terminal(connect)["exit_code"] == 1
        assert host.sh(connect, *host.policy(f'[filesystem]\nwrite = ["{path}"]')).returncode == 0
