import json

import pytest

from hermes_core import later


@pytest.mark.logs_errors
def test_a_stream_that_fails_halfway_ends_with_an_error(rf):
    async def events():
        yield "data: half\n\n"
        raise RuntimeError

    half, last, _end = later.stream(rf.get("/"), events()).text.split("\n\n")
    assert half == "data: half"
    assert json.loads(last.removeprefix("event: error\ndata: "))["error"]["code"] == "stream_failed"
