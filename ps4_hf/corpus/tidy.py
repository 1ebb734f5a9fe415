"""Repair what is unambiguous in a recording's annotation, and count each repair."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..annotations.diarization import check_fit
from ..annotations.names import unify_speakers
from ..annotations.timeline import Span, Turn
from . import text
from .rules import Rules

OVERSHOOT = 0.1  # seconds by which a turn may outlast the audio and still have all its words in it


@dataclass(frozen=True)
class Tidy:
    """Times lie on the 10 ms grid of the ids, inside the audio, and no speaker overlaps themselves.

    A turn's `words` are the pieces between which it can be cut: timed words, or the utterances that were joined into
    it, or just itself. A piece without a transcript has the text None.
    """

    turns: list[Turn]
    other_sounds: list[Turn]  # noises, and voices without a speaker: they only rule out enrollments


def tidy(
    entries: Sequence[Turn], seconds: float, rules: Rules, repairs: Counter[str], recording: str = "the audio"
) -> Tidy:
    check_fit(entries, recording, seconds)
    limit = math.floor(seconds * 100 + 1e-6) / 100
    transcribed = is_transcribed(entries)
    turns, other_sounds, seen = [], [], set()
    for written, entry in zip(entries, unify_speakers(entries), strict=True):
        if entry.speaker != written.speaker:
            repairs["names in another letter case, unified"] += 1
        turn = _on_grid(entry)
        if turn.start >= limit:
            repairs["turns after the end of the audio, dropped"] += 1
        elif turn.duration <= 0:
            repairs["turns of no length, dropped"] += 1
        elif turn in seen:
            repairs["repeated turns, dropped"] += 1
        elif not turn.speaker:
            repairs["entries without a speaker, set aside"] += 1
            other_sounds.append(turn)
        elif turn.text and not text.is_speech(turn.text):
            repairs["entries without speech, set aside"] += 1
            other_sounds.append(turn)
        else:
            if turn.text and text.TAG.search(turn.text):
                repairs["turns with tags such as [noise], cleaned"] += 1
            if turn.end > limit:
                repairs["turns that outlast the audio, clipped"] += 1
            if transcribed and turn.text == "":
                repairs["turns with empty text, taken to have no words"] += 1
            known = rules.transcripts and (turn.text or transcribed)
            turns.append(_in_pieces(turn if known else replace(turn, text=None, words=()), limit))
        seen.add(turn)
    return Tidy(_joined(turns, rules.join_gap, repairs), other_sounds)


def is_transcribed(entries: Sequence[Turn]) -> bool:
    """Whether an annotation has a transcript. Its turns without text then have no words."""
    return sum(bool(entry.text) for entry in entries) > len(entries) / 2


def _on_grid(turn: Turn) -> Turn:
    return replace(turn, start=round(max(0.0, turn.start), 2), end=round(turn.end, 2))


def _in_pieces(turn: Turn, limit: float) -> Turn:
    end, pieces = min(turn.end, limit), list[Turn]()
    for piece in map(_on_grid, turn.words or [turn]):
        if piece.start >= limit:
            continue
        # Which of a clipped piece's words are still in the audio is unknown, so it has no transcript.
        words = text.clean(piece.text) if piece.text is not None and piece.end <= limit + OVERSHOOT else None
        if words is None and turn.words and text.count_words(piece.text or "") == 1:
            words = ""
        first, last = min(max(piece.start, turn.start), end), max(min(piece.end, end), turn.start)
        if pieces and (last <= first or pieces[-1].duration <= 0):  # a word of no length goes with its neighbour
            before = pieces.pop()
            first, last, words = before.start, max(last, before.end), text.join([before.text or "", words or ""])
        pieces.append(Turn(first, last, turn.speaker, words))
    return Turn(turn.start, end, turn.speaker, words=tuple(pieces))


def _joined(turns: list[Turn], gap: float, repairs: Counter[str]) -> list[Turn]:
    groups: list[tuple[str, Span, list[Turn]]] = []
    for turn in sorted(turns, key=lambda turn: (turn.speaker, turn.span)):
        if groups and groups[-1][0] == turn.speaker and round(turn.start - groups[-1][1][1], 2) < gap:
            _, (start, end), pieces = groups[-1]
            if turn.start < end:
                repairs["turns that overlap their speaker's last, joined"] += 1
            pieces.extend(turn.words)
            groups[-1] = (turn.speaker, (start, max(end, turn.end)), pieces)
        else:
            groups.append((turn.speaker, turn.span, list(turn.words)))
    return sorted(
        Turn(*span, speaker, words=tuple(sorted(pieces, key=lambda piece: piece.start)))
        for speaker, span, pieces in groups
    )
