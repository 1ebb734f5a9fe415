"""A recording's results as files, under the names that its people have now."""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO
from zipfile import ZipFile, ZipInfo

from ..annotations import write_rttm, write_transcript
from ..annotations.timeline import Turn
from .meeting import Meeting, Speaker, in_file_name

TRANSCRIPTS = ("txt", "srt", "json")
BLOCK_BYTES = 1 << 20


def voice_name(meeting: Meeting, speaker: Speaker) -> str:
    return f"{_stem(meeting)}.voice.{in_file_name(speaker.name)}.wav"


def result_name(meeting: Meeting, kind: str) -> str:
    return f"{_stem(meeting)}.{kind}"


def write_result(meeting: Meeting, kind: str, folder: Path) -> Path:
    """Write the RTTM, or one of the `TRANSCRIPTS`."""
    if kind not in _kinds(meeting):
        raise ValueError("There is no such result. Reload the page.")
    path = folder / result_name(meeting, kind)
    if kind == "rttm":
        turns = [Turn(*span, speaker.name) for speaker in meeting.to_transcribe for span in speaker.speech]
        write_rttm(path, turns, Path(meeting.name).stem)
    else:
        write_transcript(path, meeting.named_transcript())
    return path


def zip_blocks(meeting: Meeting) -> Iterator[bytes]:
    """A ZIP of everything, made as it is sent: hours of tracks need no copy, and their download starts at once."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(dir=meeting.folder)))
        paths = {voice_name(meeting, speaker): meeting.voice(speaker.id) for speaker in meeting.speakers}
        paths |= {result_name(meeting, kind): write_result(meeting, kind, folder) for kind in _kinds(meeting)}
        # They are all opened first, as another run may delete the tracks during the download.
        members = [
            (ZipInfo.from_file(path, name), stack.enter_context(path.open("rb"))) for name, path in paths.items()
        ]
        yield from _zipped(members)


class _Outbox(io.RawIOBase):
    """A file that can't seek, so that `ZipFile` never goes back to what has been sent."""

    def __init__(self) -> None:
        self.blocks: list[bytes] = []

    def write(self, block: Any) -> int:
        self.blocks.append(bytes(block))
        return len(block)

    def take(self) -> bytes:
        blocks, self.blocks = self.blocks, []
        return b"".join(blocks)


def _zipped(members: Sequence[tuple[ZipInfo, BinaryIO]]) -> Iterator[bytes]:
    outbox = _Outbox()
    with ZipFile(outbox, "w") as archive:
        for info, file in members:
            with archive.open(info, "w") as member:
                while block := file.read(BLOCK_BYTES):
                    member.write(block)
                    yield outbox.take()
    yield outbox.take()


def _kinds(meeting: Meeting) -> list[str]:
    return ["rttm"] if meeting.transcript is None else ["rttm", *TRANSCRIPTS]


def _stem(meeting: Meeting) -> str:
    return in_file_name(Path(meeting.name).stem)
