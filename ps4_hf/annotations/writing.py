"""Speaker turns to RTTM, SubRip subtitles, text and JSON."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..io.tables import write_text
from .cues import readable_cues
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
    cues = []
    for turn in _spoken(turns):
        text = f"{turn.speaker}: {turn.text}" if speakers and turn.speaker else str(turn.text)
        cues.append(replace(turn, text=" ".join(text.split())))  # a blank line would end the subtitle
    _write(path, _subrip(cues))


def write_transcript(path: str | os.PathLike[str], turns: Iterable[Turn]) -> None:
    """A conversation in order, with names and times, in the format of the suffix.

    `.txt` has a line for each turn, `.srt` short cues of one or two lines, and `.json` whisperX's segments and words.
    """
    spoken, suffix = _spoken(turns), Path(path).suffix.lower()
    if suffix == ".txt":
        _write(path, map(_line, spoken))
    elif suffix == ".srt":
        _write(path, _subrip(readable_cues(spoken)))
    elif suffix == ".json":
        segments = ",\n".join(json.dumps(segment_of(turn), ensure_ascii=False) for turn in spoken)
        _write(path, ['{"segments": [', segments, "]}"])
    else:
        raise ValueError(f"{path}: a transcript's name must end in .txt, .srt or .json")


def _spoken(turns: Iterable[Turn]) -> list[Turn]:
    return sorted((turn for turn in turns if (turn.text or "").strip()), key=lambda turn: turn.span)


def _line(turn: Turn) -> str:
    text = f"{turn.speaker}: {turn.text}" if turn.speaker else str(turn.text)
    return f"[{_clock(turn.start).partition(',')[0]}] {' '.join(text.split())}"


def _subrip(cues: Iterable[Turn]) -> Iterable[str]:
    for number, cue in enumerate(cues, 1):
        text = str(cue.text).replace("-->", "→")  # an arrow would start a new subtitle
        yield f"{number}\n{_clock(cue.start)} --> {_clock(cue.end)}\n{text}\n"


def segment_of(turn: Turn) -> dict[str, object]:
    """A turn as whisperX's JSON has it."""
    words = [{"word": word.text, **_times(word)} for word in turn.words]
    return {"speaker": turn.speaker, **_times(turn), "text": turn.text, "words": words}


def _times(turn: Turn) -> dict[str, float]:
    return {"start": round(turn.start, 3), "end": round(turn.end, 3)}


def _field(text: str) -> str:
    return "_".join(text.split()) or "<NA>"


def _clock(time: float) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{milliseconds:03}"


def _write(path: str | os.PathLike[str], lines: Iterable[str]) -> None:
    write_text(path, "".join(line + "\n" for line in lines))
