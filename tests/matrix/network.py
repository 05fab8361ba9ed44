"""Programs that ignore the proxy's variables, each under an allow list with one host."""

import shutil
import signal
from pathlib import Path

from harness import SYSTEM_PATH, eventually, write
from netns import PUBLIC, Network

from matrix.rows import Table, succeed
from matrix.toolchains import require

TASKS = Table()
ALLOWED, REFUSED = "files.example.com", "other.example.net"
# Servers refuse to run as root, which the test's network makes of everyone.
AS_A_USER = """
mount --bind "$1" /etc/passwd
shift
exec unshare --map-user=1234 --map-group=1234 "$@"
"""
JAVA = """
public class Get {
    public static void main(String[] urls) throws Exception {
        new java.net.URL(urls[0]).openStream().transferTo(System.out);
    }
}
"""


def network_around(host):
    """Puts the host in a network of its own, and leaves it the kind of host that it is."""
    of_its_kind, host.launcher = host.launcher, []
    net = Network(host)
    host.launcher += of_its_kind
    host.on_close(net.close)
    return net


def as_a_user(host):
    passwd = write(host.root / "passwd", f"guest::1234:1234::{host.outside}:/bin/sh\n")
    return ["unshare", "-m", "sh", "-ec", AS_A_USER, "sh", passwd]


def wait_for(net, port):
    eventually(lambda: net.run("bash", "-c", f": </dev/tcp/{PUBLIC}/{port}").returncode == 0)


def reach(host, command):
    """What `command` prints for the allowed HOST. For another, it must fail and be explained."""
    pen = host.session(*host.allowing(ALLOWED))
    output = succeed(pen, command.replace("HOST", ALLOWED))
    refused = pen.terminal(command.replace("HOST", REFUSED))
    [blocked] = [it for it in refused["blocked"] if it["access"] == "connect"]
    assert refused["exit_code"] != 0 and f'allow = ["{REFUSED}' in blocked["remedy"]
    return output


@TASKS.row("Under an allow list: Node's `fetch`", heavy=True)
def node_fetch(host):
    require("node", "nodejs")
    network_around(host).serve("web", PUBLIC, 80)
    # Only Node 22 and later know the variable.
    script = "fetch('http://HOST').then(it => it.text()).then(console.log)"
    assert PUBLIC in reach(host, f'NODE_USE_ENV_PROXY= node -e "{script}"')


@TASKS.row("Under an allow list: Java", heavy=True)
def java_url(host):
    require("javac", "default-jdk-headless")
    network_around(host).serve("web", PUBLIC, 80)
    host.write("Get.java", JAVA)
    run = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    compile_once = "[ -e Get.class ] || javac -J-XX:TieredStopAtLevel=1 Get.java"
    assert PUBLIC in reach(host, f"{compile_once}; {run} Get http://HOST/")


@TASKS.row("Under an allow list: `ssh`", heavy=True)
def ssh_command(host):
    require("dropbear", "dropbear-bin")
    net, key = network_around(host), host.root / "host-key"
    assert net.run("dropbearkey", "-t", "ed25519", "-f", key).returncode == 0
    server = shutil.which("dropbear", path=SYSTEM_PATH)
    net.start(*as_a_user(host), server, "-FB", "-r", key, "-P", "/dev/null", "-p", f"{PUBLIC}:2222")
    wait_for(net, 2222)
    options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes"
    assert f"{PUBLIC} 2222" in reach(
        host, f"ssh {options} -p 2222 guest@HOST 'echo $SSH_CONNECTION'"
    )


@TASKS.row("Under an allow list: `psql`", heavy=True)
def psql_query(host):
    require("psql", "postgresql")
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    net, data = network_around(host), host.outside / "data"
    made = net.run(*as_a_user(host), programs / "initdb", "--no-sync", "--no-locale", data)
    assert made.returncode == 0, made.stderr
    write(data / "pg_hba.conf", "host all all all trust\n")
    server = net.start(*as_a_user(host), programs / "postgres", "-D", data, "-Fh", PUBLIC, "-k", "")
    # Only a clean end removes its shared memory.
    host.on_close(lambda: (server.send_signal(signal.SIGINT), server.wait()))
    eventually(lambda: net.run(programs / "pg_isready", "-h", PUBLIC).returncode == 0)
    query = "psql -h HOST -U guest -d postgres -Atc 'select inet_server_addr()'"
    assert reach(host, query) == PUBLIC
