"""Speakers' names: what looks like one, and when two spellings are the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from . import timeline
from .timeline import Turn

EDGE_SECONDS = 0.5  # by which one person's consecutive turns may overlap
PARTICLES = frozenset("al bin da de del della den der di dos du el la le ten ter van von y".split())  # noqa: SIM905


def name_key(name: str) -> str:
    """What two spellings of a name share, whatever their case, their Unicode form, or underscores for spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def looks_like_a_name(label: str) -> bool:
    """True of "Bob (he/him)" and "Ann van Dam". False of "One thing"."""
    words = re.sub(r"\(.*\)", "", label).split()
    return not any(word.islower() and word not in PARTICLES for word in words) and not re.search("[，。？！?!]", label)


def unify_speakers(turns: Sequence[Turn]) -> list[Turn]:
    """One recording's turns, with each name in its commonest spelling. Spellings that talk at once are two people."""
    alike: dict[str, list[Turn]] = {}
    for turn in turns:
        if turn.speaker:
            alike.setdefault(name_key(turn.speaker), []).append(turn)
    usual = {}
    for own in alike.values():
        spellings = Counter(turn.speaker for turn in own)
        if len(spellings) > 1 and all(end - start <= EDGE_SECONDS for start, end in timeline.overlap(own)):
            usual.update(dict.fromkeys(spellings, spellings.most_common(1)[0][0]))
    return [_renamed(turn, usual[turn.speaker]) if turn.speaker in usual else turn for turn in turns]


def _renamed(turn: Turn, speaker: str) -> Turn:
    return replace(turn, speaker=speaker, words=tuple(replace(word, speaker=speaker) for word in turn.words))


def speakers_named(turns: Sequence[Turn], speaker: str | None, origin: str) -> list[str]:
    """Everyone in a diarization, or its spelling of one name, typed in any case and with spaces for underscores."""
    names = list(dict.fromkeys(turn.speaker for turn in turns if turn.speaker))
    if not names:
        raise ValueError(f"{origin}: it names no speaker")
    if speaker is None:
        return names
    alike = [speaker] if speaker in names else [name for name in names if name_key(name) == name_key(speaker)]
    if len(alike) != 1:
        raise ValueError(f"{origin}: there is no speaker {speaker!r}; it has {', '.join(names)}")
    return alike
