"""Toolchains are found wherever the host keeps them, and their settings arrive without secrets."""

import os
import subprocess

import pytest
from harness import BINARY, DEADLINE, write
from matrix.packages import MAVEN, mirror_on_loopback, use_gradle_mirror, use_maven_mirror
from matrix.rows import succeed
from matrix.toolchains import require

TOKEN = "made-up-token"
URL = "https://example.com/mirror"
LOGIN = f"https://me:{TOKEN}@example.com/mirror"
SETTINGS = {
    ".m2/settings.xml": f"""<?xml version="1.0"?><!-- {TOKEN} -->
        <settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
        <servers><server><id>a</id><password>{TOKEN}</password></server></servers>
        <profiles><profile><id>a</id><properties><b>{TOKEN}</b></properties></profile></profiles>
        <mirrors><mirror><id>a</id><url>{LOGIN}</url></mirror></mirrors></settings>""",
    ".nuget/NuGet/NuGet.Config": f"""<configuration>
        <packageSources><clear/><add key="a" value="{LOGIN}"/></packageSources>
        <apikeys><add key="a" value="{TOKEN}"/></apikeys></configuration>""",
    ".gradle/init.d/mirror.gradle": f"allprojects {{ repositories.maven {{ url = '{URL}' }} }}",
    ".yarnrc": f'registry "{LOGIN}"\n"//example.com/:_authToken" "{TOKEN}"\n',
    ".yarnrc.yml": f"npmScopes:\n  a:\n    npmRegistryServer: {LOGIN}\n    npmAuthToken: {TOKEN}\n",
    ".bunfig.toml": f'[install.scopes]\na = {{ url = "{LOGIN}", token = "{TOKEN}" }}\n',
    ".config/pnpm/auth.ini": f"registry={LOGIN}\n//example.com/:_authToken={TOKEN}\n",
    ".config/pypoetry/config.toml": f'repositories.a.url = "{LOGIN}"\npypi-token.a = "{TOKEN}"',
    ".condarc": f"channels:\n  - https://example.com/t/{TOKEN}/mirror\n",
    ".gemrc": f"---\n:sources:\n- {LOGIN}\n:rubygems_api_key: {TOKEN}\n",
    ".bundle/config": f'---\nBUNDLE_MIRROR__ALL: "{LOGIN}"\nBUNDLE_EXAMPLE__COM: "me:{TOKEN}"\n',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_tools_mirror_arrives_without_its_credentials(host, mechanism, encoding):
    for name, text in SETTINGS.items():
        write(host.home / name, text.replace("\n", "\r\n").encode(encoding))
    write(host.home / ".gradle/init.gradle", f"credentials {{ password = '{TOKEN}' }}")
    write(host.home / ".gradle/gradle.properties", f"org.gradle.caching=true\nsigning={TOKEN}")
    run = host.sh("cd; grep -r '' .", "--policy", "online")
    assert TOKEN not in run.stdout + run.stderr
    shown = {line.split(":")[0][2:] for line in run.stdout.splitlines() if URL in line}
    assert shown == set(SETTINGS)
    assert "org.gradle.caching=true" in run.stdout and "<clear></clear>" in run.stdout
    assert "init.gradle is left out of the sandbox" in run.stderr


def test_a_moved_store_is_a_cache_and_the_secret_beside_it_stays_hidden(host, mechanism):
    cargo, cache = host.outside / "cargo", host.outside / "cache"
    write(cargo / "registry/crate", "crate ")
    write(cargo / "credentials.toml", TOKEN)
    write(cache / "ms-playwright/chromium/chrome", "browser ")
    write(cache / "ms-playwright/mcp-chrome/Cookies", TOKEN)
    write(cache / "mail/inbox", TOKEN)
    look = f"cat {cargo}/*/* {cargo}/* {cache}/*/*/* {cache}/*/*"
    assert host.sh(look).stdout == ""
    host.env |= {"CARGO_HOME": str(cargo), "XDG_CACHE_HOME": str(cache)}
    assert host.sh(look).stdout == "crate browser "
    assert host.sh("touch $CARGO_HOME/registry/new $XDG_CACHE_HOME/other").returncode == 0
    assert host.sh("ls $CARGO_HOME/registry").stdout.split() == ["crate", "new"]
    assert not (cargo / "registry/new").exists() and not (cache / "other").exists()
    granted = host.policy(f'[filesystem]\nread = ["{cargo}"]')
    assert TOKEN not in host.sh(look, *granted).stdout


def test_a_variable_that_names_all_of_home_opens_nothing(host, mechanism):
    write(host.home / "notes", TOKEN)
    write(host.home / "nvm/notes", "granted")
    for folder, seen in [(host.home, ""), (host.home / "nvm", "granted")]:
        host.env["NVM_DIR"] = str(folder)
        assert host.sh("cat $NVM_DIR/notes").stdout == seen


def test_only_the_caches_of_installed_toolchains_are_mounted(host):
    is_mounted = "grep -q pypoetry /proc/self/mountinfo"
    host.env["PATH"] = f"{host.home}/bin:/usr/bin"
    assert host.sh(is_mounted).returncode == 1
    write(host.home / "bin/poetry")
    assert host.sh(is_mounted).returncode == 0


@pytest.mark.heavy
def test_ssh_accepts_the_systems_included_settings(host):
    require("ssh", "openssh-client")
    # Whoever runs the test, the file's owner must be one that the sandbox does not map.
    included = write(host.outside / "included", "Port 2222\n")
    if os.geteuid() == 0:
        os.chown(included, 2, 2)
    else:
        included = "/etc/fstab"
    script = f"""cd /etc/ssh; mount -t tmpfs none ssh_config.d; touch ssh_config.d/a.conf
        mount --bind {included} ssh_config.d/a.conf; cd "$OLDPWD"
        ! ssh -G example.com; {BINARY} run -- ssh -G example.com"""
    command = ["unshare", "-Urm", "bash", "-ec", script]
    options = {"cwd": host.workspace, "env": host.env, "timeout": DEADLINE}
    run = subprocess.run(command, capture_output=True, text=True, **options)
    assert run.stderr.count("Bad owner") == 1 and "hostname example.com" in run.stdout, run.stderr


@pytest.mark.heavy
def test_maven_downloads_from_the_hosts_mirror(host, mechanism):
    with mirror_on_loopback(host) as url:
        use_maven_mirror(host, url)
        assert host.sh(f"{MAVEN} -o validate").returncode == 1
        port = url.rsplit(":", 1)[1]
        pen = host.session(*host.allowing("example.com", more=f"host_ports = [{port}]"))
        succeed(pen, f"{MAVEN} validate")
    assert not (host.home / ".m2/repository").exists()


@pytest.mark.heavy
def test_gradle_downloads_from_the_hosts_mirror(host, mechanism):
    with mirror_on_loopback(host) as url:
        gradle, port = use_gradle_mirror(host, url), url.rsplit(":", 1)[1]
        pen = host.session(*host.allowing("example.com", more=f"host_ports = [{port}]"))
        assert "tiny-1.pom" in succeed(pen, gradle)
    assert not (host.home / ".gradle/caches").exists()


def test_writes_to_a_cache_outlast_the_session_and_never_hide_the_hosts_files(host, mechanism):
    cache = host.outside / "cache"
    for name in ("a/read", "a/changed", "b/unseen"):
        write(cache / name, "host ")
    flags = host.policy(f'[filesystem]\ncache = ["{cache}"]')
    first = "cat a/read; echo -n 'agent ' >> a/changed; mkdir c; umask 77; touch c/empty"
    assert host.sh(f"cd {cache}; {first}", *flags).stdout == "host "
    write(cache / "a/read", "newer ")
    for _ in range(2):
        run = host.sh(f"cd {cache}; cat a/read a/changed b/unseen c/empty", *flags)
        assert (run.returncode, run.stdout) == (0, "newer host agent host ")
    assert host.toolpen("cache", "clear").returncode == 0
    assert host.sh(f"cat {cache}/a/changed", *flags).stdout == "host "
