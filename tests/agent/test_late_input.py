import asyncio
import time
import uuid

import pytest

from agent.models import Toolbox
from agent.sandbox import job
from agent.sandbox.kinds import Bubblewrap
from hermes_core import loop


@pytest.mark.needs("bwrap")
def test_input_that_comes_after_a_program_has_ended_does_not_lose_its_status():
    async def run():
        program = job.Program(["echo", "done"])
        async with job.started(Bubblewrap(Toolbox()), uuid.uuid4(), program) as running:

            async def write_late(_output):
                time.sleep(0.3)  # noqa: ASYNC251  As a busy worker's loop stands still.
                await running.write(b"")
                await asyncio.sleep(0)

            return await running.finish(write_late)

    assert loop.run(run()) == 0
