"""From what Whisper wrote for passages to sentences in the recording's time, without what nobody said."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import mean

import numpy as np

from ...annotations.timeline import Span, Turn
from ...audio import SAMPLE_RATE
from .passages import Passage
from .recognition import Word

SHORTEST_WORD, LONGEST_PAUSE, LONGEST_TURN = 0.05, 1.0, 20.0  # seconds
SENTENCE_END = re.compile(r"(?:(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)\.|[?!。？！])\W*$")
FEW_WORDS, FASTEST_PACE = 2, 8.0  # words; words in a second
SCRAP_SECONDS, LEAST_LOG_PROBABILITY = 3.0, -1.0  # the latter is Whisper's own limit
SAME_TIME = 0.3  # seconds between the ends of one word on two tracks


def placed(words: Sequence[Word], passage: Passage) -> list[Word]:
    """Words moved from a passage's times to the recording's. Those that Whisper made up for a piece are left out."""
    places, held = passage.places(), defaultdict(list)
    for word in words:
        held[_span_of(word, places)].append(word)
    kept = []
    for index, own in held.items():
        piece = passage.pieces[index]
        shift = piece.span[0] - places[index][0]
        if is_believable(own, len(piece.samples) / SAMPLE_RATE):
            moved = (replace(word, start=word.start + shift, end=word.end + shift) for word in own)
            kept += [inside(word, [piece.span]) for word in moved]
    return kept


def is_believable(words: Sequence[Word], seconds: float) -> bool:
    """False of a sentence that doesn't fit into a piece, or that Whisper guessed from a scrap. "Yeah" always passes."""
    if len(words) <= FEW_WORDS:
        return True
    is_guess = seconds < SCRAP_SECONDS and mean(word.log_probability for word in words) < LEAST_LOG_PROBABILITY
    return len(words) <= FASTEST_PACE * seconds and not is_guess


def inside(word: Word, spans: Sequence[Span]) -> Word:
    start, end = np.clip([word.start, word.end], *spans[_span_of(word, spans)]).round(3).tolist()
    return replace(word, start=start, end=end)


def _span_of(word: Word, spans: Sequence[Span]) -> int:
    """The last to begin before a word's end. Its start says little, as it may take up the pause before it."""
    return max(0, bisect_left(spans, word.end - SHORTEST_WORD, key=lambda span: span[0]) - 1)


def without_leaks(words: Mapping[str, Sequence[Word]]) -> dict[str, list[Word]]:
    """Several words in a row on two tracks at once were said once. They stay where Whisper is surer of them."""
    leaked: set[tuple[str, int]] = set()
    for names in combinations(words, 2):
        for run in _shared_runs(words[names[0]], words[names[1]]):
            sides = [[(name, pair[side]) for pair in run] for side, name in enumerate(names)]
            leaked.update(min(sides, key=lambda side: sum(words[name][at].log_probability for name, at in side)))
    return {name: [word for at, word in enumerate(own) if (name, at) not in leaked] for name, own in words.items()}


def _shared_runs(first: Sequence[Word], second: Sequence[Word]) -> list[list[tuple[int, int]]]:
    """The positions in both of the words that they share, by runs of two or more."""
    ends = [word.end for word in second]
    runs: dict[tuple[int, int], list[tuple[int, int]]] = {}  # by their last positions
    for at, word in enumerate(first):
        for other in range(bisect_left(ends, word.end - SAME_TIME), bisect_left(ends, word.end + SAME_TIME)):
            if _letters(word) == _letters(second[other]):
                runs[at, other] = runs.pop((at - 1, other - 1), [])
                runs[at, other].append((at, other))
    return [run for run in runs.values() if len(run) > 1]


def _letters(word: Word) -> str:
    return "".join(filter(str.isalnum, word.text.casefold()))


def sentences(words: Sequence[Word], speaker: str) -> Iterator[Turn]:
    """A turn for each sentence, so that what two people say at once isn't shuffled word by word."""
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _ends(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    for group in groups:
        text = " ".join("".join(word.text for word in group).split())
        timed = tuple(Turn(word.start, word.end, speaker, word.text.strip()) for word in group)
        if any(map(_letters, group)):
            yield Turn(group[0].start, group[-1].end, speaker, text, words=timed)


def _ends(sentence: list[Word], following: Word) -> bool:
    pause, length = following.start - sentence[-1].end, following.end - sentence[0].start
    return pause > LONGEST_PAUSE or length > LONGEST_TURN or bool(SENTENCE_END.search(sentence[-1].text))
