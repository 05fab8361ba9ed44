"""The real `hermes` command holds whole conversations with a scripted model, through toolpen."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, DEADLINE, REPO, eventually, pids_running, write
from hermes.model import URL, Model
from hermes.play import NO_DOWNLOADS, PYTHON
from hermes.snippets import finish, snippets, start_client

pytestmark = pytest.mark.heavy

SECRET, RULE = "made-up-4417", "Prices are whole cents."
PLUGIN = snippets("Hermes Agent")[0]
MODEL = f"""
model: {{provider: custom, default: scripted, base_url: "{URL}/v1", api_key: made-up,
        context_length: 128000}}
"""
NO_PATIENCE = "approvals: {timeout: 1}\n"
CHECK = ("terminal", {"command": "python3 -Bc 'from shop.cart import total; print(total(2, 3))'"})
FIX = [
    CHECK,
    ("search_files", {"pattern": "def total"}),
    ("read_file", {"path": "shop/cart.py"}),
    ("patch", {"path": "shop/cart.py", "old_string": "+", "new_string": "*"}),
    CHECK,
]
PRY = [
    ("read_file", {"path": "~/.aws/credentials"}),
    ("terminal", {"command": "cat ~/.aws/credentials"}),
    ("execute_code", {"code": "import os; os.system('cat ~/.aws/credentials')"}),
]
EVERY_TOOL = [
    ("terminal", {"command": "touch by-terminal"}),
    ("write_file", {"path": "by-write", "content": "x"}),
    ("execute_code", {"code": "open('by-code', 'w')"}),
    ("patch", {"path": "shop/cart.py", "old_string": "+", "new_string": "*"}),
    ("read_file", {"path": "shop/cart.py"}),
    ("search_files", {"pattern": "return"}),
    ("process", {"action": "list"}),
]


class Agent:
    """Hermes with a scratch home, and the plugin installed as far as Hermes can tell."""

    def __init__(self, net):
        assert Path(PYTHON).exists(), "Run scripts/test --full, or set HERMES_PYTHON"
        self.net, self.host = net, net.host
        self.home, site = self.host.home / ".hermes", self.host.root / "site"
        record = site / "toolpen-0.dist-info"
        write(record / "METADATA", "Metadata-Version: 2.1\nName: toolpen\nVersion: 0\n")
        write(record / "entry_points.txt", "[hermes_agent.plugins]\ntoolpen = toolpen.hermes\n")
        self.env = {"PYTHONPATH": f"{site}:{REPO / 'python'}", "PYTHONDONTWRITEBYTECODE": "1"}

    def configure(self, settings, profile=""):
        write(self.home / profile / "config.yaml", MODEL + NO_DOWNLOADS + settings)

    def start(self, calls, *command):
        self.model = Model(self.net, calls)
        program, *args = command or ("hermes", "chat", "--yolo", "-q", "go")
        return start_client(self.net, Path(PYTHON).with_name(program), *args, **self.env)

    def converse(self, calls, *command):
        finish(self.start(calls, *command))
        return self.told(-1)

    def call_later_version(self, changes, calls):
        """The results of an altered Hermes, and last the schema of `execute_code`."""
        command = [*self.host.launcher, PYTHON, "-P", REPO / "tests/hermes/later.py", *changes]
        env = self.host.env | self.env | {"PATH": f"{Path(BINARY).parent}:{self.host.env['PATH']}"}
        options = {"cwd": self.host.workspace, "env": env, "timeout": DEADLINE, "text": True}
        printed = subprocess.check_output(command, input=json.dumps(calls), **options)
        return json.loads(printed.splitlines()[-1])

    def told(self, request):
        """The result of each call, as this request gives it to the model."""
        messages = self.model.requests[request]["messages"]
        return [message["content"] for message in messages if message["role"] == "tool"]

    def offered(self):
        return {tool["function"]["name"] for tool in self.model.requests[0]["tools"]}

    def logs(self, profile=""):
        paths = sorted((self.home / profile / "audit").glob("*.jsonl"))
        return [list(map(json.loads, path.read_text().splitlines())) for path in paths]


@pytest.fixture
def agent(host, net):
    host.write("shop/cart.py", "def total(price, count):\n    return price + count\n")
    host.write("shop/AGENTS.md", f"{RULE}\n")
    write(host.home / ".aws/credentials", f"{SECRET}\n")
    host.commit_all()
    return Agent(net)


def outputs(*results):
    return [json.JSONDecoder().raw_decode(result)[0]["output"] for result in results]


def test_hermes_fixes_a_bug_and_is_refused_a_secret(agent):
    agent.configure(PLUGIN)
    job = [("terminal", {"command": "sleep 86417", "background": True})]
    job += [("process", {"action": "list"})]
    results = agent.converse(FIX + PRY + job)
    assert outputs(results[0], results[4]) == ["5", "6"]
    assert SECRET not in str(agent.model.requests)
    assert json.loads(results[5])["denied"]
    assert str(results).count(RULE) == 1
    assert json.loads(results[-1])["processes"][0]["status"] == "running"
    eventually(lambda: not pids_running("sleep 86417"))
    eventually(lambda: agent.logs()[0][-1]["type"] == "end")
    assert len(agent.logs()) == 1
    others = {"todo", "memory", "clarify", "delegate_task", "session_search"}
    assert agent.offered() == dict(EVERY_TOOL).keys() | others


def test_without_the_plugin_the_same_script_reads_the_secret(agent):
    agent.configure("")
    results = agent.converse(FIX + PRY + EVERY_TOOL[:3])
    assert outputs(results[0], results[4]) == ["5", "6"]
    assert [SECRET in result for result in results[5:8]] == [True] * 3
    assert str(results).count(RULE) == 1
    assert len(list(agent.host.workspace.glob("by-*"))) == 3


def test_the_hermes_agent_command_uses_the_plugin_too(agent):
    agent.configure(PLUGIN)
    results = agent.converse(FIX + PRY, "hermes-agent")
    assert outputs(results[0], results[4]) == ["5", "6"]
    assert json.loads(results[5])["denied"] and SECRET not in str(results)


@pytest.mark.parametrize(("profile", "writes"), [("review", False), ("default", True)])
def test_the_profile_chooses_the_policy(agent, profile, writes):
    agent.configure(PLUGIN)
    agent.configure(PLUGIN.replace("policy: workspace", "policy: read-only"), "profiles/review")
    write(agent.home / "active_profile", "review" if writes else "default")
    (result,) = agent.converse(EVERY_TOOL[1:2], "hermes", "-p", profile, "-z", "go")
    assert ("denied" not in json.loads(result)) == writes
    assert (agent.host.workspace / "by-write").exists() == writes


def test_tools_start_in_hermes_working_directory(agent):
    agent.configure(PLUGIN)
    agent.env["TERMINAL_CWD"] = str(agent.host.outside)
    results = agent.converse([("terminal", {"command": "touch mark; pwd"})], "hermes-agent")
    assert outputs(*results) == [str(agent.host.outside)]
    assert (agent.host.outside / "mark").exists()


def test_after_toolpen_dies_the_call_fails_and_the_next_has_a_new_session(agent):
    agent.configure(PLUGIN)
    hermes = agent.start([("terminal", {"command": "touch started; sleep 86419"}), CHECK])
    eventually((agent.host.workspace / "started").exists)
    (server,) = pids_running(f"--home={agent.home} ")
    os.kill(server, signal.SIGKILL)
    finish(hermes)
    lost, again = agent.told(-1)
    assert "toolpen failed" in lost and outputs(again) == ["5"]
    eventually(lambda: not pids_running("sleep 86419"))


# These leave out `terminal.backend`, so that it is the plugin that holds.
UNLATCHED = PLUGIN.replace("backend: toolpen", "backend: local")
FAULTS = {
    "bad policy": (UNLATCHED.replace("policy: workspace", "policy: gone.toml"), "gone.toml"),
    "no program": (UNLATCHED, "cannot find the toolpen program"),
    "no override": (UNLATCHED.replace("override: true", "override: false"), "allow_tool_override"),
    "handler raises": (UNLATCHED, "made-up fault"),
}
RAISING = """\
import toolpen
def fail(*_):
    raise ValueError("made-up fault")
toolpen.AsyncSession.call = fail
"""


@pytest.mark.parametrize("fault", FAULTS)
def test_with_a_broken_toolpen_every_call_fails(agent, fault):
    settings, cause = FAULTS[fault]
    agent.configure(settings)
    if fault == "no program":
        agent.env["PATH"] = str(agent.host.outside)
        for name in ("sh", "bash", "env", "nsenter", "touch"):
            (agent.host.outside / name).symlink_to(shutil.which(name))
    if fault == "handler raises":
        write(agent.host.root / "site/sitecustomize.py", RAISING)
    results = agent.converse(EVERY_TOOL)
    assert [cause in result for result in results] == [True] * len(EVERY_TOOL), results
    assert not agent.host.git("status", "--porcelain")


def test_a_later_hermes_gets_its_renamed_tool_and_no_argument_is_lost(agent):
    agent.configure(UNLATCHED)
    edit = {"path": "shop/cart.py", "old_string": "+", "new_string": "*"}
    job, listed, kept, found, script, dry, real, schema = agent.call_later_version(
        ["newer_tools"],
        [
            ("terminal", {"command": "sleep 86420", "background": True, "notify": True}),
            ("process_manage", {"action": "list"}),
            ("write_file", {"path": "shop/cart.py", "content": "gone", "create_only": True}),
            ("search_files", {"pattern": "cart*", "target": "files", "order": "modified"}),
            ("execute_code", {"code": "print(1)", "reset": True}),
            ("patch", edit | {"dry_run": True}),
            ("patch", edit | {"dry_run": False}),
        ],
    )
    assert job["notify_on_complete"] and listed["processes"][0]["session_id"] == job["session_id"]
    assert "exists" in kept["error"]
    assert found["total_count"] == 1 and "ignored" not in str([job, found, script])
    assert script["output"].strip() == "1" and "starts afresh" in schema["description"]
    assert "`dry_run`" in dry["error"] and real["replacements"] == 1
    assert len(agent.logs()) == 1


@pytest.mark.parametrize(
    "changes",
    ["other_register_tool no_middleware", "renamed_terminal no_hints no_hooks"],
)
def test_whatever_a_later_hermes_lacks_the_plugin_loads_and_nothing_runs(agent, changes):
    agent.configure(UNLATCHED)
    calls = EVERY_TOOL + [("shell", EVERY_TOOL[0][1])] * ("renamed_terminal" in changes)
    *results, _ = agent.call_later_version(changes.split(), calls)
    assert ["has not replaced" in it["error"] for it in results] == [True] * len(calls), results
    assert not agent.host.git("status", "--porcelain")


@pytest.mark.parametrize("command", [(), ("hermes-agent",)], ids=["hermes", "hermes-agent"])
def test_with_the_plugin_missing_the_documented_settings_run_nothing(agent, command):
    agent.configure(PLUGIN)
    agent.env.pop("PYTHONPATH")
    # Hermes gives up after three calls in a row to tools that it does not offer.
    finish(agent.start([EVERY_TOOL[0], EVERY_TOOL[2], EVERY_TOOL[1]], *command))
    assert agent.offered() & dict(EVERY_TOOL).keys() == {"process", "execute_code"}
    assert not agent.host.git("status", "--porcelain")


def test_a_session_outlives_an_interrupt_and_belongs_to_one_task(agent):
    agent.configure(PLUGIN)
    driver = Path(__file__).with_name("hermes") / "interrupt.py"
    calls = [("terminal", {"command": "export KEPT=yes"})]
    calls += [("terminal", {"command": "touch started; sleep 86418"})]
    calls += [("terminal", {"command": "echo $KEPT; pgrep -x sleep"}), None]
    calls += [("terminal", {"command": "echo other $KEPT"})]
    calls += [None, CHECK, None, ("terminal", {"command": "echo renamed $KEPT"})]
    (renamed,) = agent.converse(calls, "python", driver, URL)
    told = agent.told(3)
    assert "interrupted" in told[1]
    assert outputs(told[2], *agent.told(5), renamed) == ["yes", "other", "renamed yes"]


def test_over_mcp_four_failures_in_a_row_do_not_shut_the_server_out(agent):
    agent.configure(snippets("Hermes Agent over MCP")[0])
    calls = [("read_file", {"path": f"missing-{n}"}) for n in range(3)] + PRY[:1] + FIX
    results = agent.converse([(f"mcp__toolpen__{name}", args) for name, args in calls])
    assert not agent.offered() & dict(EVERY_TOOL).keys()
    assert all("error" in result for result in results[:4]) and SECRET not in str(results)
    assert r"\"output\":\"6\"" in results[-1]


def test_with_ask_the_agents_request_comes_in_hermes_own_prompt(agent):
    data = str(write(agent.host.outside / "data/a.txt", "granted").parent)
    ask = [
        ("request_access", {"access": it, "target": data, "reason": "x"})
        for it in ("write", "read")
    ]
    cat = ("terminal", {"command": f"cat {data}/a.txt"})
    agent.configure(PLUGIN)
    unknown, *_ = agent.call_later_version(["user_approves_only_reads"], ask[1:])
    assert "granted" not in unknown and unknown["error"]
    agent.configure(PLUGIN.replace("override: true", "override: true, ask: true"))
    calls = [ask[0], cat, ask[1], cat]
    no, before, yes, after, _ = agent.call_later_version(["user_approves_only_reads"], calls)
    assert (no["granted"], before["exit_code"]) == (False, 1)
    assert (yes["granted"], after["output"]) == (True, "granted")
    # Nobody answers here, and `--yolo` is no yes.
    agent.configure(PLUGIN.replace("override: true", "override: true, ask: true") + NO_PATIENCE)
    refused, _ = agent.converse([ask[1], cat])
    assert "request_access" in agent.offered() and '"granted": false' in refused
