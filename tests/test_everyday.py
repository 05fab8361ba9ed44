"""The remedies that docs/everyday.md gives for work that the default policy breaks."""

import subprocess

import pytest
from harness import write
from matrix.git import sign_commits
from matrix.rows import succeed
from matrix.toolchains import install_rust


def test_cargo_gets_its_variables_once_its_settings_are_granted(host):
    install_rust(host)
    write(host.home / ".cargo/config.toml", '[alias]\nmine = "version"\n[env]\nKEY = "made-up"\n')
    assert host.sh("cargo mine").stdout.startswith("cargo 1.")
    granted = host.policy('[filesystem]\nread = ["~/.cargo/config.toml"]')
    for flags in ([], granted):
        assert ("made-up" in host.sh("cat ~/.cargo/config.toml", *flags).stdout) == bool(flags)


@pytest.mark.heavy
def test_a_user_who_signs_can_commit_unsigned(host):
    sign_commits(host)
    succeed(host.session(), "git commit --no-gpg-sign --allow-empty -m unsigned")
    assert host.git("log", "-1", "--format=%s") == "unsigned\n"


@pytest.mark.heavy
def test_a_granted_agent_signs_commits(host):
    key, socket = sign_commits(host), host.outside / "agent"
    host.git("config", "--global", "user.signingkey", f"key::{key.with_suffix('.pub').read_text()}")
    host.env["SSH_AUTH_SOCK"] = str(socket)
    granted = host.policy(f'[filesystem]\nwrite = ["{socket}"]\n[env]\npass = ["SSH_AUTH_SOCK"]')
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            # It prints its address once it listens.
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", key], env=host.env, check=True)
            command = "git commit --allow-empty -m signed"
            assert host.session().terminal(command)["exit_code"] != 0
            succeed(host.session(*granted), command)
        finally:
            agent.terminate()
    assert "gpgsig" in host.git("cat-file", "commit", "HEAD")


SET_LIMITS = """
import os, resource
def attempt(pid):
    try:
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        return "set"
    except OSError:
        return "refused"
worker = int(open(f"/proc/{os.getppid()}/stat").read().split()[3])
print(attempt(os.getpid()), attempt(worker))
"""


@pytest.mark.parametrize("kind", ["full", "docker", "no-listener", "landlock-only"])
def test_a_command_sets_its_own_limits_and_not_the_workers(host, kind):
    host.become(kind).write("limits.py", SET_LIMITS)
    own = "set" if kind in ("full", "docker") else "refused"
    assert host.call("terminal", command="exec python3 limits.py")["output"] == f"{own} refused"
