"""Where to cut a stretch of talk that is too long for one mixture.

A speaker can be a window's target only if neither end of the window falls inside one of their transcribed utterances.
The other speakers may be cut anywhere. Of all ways to lay windows that meet the rules along the stretch, dynamic
programming finds the one that keeps the most speech of usable targets.
"""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from . import text
from .rules import Rules

# Costs, in seconds of target speech.
WINDOW_COST = 3.0  # so that one long window beats two short ones with the same speech
WORD_COST = 1.0  # for cutting through a target's word, which the label then leaves out
TURN_COST = 0.05  # for cutting inside anyone's turn
SLACK = 1e-6  # against rounding, where a sum meets a threshold exactly


def indivisible(piece: Turn) -> bool:
    """Whether cutting this piece would leave its label unknown."""
    return piece.text is not None and text.count_words(piece.text) > 1


def windows(turns: Sequence[Turn], stretch: Span, targets: Collection[str], rules: Rules) -> list[Span]:
    """The best windows in a stretch. `turns` are those that reach into it; only `targets` have enrollments."""
    pieces = [piece for turn in turns for piece in turn.words]
    edges = [time for part in [*turns, *pieces] for time in part.span if stretch[0] < time < stretch[1]]
    times = np.unique(np.round([*edges, *np.arange(*stretch, min(1.0, rules.max_duration / 2)), stretch[1]], 2))
    activity = timeline.activity(turns)
    speakers = [speaker for speaker in activity if speaker in targets]
    if not speakers:
        return []

    # For each speaker (rows) at each time (columns): running totals, and what a cut there would go through.
    own = [[piece for piece in pieces if piece.speaker == speaker] for speaker in speakers]
    talked = np.array([_covered(activity[speaker], times) for speaker in speakers])
    untranscribed = np.array([_covered([p.span for p in mine if p.text is None], times) for mine in own])
    finished = np.array([_words_by(mine, [p.end for p in mine], times, "right") for mine in own])
    begun = np.array([_words_by(mine, [p.start for p in mine], times, "left") for mine in own])
    free = np.array([_inside([p for p in mine if indivisible(p)], times) == 0 for mine in own])
    word_cost = WORD_COST * np.array([_inside([p for p in mine if p.text], times) for mine in own])
    turn_cost = TURN_COST * _inside(turns, times)
    overlapped = _covered(timeline.overlap(turns), times)
    min_overlap = rules.min_overlap if rules.rule == "runs" else 0.0

    earliest = np.searchsorted(times, times - rules.max_duration - SLACK)
    latest = np.minimum(
        np.searchsorted(times, times - max(rules.min_duration, 0.01) + SLACK),
        np.searchsorted(overlapped, overlapped - min_overlap + SLACK),
    )
    best, opened = np.zeros(len(times)), np.full(len(times), -1)  # the score up to each time; its last window's start
    for end in range(1, len(times)):
        best[end] = best[end - 1]
        starts, at = slice(earliest[end], latest[end]), slice(end, end + 1)
        if starts.start >= starts.stop:
            continue
        speech = talked[:, at] - talked[:, starts]
        wordy = finished[:, at] - begun[:, starts] >= rules.min_words
        usable = free[:, at] & free[:, starts] & (wordy | (untranscribed[:, at] > untranscribed[:, starts] + SLACK))
        usable &= speech >= np.maximum(rules.min_speaker_ratio * (times[end] - times[starts]) - SLACK, SLACK)
        gain = (usable * (speech - word_cost[:, at] - word_cost[:, starts])).sum(0) - turn_cost[end] - turn_cost[starts]
        least = 1e-3 * np.exp2(gain.clip(-9, 3))  # a window that gains less than it costs still beats none
        score = np.where(usable.any(0), best[starts] + np.maximum(gain - WINDOW_COST, least), 0)
        if score.max() > best[end] + 1e-9:
            best[end], opened[end] = score.max(), starts.start + score.argmax()

    chosen, end = [], len(times) - 1
    while end > 0:
        if opened[end] >= 0:
            chosen.append((float(times[opened[end]]), float(times[end])))
            end = opened[end]
        else:
            end -= 1
    return chosen[::-1]


def _covered(spans: Sequence[Span], times: np.ndarray) -> np.ndarray:
    """How much of the spans lies before each time."""
    merged = np.array(timeline.merge(spans)).reshape(-1, 2)
    totals = np.concatenate([[0.0], np.cumsum(merged[:, 1] - merged[:, 0])])
    return np.interp(times, merged.ravel(), np.repeat(totals, 2)[1:-1]) if len(merged) else np.zeros(len(times))


def _inside(turns: Sequence[Turn], times: np.ndarray) -> np.ndarray:
    """How many turns each time falls strictly inside."""
    starts, ends = np.sort(np.array([turn.span for turn in turns if turn.duration > 0]).reshape(-1, 2), axis=0).T
    return np.searchsorted(starts, times, "left") - np.searchsorted(ends, times, "right")


def _words_by(
    pieces: Sequence[Turn], moments: list[float], times: np.ndarray, side: Literal["left", "right"]
) -> np.ndarray:
    """How many words are in the pieces whose moment comes before each time or, with side "right", at it."""
    order = np.argsort(moments)
    totals = np.cumsum([0, *(text.count_words(pieces[index].text or "") for index in order)])
    return totals[np.searchsorted(np.array(moments)[order], times, side)]
