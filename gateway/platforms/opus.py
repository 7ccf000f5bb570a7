"""Opus in Ogg, the only format that Discord and Feishu take as a voice message."""

import re

from gateway.contract import OutgoingFile

LARGEST_PAGE = 65_307
SAMPLES_A_SECOND = 48_000


def seconds_of(file: OutgoingFile) -> float:
    """0 if it is in another format."""
    file.content.seek(0)
    if not re.match(b"OggS.{24}OpusHead", file.content.read(36), re.DOTALL):
        return 0
    file.content.seek(max(file.size - LARGEST_PAGE, 0))
    # The page that is marked as the last counts the samples.
    last = re.search(rb"OggS\0[\4\5](.{8})", file.content.read(), re.DOTALL)
    return int.from_bytes(last[1], "little") / SAMPLES_A_SECOND if last else 0
