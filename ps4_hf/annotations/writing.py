"""Speaker turns to RTTM and to SubRip subtitles."""

import os
from collections.abc import Iterable

from ..io.tables import write_text
from .timeline import Turn


def write_rttm(path: str | os.PathLike[str], turns: Iterable[Turn], recording: str) -> None:
    """Spaces separate RTTM's fields, so those in names become underscores."""
    lines = (
        f"SPEAKER {_field(recording)} 1 {turn.start:.3f} {turn.duration:.3f} <NA> <NA> {_field(turn.speaker)} <NA> <NA>"
        for turn in sorted(turns, key=lambda turn: turn.span)
    )
    _write(path, lines)


def write_srt(path: str | os.PathLike[str], turns: Iterable[Turn], *, speakers: bool = True) -> None:
    """One subtitle for each turn that has text, which starts with the speaker's name if `speakers` is set."""
    spoken = sorted((turn for turn in turns if (turn.text or "").strip()), key=lambda turn: turn.span)
    cues = []
    for number, turn in enumerate(spoken, 1):
        text = f"{turn.speaker}: {turn.text}" if speakers and turn.speaker else str(turn.text)
        text = " ".join(text.replace("-->", "→").split())  # a blank line or an arrow would start a new subtitle
        cues.append(f"{number}\n{_clock(turn.start)} --> {_clock(turn.end)}\n{text}\n")
    _write(path, cues)


def _field(text: str) -> str:
    return "_".join(text.split()) or "<NA>"


def _clock(time: float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{milliseconds:03}"


def _write(path: str | os.PathLike[str], lines: Iterable[str]) -> None:
    write_text(path, "".join(line + "\n" for line in lines))
