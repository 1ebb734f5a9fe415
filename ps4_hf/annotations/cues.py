"""Turns as subtitles that can be read: at most two short lines, for a few seconds, each with its speaker's name."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .names import looks_like_a_name
from .timeline import Turn

LINE_WIDTH = 42  # characters; a Chinese or Japanese one counts as two
LONGEST_SECONDS, SHORTEST_SECONDS = 7.0, 1.0  # on the screen
LIKE_A_NEW_SPEAKER = re.compile(r"-|>>|.*(?::(?:\s|$)|：)")  # so it can't be a cue's second line
CLAUSE_ENDS = tuple(",;.?!…，；。？！")


@dataclass(frozen=True)
class Word:
    start: float
    end: float
    text: str  # with the space before it, in languages that have one


def readable_cues(turns: Iterable[Turn]) -> list[Turn]:
    """The turns in parts, in order, whose texts are what a player shows. A brief one stays until the next begins."""
    cues = sorted((cue for turn in turns for cue in _parts(turn)), key=lambda cue: cue.span)
    following = [*(cue.start for cue in cues[1:]), math.inf]
    return [
        replace(cue, end=max(cue.end, min(cue.start + SHORTEST_SECONDS, limit)))
        for cue, limit in zip(cues, following, strict=False)
    ]


def _parts(turn: Turn) -> Iterator[Turn]:
    words, label = _words(turn), _label(turn.speaker)
    while words:
        count = 1
        while count < len(words) and _fits(label, words[: count + 1]):
            count += 1
        if count < len(words):
            clauses = [length for length in range(count // 3 + 1, count + 1) if _ends_clause(label, words[:length])]
            count = max(clauses, default=count)
        shown, words = words[:count], words[count:]
        yield Turn(shown[0].start, shown[-1].end, turn.speaker, _wrapped(label, shown) or label + _text(shown))


def _words(turn: Turn) -> list[Word]:
    """The turn's timed words, if they spell its text. Otherwise its time is shared out by the letters."""
    text = " ".join((turn.text or "").split())
    timed = [word for word in turn.words if word.text]
    if "".join(str(word.text) for word in timed).replace(" ", "") != text.replace(" ", ""):
        pace = turn.duration / max(1, len(text))
        return [
            Word(turn.start + pace * word.start(), turn.start + pace * word.end(), word[0])
            for word in re.finditer(rf" ?\S{{1,{LINE_WIDTH // 2}}}", text)
        ]
    words, position = [], 0
    for word in timed:
        end = position + text.startswith(" ", position) + len(str(word.text))
        words.append(Word(word.start, word.end, text[position:end]))
        position = end
    return words


def _label(speaker: str) -> str:
    """Brackets mark a name that could be taken for the start of a sentence."""
    name = " ".join(speaker.split())
    if not name:
        return ""
    is_plain = re.fullmatch(r"\w[\w-]*", name, re.ASCII) or (looks_like_a_name(name) and not re.search("[:：]", name))
    return f"{name}: " if is_plain else f"[{name}]: "


def _fits(label: str, words: list[Word]) -> bool:
    return words[-1].end - words[0].start <= LONGEST_SECONDS and bool(_wrapped(label, words))


def _ends_clause(label: str, words: list[Word]) -> bool:
    return words[-1].text.endswith(CLAUSE_ENDS) and _fits(label, words)


def _wrapped(label: str, words: list[Word]) -> str | None:
    """One line, or the most even two, if they fit."""
    if _width(label + _text(words)) <= LINE_WIDTH:
        return label + _text(words)
    pairs = [(label + _text(words[:cut]), _text(words[cut:])) for cut in range(1, len(words))]
    widths = {pair: max(map(_width, pair)) for pair in pairs if not LIKE_A_NEW_SPEAKER.match(pair[1])}
    fitting = [pair for pair, width in widths.items() if width <= LINE_WIDTH]
    return "\n".join(min(fitting, key=widths.__getitem__)) if fitting else None


def _text(words: list[Word]) -> str:
    return "".join(word.text for word in words).strip()


def _width(line: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)
