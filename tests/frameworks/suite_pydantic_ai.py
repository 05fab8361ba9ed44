"""Pydantic AI's conformance suite, with every optional fixture."""

import shutil
import tempfile

import pytest
from pydantic_ai.workspaces import conformance
from toolpen.pydantic_ai import ToolpenBackend


class TestToolpen(conformance.WorkspaceBackendSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    async def fresh_backend(self):
        made = []

        def make(folder=None):
            made.append(ToolpenBackend(folder or tempfile.mkdtemp(dir=".")))
            return made[-1]

        yield make
        for backend in made:
            await backend.aclose()

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self, fresh_backend):
        return lambda ref: fresh_backend(ref.id)

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            await backend.aclose()
            shutil.rmtree(backend.ref.id)

        return destroy
