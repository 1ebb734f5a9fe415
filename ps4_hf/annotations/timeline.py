"""Who speaks when. A span is `(start, end)` in seconds; functions return spans sorted and apart from each other."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np

Span: TypeAlias = tuple[float, float]
Spans: TypeAlias = Iterable[Sequence[float]]

NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)"
CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
UNITS = re.compile(rf"(?:({NUMBER})h)?(?:({NUMBER})m(?:in)?)?(?:({NUMBER}(?:e[-+]?\d+)?)(?:s|sec)?)?")


@dataclass(frozen=True, order=True)
class Turn:
    """One speaker's utterance. Turns sort by time."""

    start: float
    end: float
    speaker: str
    text: str | None = None  # None where the annotation has no transcript
    recording: str | None = field(default=None, compare=False)  # where the format names it, as RTTM and STM do
    words: tuple["Turn", ...] = field(default=(), compare=False, repr=False)  # the text's parts, where they are timed

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def duration(self) -> float:
        return self.end - self.start


def parse_time(text: str) -> float:
    """Seconds from "83.5", "83,5", "83.5 s", "1:23.5", "0:01:23,500" or "1m23.5s"."""
    compact = re.sub(r"\s+(?!\d)|(?<=[a-z])\s+", "", unicodedata.normalize("NFKC", text).strip().lower())
    compact = re.sub(r"(?<=\d) (?=\d{3}(?!\d))", "", compact.removeprefix("+"))  # as in 1 234.5
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", compact):
        raise ValueError(
            f"the time {text!r} is ambiguous: write {compact.replace(',', '.')} or {compact.replace(',', '')}"
        )
    if re.fullmatch(r"[1-9]\d?,\d{3}\.\d+|[1-9]\d?\.\d{3},\d+", compact):  # thousands are grouped
        compact = re.sub(r"[.,]", "", compact, count=1)
    match = CLOCK.fullmatch(compact) or UNITS.fullmatch(compact)
    if match and any(match.groups()):
        hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
        total = 3600 * hours + 60 * minutes + seconds
        if math.isfinite(total) and not (hours and minutes >= 60):
            return round(total, 9)
    raise ValueError(f"{text!r} is not a time: write seconds (83.5) or a clock time (1:23.5)")


def length(spans: Spans) -> float:
    """The time that spans cover, counting none of it twice."""
    return sum(end - start for start, end in merge(spans))


def merge(spans: Spans, gap: float = 0.0) -> list[Span]:
    """The union of spans. Those that touch, or are less than `gap` apart, become one. Empty ones vanish."""
    merged: list[Span] = []
    for start, end in sorted((start, end) for start, end in spans if end > start):
        if merged and (start <= merged[-1][1] or start - merged[-1][1] < gap):
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def clip(spans: Spans, start: float, end: float, *, relative: bool = False) -> list[Span]:
    """The parts of spans between `start` and `end`; if `relative`, counted from `start`."""
    origin = start if relative else 0.0
    return merge((max(first, start) - origin, min(last, end) - origin) for first, last in spans)


def subtract(spans: Spans, removed: Spans) -> list[Span]:
    """The parts of `spans` outside `removed`."""
    holes, kept = merge(removed), []
    for start, end in merge(spans):
        index = bisect_right(holes, start, key=lambda hole: hole[1])
        while index < len(holes) and holes[index][0] < end:
            kept.append((start, holes[index][0]))
            start = holes[index][1]
            index += 1
        kept.append((start, end))
    return merge(kept)


def intersect(spans: Spans, others: Spans) -> list[Span]:
    """The parts of `spans` inside `others`."""
    spans = merge(spans)
    return subtract(spans, subtract(spans, others))


def activity(turns: Iterable[Turn]) -> dict[str, list[Span]]:
    """Each speaker's spans, in order of first appearance."""
    spans: dict[str, list[Span]] = {}
    for turn in turns:
        spans.setdefault(turn.speaker, []).append(turn.span)
    return {speaker: merge(own) for speaker, own in spans.items()}


def overlap(turns: Iterable[Turn]) -> list[Span]:
    """Where two or more different speakers talk."""
    shared, reached = [], -math.inf
    for start, end in sorted(span for own in activity(turns).values() for span in own):
        shared.append((start, min(end, reached)))
        reached = max(reached, end)
    return merge(shared)


def solo(turns: Sequence[Turn]) -> dict[str, list[Span]]:
    """Where each speaker talks alone."""
    shared = overlap(turns)
    return {speaker: subtract(own, shared) for speaker, own in activity(turns).items()}


def to_frames(spans: Spans, frames: int, rate: float = 100.0) -> "np.ndarray":
    """A boolean mask of `frames` frames at `rate` per second: a span covers `int(rate start)` up to `int(rate end)`."""
    import numpy as np

    mask = np.zeros(frames, bool)
    for start, end in spans:
        mask[max(0, int(rate * start)) : max(0, int(rate * end))] = True
    return mask


def runs(mask: "np.ndarray") -> list[list[int]]:
    """The start and stop of each run of true frames."""
    import numpy as np

    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
