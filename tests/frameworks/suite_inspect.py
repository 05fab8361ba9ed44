"""Inspect's checks of a sandbox, which it finds by the package's entry point."""

import pytest
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from inspect_ai.util._sandbox.self_check import *  # noqa: F403


@pytest.fixture
async def sandbox_env():
    kind = registry_find_sandboxenv("toolpen")
    environments = await kind.sample_init("check", None, {})
    yield environments["default"]
    await kind.sample_cleanup("check", None, environments, False)
