"""A recording's results as files, under the names that its people have now."""

from pathlib import Path
from zipfile import ZipFile

from ..annotations import write_rttm, write_transcript
from ..annotations.timeline import Turn
from .meeting import Meeting, Speaker, in_file_name

TRANSCRIPTS = ("txt", "srt", "json")


def voice_name(meeting: Meeting, speaker: Speaker) -> str:
    return f"{_stem(meeting)}.voice.{in_file_name(speaker.name)}.wav"


def write_result(meeting: Meeting, kind: str, folder: Path) -> Path:
    """Write the RTTM, one of the `TRANSCRIPTS`, or a ZIP of everything."""
    path = folder / f"{_stem(meeting)}.{kind}"
    kinds = ["rttm"] if meeting.transcript is None else ["rttm", *TRANSCRIPTS]
    if kind == "zip":
        with ZipFile(path, "w") as archive:
            for speaker in meeting.speakers:
                archive.write(meeting.voice(speaker.id), voice_name(meeting, speaker))
            for part in kinds:
                written = write_result(meeting, part, folder)
                archive.write(written, written.name)
    elif kind not in kinds:
        raise ValueError("There is no such result. Reload the page.")
    elif kind == "rttm":
        turns = [Turn(*span, speaker.name) for speaker in meeting.cast for span in speaker.speech]
        write_rttm(path, turns, Path(meeting.name).stem)
    else:
        write_transcript(path, meeting.named_transcript())
    return path


def _stem(meeting: Meeting) -> str:
    return in_file_name(Path(meeting.name).stem)
