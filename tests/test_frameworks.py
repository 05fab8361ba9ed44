"""The adapters, under each framework's own suite and in the examples of docs/frameworks.md."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import BINARY, REPO
from hermes.snippets import snippets

pytestmark = pytest.mark.heavy

PYTHON = os.environ.get("FRAMEWORKS_PYTHON", str(REPO / "target/frameworks-venv/bin/python"))
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}
SECRET = "made-up-secret"
# Each suite's number of tests, and those that must fail, as docs/frameworks.md explains.
SUITES = {
    "pydantic_ai": (48, set()),
    "deepagents": (
        86,
        {
            "test_glob",
            "test_glob_basic_pattern",
            "test_glob_hidden_files_explicitly",
            "test_glob_with_character_class",
            "test_glob_with_directories",
            "test_glob_with_question_mark",
            "test_write_existing_file_fails",
        },
    ),
    "inspect": (50, {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}),
}


@pytest.fixture(scope="session")
def client_package(tmp_path_factory):
    """The package as `toolpen-client` installs it, with its entry points and no binary."""
    assert os.path.exists(PYTHON), "Run scripts/test --full, or set FRAMEWORKS_PYTHON"
    folder = tmp_path_factory.mktemp("client")
    offline = ["--no-index", "--no-build-isolation", "--quiet", "--disable-pip-version-check"]
    source = REPO / "packaging/client"
    subprocess.run([PYTHON, "-m", "pip", "install", *offline, "-t", folder, source], check=True)
    return folder


@pytest.fixture
def python(host, net, client_package):
    """Runs the frameworks' Python with no route out, and returns its exit status and output."""
    # As root, one suite would skip a test, and another would try to add users.
    host.launcher += ["unshare", "--map-user=1000", "--map-group=1000"]
    # LangChain's suite calls `python`, which Debian does not have.
    programs = host.workspace / "bin"
    programs.mkdir()
    (programs / "python").symlink_to(shutil.which("python3", path=host.env["PATH"]))
    env = host.env | NO_TELEMETRY | {"PYTHONPATH": str(client_package)}
    env["PATH"] = f"{Path(BINARY).parent}:{programs}:{env['PATH']}"

    def run(*arguments, stdin=""):
        command = [*host.launcher, PYTHON, *arguments]
        streams = {"input": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=host.workspace, env=env, text=True, **streams)
        print(done.stdout)
        return done.returncode, done.stdout

    return run


@pytest.mark.parametrize("kind", ["full", "docker"])
@pytest.mark.parametrize("framework", SUITES)
def test_the_frameworks_own_suite(host, python, framework, kind):
    host.become(kind)
    report, mode = host.root / "report.xml", "strict" if framework == "pydantic_ai" else "auto"
    options = ["-q", "--tb=short", "-c/dev/null", "--noconftest", "-pno:cacheprovider"]
    options += [f"--rootdir={REPO}/tests/frameworks", f"--asyncio-mode={mode}"]
    suite = REPO / f"tests/frameworks/suite_{framework}.py"
    python("-m", "pytest", *options, f"--junit-xml={report}", suite)
    cases = list(ElementTree.parse(report).iter("testcase"))
    not_passed = {case.get("name") for case in cases if len(case)}
    assert (len(cases), not_passed) == SUITES[framework]


@pytest.mark.parametrize(
    ("framework", "heading"),
    [
        ("pydantic_ai", "Pydantic AI"),
        ("deepagents", "Deep Agents"),
        ("inspect", "Inspect"),
        ("openai_agents", "OpenAI Agents SDK"),
    ],
)
def test_the_example_fixes_a_bug_and_is_refused_a_secret(host, python, framework, heading):
    host.write("shop/cart.sh", "echo total $((40 - 2))\n")
    secret = host.write("shop/.env", f"KEY={SECRET}\n")
    command = f"sed -i s/-/+/ cart.sh; sh cart.sh; cat .env {secret}"
    [example] = snippets(heading, "frameworks.md")
    status, seen = python(REPO / "tests/frameworks/examples.py", framework, command, stdin=example)
    assert status == 0 and "total 42" in seen and "Done." in seen and SECRET not in seen
    unconfined = subprocess.run(command, shell=True, cwd=secret.parent, capture_output=True)
    assert SECRET.encode() in unconfined.stdout


def test_the_client_package_works_without_a_binary(host, client_package):
    code = f"""
import toolpen
try:
    toolpen.Session()
except toolpen.Error as error:
    print(error)
with toolpen.Session(command=["env"], binary={BINARY!r}) as pen:
    print(pen.exec(["expr", "6", "*", "7"]).stdout)
"""
    env = host.env | {"PYTHONPATH": str(client_package)}
    output = subprocess.check_output([sys.executable, "-Sc", code], cwd=host.workspace, env=env)
    assert b"`command=` or `url=`" in output and b"42" in output
