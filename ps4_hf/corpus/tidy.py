"""Repair what is unambiguous in a recording's annotation, and count each repair.

- A turn after the end of the audio, of no length, or repeated, is dropped.
- A turn that outlasts the audio is clipped. If it does so by more than `OVERSHOOT`, it keeps only the timed words that
  are inside; without word times it has no transcript.
- Turns in which a speaker overlaps themselves are joined.
- Tags such as [noise] leave the text. An entry of tags alone is no speech, except for the likes of [inaudible].
- An entry without a speaker is no target and no overlap, but no enrollment may contain it.
- Empty text, where most turns have text, is speech without words.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from ..annotations.diarization import check_fit
from ..annotations.names import unify_speakers
from ..annotations.timeline import Turn
from . import text
from .rules import Rules

OVERSHOOT = 0.1  # seconds by which a turn may outlast the audio and still have all its words in it


@dataclass(frozen=True)
class TidyAnnotation:
    """Times lie on the 10 ms grid of the ids, inside the audio, and no speaker overlaps themselves.

    A turn's `words` are the pieces between which it can be cut: timed words, or the utterances that were joined into
    it, or just itself. A piece without a transcript has the text None.
    """

    turns: list[Turn]
    other_sounds: list[Turn]  # noises, and voices without a speaker: they only rule out enrollments


def tidy(
    entries: Sequence[Turn], seconds: float, rules: Rules, repairs: Counter[str], recording: str = "the audio"
) -> TidyAnnotation:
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
    return TidyAnnotation(_joined(turns, rules.join_gap, repairs), other_sounds)


def is_transcribed(entries: Sequence[Turn]) -> bool:
    """Whether an annotation has a transcript. Its turns without text then have no words."""
    return sum(bool(entry.text) for entry in entries) > len(entries) / 2


def _on_grid(turn: Turn) -> Turn:
    return replace(turn, start=round(max(0.0, turn.start), 2), end=round(turn.end, 2))


def _in_pieces(turn: Turn, limit: float) -> Turn:
    end = min(turn.end, limit)
    pieces: list[Turn] = []
    for piece in map(_on_grid, turn.words or [turn]):
        if piece.start >= limit:
            continue
        # Which of a clipped piece's words are still in the audio is unknown, so it has no transcript.
        words = text.clean(piece.text) if piece.text is not None and piece.end <= limit + OVERSHOOT else None
        if words is None and turn.words and text.count_words(piece.text or "") == 1:
            words = ""
        first, last = (min(max(time, turn.start), end) for time in piece.span)
        if pieces and (last <= first or pieces[-1].duration <= 0):  # a word of no length goes with its neighbour
            before = pieces.pop()
            first, last = before.start, max(last, before.end)
            words = text.join([before.text or "", words or ""])
        pieces.append(Turn(first, last, turn.speaker, words))
    return Turn(turn.start, end, turn.speaker, words=tuple(pieces))


def _joined(turns: list[Turn], gap: float, repairs: Counter[str]) -> list[Turn]:
    joined = []
    for speaker, own in groupby(sorted(turns, key=lambda turn: (turn.speaker, turn.span)), lambda turn: turn.speaker):
        groups: list[list[Turn]] = []
        reached = -math.inf
        for turn in own:
            if turn.start < reached:
                repairs["turns that overlap their speaker's last, joined"] += 1
            if not groups or round(turn.start - reached, 2) >= gap:
                groups.append([])
            groups[-1].append(turn)
            reached = max(reached, turn.end)
        for group in groups:
            pieces = sorted((piece for turn in group for piece in turn.words), key=lambda piece: piece.start)
            joined.append(Turn(group[0].start, max(turn.end for turn in group), speaker, words=tuple(pieces)))
    return sorted(joined)
