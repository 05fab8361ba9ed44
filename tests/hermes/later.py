"""Runs in Hermes' own Python: alters 0.19.0 as later versions have, loads the plugin, makes calls.

Usage: `later.py CHANGE...`, with the calls as JSON on stdin. It prints their results.
"""

import json
import sys

from hermes_cli import plugins
from tools.registry import discover_builtin_tools, registry


def rename(old, new):
    entry = registry._tools[new] = registry._tools.pop(old)
    entry.name, entry.schema = new, entry.schema | {"name": new}


def declare(tool, **properties):
    registry.get_entry(tool).schema["parameters"]["properties"].update(properties)


def newer_tools():
    rename("process", "process_manage")
    declare("terminal", notify={"anyOf": [{"type": "boolean"}, {"type": "array"}]})
    declare("write_file", create_only={"type": "boolean"})
    declare("search_files", order={"type": "string"})
    declare("execute_code", reset={"type": "boolean"})
    declare("patch", dry_run={"type": "boolean", "default": False})


def renamed_terminal():
    rename("terminal", "shell")


def no_middleware():
    del plugins.PluginContext.register_middleware


def no_hooks():
    del plugins.PluginContext.register_hook


def other_register_tool():
    plugins.PluginContext.register_tool = lambda self, tool: None


def no_hints():
    from agent.subdirectory_hints import SubdirectoryHintTracker

    del SubdirectoryHintTracker.check_tool_call


def user_approves_only_reads():
    from tools.terminal_tool import set_approval_callback

    set_approval_callback(lambda text, *_, **__: "deny" if "and write" in text else "once")


def main():
    discover_builtin_tools()
    for change in sys.argv[1:]:
        globals()[change]()
    # This import loads the plugins.
    from model_tools import handle_function_call

    # Later versions drop all that a plugin has registered if its `register` raises.
    assert plugins.get_plugin_manager()._plugins["toolpen"].error is None
    results = [handle_function_call(tool, args, task_id="a") for tool, args in json.load(sys.stdin)]
    print(json.dumps([*map(json.loads, results), registry.get_entry("execute_code").schema]))


main()
