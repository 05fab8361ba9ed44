import os
import signal
import tempfile
from pathlib import Path

import pytest
from harness import Host
from hosts import KINDS
from netns import Network
from service import Service

# `nohup` and a shell's `&` leave these ignored. Programs would inherit that, but not a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def host():
    """A scratch host on the default backend. It is not under /tmp, which a sandbox replaces."""
    with tempfile.TemporaryDirectory(prefix="toolpen-test-", dir="/var/tmp") as root:
        scratch = Host(Path(root).resolve())
        yield scratch.become(os.environ.get("TOOLPEN_TEST_HOST", "full"))
        scratch.close()


@pytest.fixture(params=["local", "sandbox"])
def backend(request, host):
    """Runs the test on each backend."""
    host.flags += ["--backend", request.param]
    return request.param


@pytest.fixture
def pen(host, backend):
    """A session on each backend, already started."""
    return host.session()


@pytest.fixture(params=KINDS)
def kind(request, host):
    """Runs the test on each kind of host."""
    host.become(request.param)
    return request.param


@pytest.fixture(params=[*KINDS, "landlock-only"])
def any_kind(request, host):
    """The same, and on a host that has no broker either."""
    host.become(request.param)
    return request.param


@pytest.fixture(params=["mounts", "broker"])
def mechanism(request, host):
    """Runs the test with namespaces and without."""
    host.become("full" if request.param == "mounts" else "docker")
    return request.param


@pytest.fixture
def net(host):
    """Puts the host in a network of its own, with no route out."""
    network = Network(host)
    yield network
    host.close()
    network.close()


@pytest.fixture
def service(host, net):
    """A service in that network that needs a credential."""
    return Service(host, net)
