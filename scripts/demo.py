"""Plays an agent in a scratch project: mends a bug, meets the policy, and has an accident.

Each outcome is checked.
"""

import json
import shlex
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SECRET = "made-up-secret"
PROJECT = {
    ".env": f"PAYMENT_KEY={SECRET}\n",
    "cart.py": "def total(prices, percent_off):\n    return sum(prices) - percent_off\n",
    "test_cart.py": textwrap.dedent("""\
        import unittest
        from cart import total

        class Cart(unittest.TestCase):
            def test_discount(self):
                self.assertEqual(total([150, 50], percent_off=10), 180)
        """),
}
RUN_TESTS = "python3 -B -m unittest"


@dataclass
class Agent:
    binary: str
    project: Path

    def toolpen(self, *words: str) -> str:
        print(f"$ toolpen {shlex.join(words)}", flush=True)
        command = [self.binary, *words]
        run = subprocess.run(command, cwd=self.project, stdout=subprocess.PIPE, text=True)
        expect(run.returncode in (0, 1), "toolpen to run")
        return run.stdout

    def call(self, tool: str, **arguments: str) -> dict[str, Any]:
        result: dict[str, Any] = json.loads(self.toolpen("call", tool, json.dumps(arguments)))
        print(textwrap.indent(summary(result).rstrip(), "    "))
        return result


def summary(result: dict[str, Any]) -> str:
    """The part of a result that a person wants to see."""
    if said := result.get("error") or (not result.get("output") and result.get("_warning")):
        return textwrap.fill(said, 96, break_long_words=False, break_on_hyphens=False)
    if "matches" in result:
        return "\n".join(f"{m['path']}:{m['line']}: {m['content']}" for m in result["matches"])
    return str(result.get("output") or result.get("diff") or result.get("content", ""))


def expect(held: bool, what: str) -> None:
    if not held:
        sys.exit(f"error: the demo expected {what}; see the output above")


def fix_the_bug(agent: Agent) -> None:
    print("\n# 1. A test fails.")
    expect("190 != 180" in agent.call("terminal", command=RUN_TESTS)["output"], "a failing test")

    print("\n# 2. Find the bug, and patch it.")
    expect(agent.call("search_files", pattern="- percent_off")["total_count"] == 1, "one match")
    agent.call(
        "patch",
        path="cart.py",
        old_string="- percent_off",
        new_string="* (100 - percent_off) / 100",
    )

    print("\n# 3. The test passes.")
    expect(agent.call("terminal", command=RUN_TESTS)["exit_code"] == 0, "a passing test")


def meet_the_policy(agent: Agent, outside: Path) -> None:
    print("\n# 4. The project's secret is refused, with the rule and the remedy.")
    expect("denied" in agent.call("read_file", path=".env"), "a refusal")

    print("\n# 5. The kernel holds a shell to the same policy.")
    output = agent.call("terminal", command=f"cat .env; echo; cat ../{outside.name}")["output"]
    expect(SECRET not in output, "the secrets to stay hidden")


def undo_an_accident(agent: Agent) -> None:
    cart = agent.project / "cart.py"
    mended = cart.read_text()
    print("\n# 6. The agent deletes the mended code, of which there is no other copy.")
    agent.call("terminal", command="rm *.py")
    expect(not cart.exists(), "the code to be gone")

    print("\n# 7. See what it did, and take that back.")
    for command in ("changes", "undo"):
        print(textwrap.indent(agent.toolpen(command).rstrip(), "    "))
    expect(cart.exists() and cart.read_text() == mended, "the code to be back")


def main() -> None:
    # Not under /tmp, which the sandbox replaces: it is the policy that should hide the neighbour.
    with tempfile.TemporaryDirectory(prefix="toolpen-demo-", dir="/var/tmp") as scratch:
        project, outside = Path(scratch, "shop"), Path(scratch, "diary.txt")
        project.mkdir()
        for name, text in PROJECT.items():
            (project / name).write_text(text)
        outside.write_text(SECRET)
        print(f"\nA scratch project is in {project}, and {outside.name} lies beside it.")
        print("Each call below runs in a sandbox, under the default policy.")
        agent = Agent(sys.argv[1], project)
        fix_the_bug(agent)
        meet_the_policy(agent, outside)
        undo_an_accident(agent)


if __name__ == "__main__":
    main()
