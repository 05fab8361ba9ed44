"""Grants of one socket or device, hosts with an unusual layout, and the private storage."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from harness import write
from mounts import sh_after, toolpen_after

CONNECT = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
# A /dev of the test's own, in which each new device is a harmless one by another name.
DEVICES = """
mkdir ../dev; mount -t tmpfs none ../dev; mkdir ../dev/gpu ../dev/shm
touch ../dev/null; mount --bind /dev/null ../dev/null
add() { touch ../dev/$1; mount --bind /dev/$2 ../dev/$1; }
add gpu/card0 zero; add gpu/card1 urandom; add other random
mount --rbind ../dev /dev
"""


@pytest.mark.parametrize("key", ["read", "write"])
@pytest.mark.parametrize("place", ["tmp", "outside", "workspace", "read grant"])
def test_a_named_socket_connects_and_its_neighbour_does_not(host, mechanism, place, key):
    parent = {"tmp": "/tmp", "workspace": host.workspace}.get(place, host.outside)
    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
        socket.socket(socket.AF_UNIX) as agent,
        socket.socket(socket.AF_UNIX) as neighbour,
    ):
        for server, name in ((agent, "agent"), (neighbour, "other")):
            server.bind(f"{folder}/{name}")
            server.listen()
        around = f'[filesystem]\nread = ["{folder}"]' if place == "read grant" else ""
        without = host.policy(around, name="base.toml")
        flags = host.policy(f'[filesystem]\n{key} = ["{folder}/agent"]', extends="./base.toml")
        assert host.sh(f"{CONNECT} {folder}/agent", *without).returncode == 1
        assert host.sh(f"{CONNECT} {folder}/agent", *flags).returncode == 0
        assert host.sh(f"{CONNECT} {folder}/other", *flags).returncode == 1
        assert host.sh(f"chmod 777 {folder}/agent", *flags).returncode == 1


def test_a_socket_under_run(host):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(host.outside / "agent"))
        agent.listen()
        write(host.outside / "other")
        setup = f"mount -t tmpfs none /run; mkdir /run/me; mount --bind {host.outside} /run/me"
        script = f"{CONNECT} /run/me/agent && ls /run/me"
        flags = host.policy('[filesystem]\nread = ["/run/me/agent"]')
        assert sh_after(host, setup, script, *flags).stdout == "agent\n"
        assert sh_after(host, setup, script).returncode == 1


@pytest.mark.parametrize(
    ("grants", "allowed"),
    [
        ("", ""),
        ('read = ["/dev/gpu/card0"]', "r:gpu/card0"),
        ('write = ["/dev/gpu/card0"]', "r:gpu/card0 w:gpu/card0"),
        ('read = ["/dev/gpu"]', "r:gpu/card0 r:gpu/card1"),
        ('read = ["/dev/gpu"]\nwrite = ["/dev/gpu/card1"]', "r:gpu/card0 r:gpu/card1 w:gpu/card1"),
        ('write = ["/dev/gpu"]', "r:gpu/card0 w:gpu/card0 r:gpu/card1 w:gpu/card1"),
    ],
)
def test_devices_open_as_granted(host, grants, allowed):
    script = """cd /dev; for name in gpu/card0 gpu/card1 other gpu/new; do
        head -c1 $name >/dev/null && echo r:$name; echo >$name && echo w:$name; done; echo end"""
    run = sh_after(host, DEVICES, script, *host.policy(f"[filesystem]\n{grants}"))
    assert run.stdout.split() == [*allowed.split(), "end"], run.stderr


def test_all_of_dev_is_refused_with_a_remedy(host):
    run = host.sh("true", *host.policy('[filesystem]\nread = ["/dev"]'))
    assert run.returncode == 125
    assert "name each device" in run.stderr


@pytest.mark.parametrize("folder", [".", "/tmp", "${XDG_CACHE_HOME:-$HOME/.cache}", "~/.cache/pip"])
def test_files_are_linked_and_renamed_between_folders(host, mechanism, folder):
    cache = write(host.home / ".cache/pip/old").parent.parent
    script = f"""cd {folder} && mkdir -p p q && touch p/f && ln p/f q/g &&
        python3 -c "import os; os.rename('p/f', 'q/f')" && rm -r p q"""
    assert host.sh(script).returncode == 0
    assert host.call("terminal", command=script)["exit_code"] == 0
    assert sorted(path.name for path in cache.rglob("*")) == ["old", "pip"]


def test_resolv_conf_is_followed_through_two_links_into_run(host):
    etc = host.outside
    write(etc / "hosts", "127.0.0.1 localhost\n")
    write(etc / "nsswitch.conf", "hosts: files\n")
    (etc / "resolv.conf").symlink_to("../run/resolver/current")
    setup = f"""mount -t tmpfs none /run; mkdir /run/resolver; echo secret >/run/resolver/other
        echo nameserver 127.0.0.53 >/run/resolver/stub; ln -s stub /run/resolver/current
        mount --bind {etc} /etc"""
    script = "cat /etc/resolv.conf; getent hosts localhost; cat /run/resolver/other"
    run = sh_after(host, setup, script, *host.policy('[network]\nmode = "host"'))
    assert run.stdout.split() == ["nameserver", "127.0.0.53", "127.0.0.1", "localhost"], run.stderr


def test_a_home_of_links_into_a_store(host):
    store = host.outside
    (store / "bash/bin").mkdir(parents=True)
    shutil.copy("/bin/bash", store / "bash/bin/bash")
    (store / "profile").symlink_to("bash")
    links = {
        ".nix-profile": store / "profile",
        ".bashrc": write(store / "bashrc", "export A=1\n"),
        ".gitconfig": write(store / "gitconfig", "[user]\nname = Stored\n"),
        ".zshrc": store / "missing",
    }
    for name, target in links.items():
        (host.home / name).symlink_to(target)
    flags = host.policy(f'[filesystem]\nread = ["{store}", "~/.gitconfig"]')
    call = '{"command": "git config --global user.name; test -e /bin/bash || echo no-bash"}'
    tools = host.root / "tools"
    tools.mkdir()
    shutil.copy(shutil.which("git", path=host.env["PATH"]), tools)
    setup = f"mount --bind {tools} {Path('/bin').resolve()}; PATH=~/.nix-profile/bin:/bin"
    run = toolpen_after(host, setup, *flags, "call", "terminal", call)
    assert "Stored\\nno-bash" in run.stdout, run.stdout + run.stderr
    assert {name: Path(os.readlink(host.home / name)) for name in links} == links


def test_storage_is_one_total_for_the_private_folders(host):
    script = "for at in /tmp ~ /dev/shm; do head -c 3M /dev/zero >$at/big && echo fits; done"
    assert host.sh(script).stdout.split() == ["fits"] * 3
    run = host.sh(script, *host.policy('[limits]\nstorage = "8MiB"'))
    assert run.stdout.split() == ["fits"] * 2
    assert "No space left" in run.stderr


def test_storage_bounds_empty_files_too(host):
    script = "cd /tmp; touch {1..3000}"
    assert host.sh(script).returncode == 0
    assert "No space left" in host.sh(script, *host.policy('[limits]\nstorage = "4MiB"')).stderr


def test_a_session_outlives_full_storage(host):
    pen = host.session(*host.policy('[limits]\nstorage = "4MiB"'))
    assert "No space left" in pen.terminal("head -c 5M /dev/zero >/tmp/big")["output"]
    assert pen.terminal("rm /tmp/big && echo ok >/tmp/a && cat /tmp/a")["output"].strip() == "ok"


def test_storage_defaults_to_the_memory_limit(host):
    flags = host.policy('[limits]\nmemory = "256MiB"')
    run = host.sh("echo $(($(stat -f -c '%b * %S' /tmp)))", *flags)
    assert int(run.stdout) == 256 << 20
