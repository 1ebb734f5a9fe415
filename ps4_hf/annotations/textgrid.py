"""Praat's TextGrid, long or short, with one interval tier for each speaker."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ..io.tables import read_text
from .entries import at, entry
from .timeline import Turn

# As Praat reads it: only quoted texts and free-standing numbers count. The labels between them are decoration.
TOKEN = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?!\S)|!.*')
# The Montreal Forced Aligner writes two tiers for each speaker.
ALIGNER_TIER = re.compile(r"(?:(.*) - )?(words|phones)")


class _Tokens:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.source = path, read_text(path)
        self.matches = (match for match in TOKEN.finditer(self.source) if match.lastindex)
        self.line, self.position = 1, 0

    def _next(self, group: int, kind: str) -> str:
        match = next(self.matches, None)
        if match is None:
            raise ValueError(f"{self.path}, line {self.line}: the TextGrid is cut short")
        self.line += self.source.count("\n", self.position, match.start())
        self.position = match.start()
        if match[group] is None:
            raise ValueError(f"{self.path}, line {self.line}: expected {kind}, found {match[0][:30]!r}")
        return match[group]

    def text(self) -> str:
        return self._next(1, "a quoted text").replace('""', '"')

    def number(self) -> float:
        return float(self._next(2, "a number"))

    def count(self) -> range:
        return range(int(min(self.number(), len(self.source))))

    def skip_span(self) -> None:
        """The start and end of the whole grid, or of a tier."""
        self.number()
        self.number()


def read_textgrid(path: str | os.PathLike[str]) -> Iterator[Turn]:
    tokens = _Tokens(path)
    header = tokens.source[:200]
    if "ooTextFile" not in header or [tokens.text(), tokens.text()][-1] != "TextGrid":
        raise ValueError(f'{path}: not a TextGrid; in Praat, use "Save as text file"')
    tokens.skip_span()
    if "<absent>" not in header:
        for _ in tokens.count():
            yield from _tier(tokens)
    if next(tokens.matches, None):
        raise ValueError(f"{path}, line {tokens.line}: more intervals or tiers follow than the stated size")


def _tier(tokens: _Tokens) -> list[Turn]:
    kind, name = tokens.text(), tokens.text()
    tokens.skip_span()
    if kind not in ("IntervalTier", "TextTier"):
        raise ValueError(f"{tokens.path}, line {tokens.line}: expected a tier, found {kind[:30]!r}")
    turns = []
    for _ in tokens.count():
        start = tokens.number()
        end = tokens.number() if kind == "IntervalTier" else None  # the other kind has points
        line = tokens.line
        text = tokens.text()
        if end is not None and text.strip():
            with at(tokens.path, line):
                turns.append(entry(start, end, name, text))
    aligned = ALIGNER_TIER.fullmatch(name)
    if not aligned:
        return turns
    return [replace(turn, speaker=aligned[1] or "") for turn in turns] if aligned[2] == "words" else []
