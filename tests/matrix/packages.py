"""Package managers, offline, on what the host has downloaded from its mirror."""

import functools
import http.server
import json
import os
import shutil
import threading
from contextlib import contextmanager

import mirror
from harness import write
from mirror import GREETING

from matrix.builds import on_host
from matrix.rows import Table, succeed
from matrix.toolchains import install, require

TASKS = Table()

POM = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
PARENT = "<groupId>work</groupId><artifactId>tiny</artifactId><version>1</version>"
# Java takes its home from the password file, and these hosts have a scratch home.
MAVEN = 'MAVEN_OPTS="-Duser.home=$HOME -XX:TieredStopAtLevel=1 $MAVEN_OPTS" mvn -B -q'


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def mirror_on_loopback(host):
    """Gives the URL of a mirror, which is gone when the block ends."""
    site = host.root / "site"
    handler = functools.partial(QuietFiles, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for path, content in (mirror.packages() | maven_repository()).items():
            is_text = isinstance(content, str)
            write(site / path, content.replace(mirror.URL, url) if is_text else content)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


def maven_repository():
    return {"maven/work/tiny/1/tiny-1.pom": POM.format(PARENT)}


def use_maven_mirror(host, url):
    require("mvn", "maven")
    entry = f"<id>work</id><mirrorOf>*</mirrorOf><url>{url}/maven</url>"
    settings = f"<settings><mirrors><mirror>{entry}</mirror></mirrors></settings>"
    write(host.home / ".m2/settings.xml", settings)
    child = f"<parent>{PARENT}<relativePath/></parent><artifactId>app</artifactId>"
    host.write("pom.xml", POM.format(child))


def use_gradle_mirror(host, url):
    require("gradle", "gradle")
    host.env["GRADLE_USER_HOME"] = str(host.home / ".gradle")
    script = f"allprojects {{ repositories.maven {{ url = '{url}/maven' }} }}"
    write(host.home / ".gradle/init.d/mirror.gradle", script)
    build = "configurations { used }\ndependencies { used 'work:tiny:1@pom' }\n"
    host.write(
        "build.gradle", f"{build}task show {{ doLast {{ print configurations.used.files }} }}"
    )
    host.write("settings.gradle")
    return "gradle --no-daemon -q show"


def install_again(host, first, offline):
    """The host installs a package, and the sandbox has to install it again."""
    host.write("package.json", json.dumps({"name": "app", "dependencies": {"tiny": "1.0.0"}}))
    with mirror_on_loopback(host) as url:
        write(host.home / ".npmrc", f"registry={url}/npm/\nupdate-notifier=false\n")
        on_host(host, *first.split())
    shutil.rmtree(host.workspace / "node_modules")
    assert GREETING in succeed(host.session(), f"{offline}; node -r tiny -e 0")


def pnpm_add(host, version):
    install(host, "pnpm", version)
    host.write("package.json", '{"name": "app"}')
    with mirror_on_loopback(host) as url:
        settings = f"registry={url}/npm/\n@work:registry={url}/scoped/\nupdate-notifier=false\n"
        write(host.home / ".npmrc", settings)
        on_host(host, "pnpm", "add", "tiny", "@work/tiny")
        on_host(host, "pnpm", "remove", "tiny")
    before = (host.workspace / "node_modules/.modules.yaml").read_text()
    assert GREETING in succeed(host.session(), "pnpm add --offline tiny; node -r tiny -e 0")
    # With another store on record, the host's pnpm would refuse to go on.
    store = next(line for line in before.splitlines() if "storeDir" in line)
    assert store in (host.workspace / "node_modules/.modules.yaml").read_text()


@TASKS.row("`pnpm add` from the host's store, with pnpm 10", heavy=True)
def pnpm_10(host):
    pnpm_add(host, "pnpm10")


@TASKS.row("The same with pnpm 12", heavy=True)
def pnpm_12(host):
    pnpm_add(host, "pnpm12")


@TASKS.row("`yarn install` from the host's cache", heavy=True)
def yarn(host):
    install(host, "yarn")
    # Without it, root's Yarn keeps its cache under /usr/local.
    host.env["XDG_CACHE_HOME"] = str(host.outside / "cache")
    write(host.home / ".yarnrc", "disable-self-update-check true\n")
    install_again(host, "yarn install --silent", "yarn install --offline")


@TASKS.row("`bun install` from the host's cache", heavy=True)
def bun(host):
    install(host, "bun")
    install_again(host, "bun install --silent", "bun install")


@TASKS.row("`deno install` from the host's cache", heavy=True)
def deno(host):
    install(host, "deno")
    host.env["DENO_NO_UPDATE_CHECK"] = "1"
    install_again(host, "deno install --quiet", "deno install")


@TASKS.row("`uv pip install` from the host's cache", heavy=True)
def uv(host):
    install(host, "uv")
    with mirror_on_loopback(host) as url:
        write(host.home / ".config/uv/uv.toml", f'index-url = "{url}/simple"\n')
        on_host(host, "uv", "pip", "install", "-q", "--target", host.outside, "tiny")
    command = "uv venv -q; uv pip install -q --offline tiny; .venv/bin/python -m tiny"
    assert succeed(host.session(), command) == GREETING


@TASKS.row("`go build`, warm in the second session", heavy=True)
def go(host):
    require("go", "golang-go")
    host.write("go.mod", "module example.com/six\ngo 1.19\n")
    host.write("six.go", "package six\nfunc Six() int { return 6 }\n")
    for is_cold in (True, False):
        pen = host.session()
        assert ("example.com/six" in succeed(pen, "go build -v")) == is_cold
        pen.close()
    assert not os.path.exists(host.home / ".cache/go-build")


@TASKS.row("`mvn -o` on what the host's mirror served", heavy=True)
def maven(host):
    with mirror_on_loopback(host) as url:
        use_maven_mirror(host, url)
        on_host(host, "sh", "-c", f"{MAVEN} validate")
    succeed(host.session(), f"{MAVEN} -o validate")


@TASKS.row("`gradle --offline` on what the host's mirror served", heavy=True)
def gradle(host):
    with mirror_on_loopback(host) as url:
        command = use_gradle_mirror(host, url)
        on_host(host, *command.split())
    assert "tiny-1.pom" in succeed(host.session(), f"{command} --offline")
