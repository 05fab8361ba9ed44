"""Runs an example of docs/frameworks.md, which is on stdin, with a scripted model.

Usage: `examples.py FRAMEWORK COMMAND`. The model runs the command, and then this prints all it saw.
"""

import asyncio
import os
import sys
from pathlib import Path

FRAMEWORK, COMMAND = sys.argv[1:]


def run(model):
    names = {"model": model}
    exec(sys.stdin.read(), names)
    return names["result"]


def pydantic_ai():
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    parts = iter([ToolCallPart("shell", {"command": COMMAND}), TextPart("Done.")])
    return run(FunctionModel(lambda *_: ModelResponse([next(parts)]))).all_messages()


def deepagents():
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    call = {"name": "execute", "args": {"command": COMMAND}, "id": "1"}
    return run(Model(messages=iter([AIMessage("", tool_calls=[call]), "Done."])))["messages"]


def inspect():
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    call = ModelOutput.for_tool_call("mockllm", "bash", {"command": COMMAND})
    outputs = [call, ModelOutput.from_content("mockllm", "Done.")]
    for output in outputs:
        # Without it, the mock would download a tokenizer.
        output.usage = ModelUsage()
    log = run(get_model("mockllm/model", custom_outputs=outputs))
    assert log.status == "success", log.error
    return log.samples[0].messages


def openai_agents():
    from agents.testing import ScriptedModel, assistant_message, function_call

    call = function_call("exec_command", {"cmd": COMMAND}, call_id="1")
    seen = run(ScriptedModel([[call], [assistant_message("Done.")]])).to_input_list()
    asyncio.run(a_new_folder_is_removed_and_comes_back_from_its_snapshot())
    return seen


async def a_new_folder_is_removed_and_comes_back_from_its_snapshot():
    from agents.sandbox import Manifest
    from agents.sandbox.entries import File
    from agents.sandbox.snapshot import LocalSnapshotSpec
    from toolpen.openai_agents import ToolpenSandboxClient

    client = ToolpenSandboxClient()
    manifest = Manifest(entries={"a/b.txt": File(content=b"one")})
    snapshot = LocalSnapshotSpec(base_path=Path("snapshots").absolute())
    async with await client.create(manifest=manifest, snapshot=snapshot) as first:
        assert (await first.exec("printf ' two' >> a/b.txt")).ok()
    saved = client.serialize_session_state(first.state)
    await client.delete(first)
    assert not os.path.exists(first.state.manifest.root)
    async with await client.resume(client.deserialize_session_state(saved)) as second:
        assert (await second.read(Path("a/b.txt"))).read() == b"one two"
    await client.delete(second)


print(globals()[FRAMEWORK]())
