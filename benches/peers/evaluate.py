"""Usage: `evaluate.py SANDBOX SAMPLES`. Prints the seconds that an Inspect evaluation takes."""

import sys
import time
from typing import Any

import toolpen.inspect_ai  # noqa: F401
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


def answer(messages: list[Any], *_: object) -> Any:
    """Runs one command, and then repeats what it printed."""
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "cat number.txt"})
    # Without it, the mock would download a tokenizer.
    output.usage = ModelUsage()
    return output


samples = [
    Sample("What is in number.txt?", target=f"n={number};", files={"number.txt": f"n={number};"})
    for number in range(int(sys.argv[2]))
]
task = Task(samples, solver=[use_tools(bash()), generate()], scorer=includes(), sandbox=sys.argv[1])
start = time.perf_counter()
[log] = eval(task, model=get_model("mockllm/model", custom_outputs=answer), display="none")
seconds = time.perf_counter() - start
assert log.results.scores[0].metrics["accuracy"].value == 1, log.error
print(seconds)
