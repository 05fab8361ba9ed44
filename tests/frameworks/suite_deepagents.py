"""LangChain's suite for the sandboxes of Deep Agents."""

import pytest
import toolpen
from langchain_tests import integration_tests
from toolpen.deepagents import ToolpenSandbox


class TestToolpen(integration_tests.SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with toolpen.Session() as session:
            yield ToolpenSandbox(session)
