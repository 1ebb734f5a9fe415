"""From tidy turns to the spans that become mixtures and enrollments. No audio is touched here."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from . import splitting, text
from .rules import Rules
from .splitting import SLACK
from .tidy import TidyAnnotation


@dataclass(frozen=True)
class Mixture:
    start: float
    end: float
    overlap: float  # seconds in which several speakers talk
    activity: dict[str, list[Span]]  # of every speaker in it, in the recording's time
    targets: dict[str, str]  # each one's transcript; empty where the annotation has none


def enrollment_candidates(annotation: TidyAnnotation, rules: Rules) -> dict[str, list[Turn]]:
    """Each speaker's possible enrollments, best first: whole turns in which nobody else is heard, spread over the
    recording. A speaker with no such turn gets the stretches in which they talk alone."""
    alone = timeline.solo([*annotation.turns, *annotation.other_sounds])
    candidates = {}
    for speaker, spans in timeline.activity(annotation.turns).items():
        disturbed = timeline.subtract(spans, alone[speaker])
        own = [turn for turn in annotation.turns if turn.speaker == speaker and _long_enough(turn.span, rules)]
        found = [
            Turn(*turn.span, speaker, text.join(piece.text or "" for piece in turn.words))
            for turn in own
            if not _reaching(disturbed, turn.span)
        ]
        if not found:
            stretches = timeline.subtract(spans, disturbed)
            found = [Turn(*span, speaker, "") for span in stretches if _long_enough(span, rules)]
        spread = {(2 * index + 1) * len(found) // (2 * rules.enrollments) for index in range(rules.enrollments)}
        order = sorted(range(len(found)), key=lambda index: index not in spread)
        candidates[speaker] = [_capped(found[index], rules.max_enrollment) for index in order]
    return candidates


def _long_enough(span: Span, rules: Rules) -> bool:
    return span[1] - span[0] >= rules.min_enrollment - SLACK


def _capped(turn: Turn, seconds: float) -> Turn:
    return turn if turn.duration <= seconds else Turn(turn.start, round(turn.start + seconds, 2), turn.speaker, "")


def _reaching(spans: Sequence[Span], span: Span) -> Sequence[Span]:
    """Those of sorted, separate spans that reach into `span`."""
    first = bisect_right(spans, span[0], key=lambda other: other[1])
    return spans[first : bisect_left(spans, span[1], key=lambda other: other[0])]


def mixtures(turns: Sequence[Turn], enrolled: Collection[str], rules: Rules, counts: Counter[str]) -> Iterator[Mixture]:
    """The mixtures that the rules allow, in order. `counts` learns what each filter removed."""
    for stretch, reaching in _stretches(turns, rules):
        counts["stretches with overlapping speech"] += 1
        duration = round(stretch[1] - stretch[0], 2)
        if rules.rule == "runs" and timeline.length(timeline.overlap(reaching)) < rules.min_overlap - SLACK:
            counts["stretches with too little overlap, removed"] += 1
        elif duration < rules.min_duration:
            counts["stretches too short, removed"] += 1
        elif rules.max_run is not None and duration > rules.max_run:
            counts["stretches too long, removed"] += 1
        else:
            spans = [stretch]
            if duration > rules.max_duration:
                spans = splitting.windows(reaching, stretch, enrolled, rules)
                counts["stretches too long, split" if spans else "stretches too long with no usable part, removed"] += 1
            for span in spans:
                mixture = _mixture(span, reaching, enrolled, rules, counts)
                if mixture.targets:
                    yield mixture
                else:
                    counts["mixtures without a target, removed"] += 1


def _stretches(turns: Sequence[Turn], rules: Rules) -> Iterator[tuple[Span, list[Turn]]]:
    """Each stretch that has overlapping speech, with the turns that reach into it."""
    if rules.rule == "overlaps":
        stretches = timeline.merge(timeline.overlap(turns), rules.merge_gap - SLACK)
    else:
        stretches = []
        for turn in turns:  # unlike in `timeline.merge`, turns that only touch stay apart
            if stretches and turn.start < stretches[-1][1]:
                stretches[-1] = (stretches[-1][0], max(stretches[-1][1], turn.end))
            else:
                stretches.append(turn.span)
    members: dict[Span, list[Turn]] = {stretch: [] for stretch in stretches}
    for turn in turns:
        for stretch in _reaching(stretches, turn.span):
            members[stretch].append(turn)
    return ((stretch, reaching) for stretch, reaching in members.items() if len(reaching) > 1)


def _mixture(
    span: Span, turns: Sequence[Turn], enrolled: Collection[str], rules: Rules, counts: Counter[str]
) -> Mixture:
    """A transcript never holds words that aren't in the audio. So a speaker is a target only if the span's ends fall
    between their utterances or timed words; a single word that an end cuts through is left out."""
    start, end = span
    turns = [turn for turn in turns if turn.start < end and turn.end > start]
    activity = {speaker: timeline.clip(spans, start, end) for speaker, spans in timeline.activity(turns).items()}
    targets = {}
    for speaker, spans in sorted(activity.items()):
        own = (piece for turn in turns if turn.speaker == speaker for piece in turn.words)
        heard = [piece for piece in own if piece.start < end and piece.end > start]
        whole = [piece for piece in heard if start <= piece.start and piece.end <= end]
        transcribed = all(piece.text is not None for piece in heard)
        transcript = text.join(piece.text or "" for piece in whole) if transcribed else ""
        if timeline.length(spans) < rules.min_speaker_ratio * (end - start) - SLACK:
            counts["targets who talk too little, removed"] += 1
        elif speaker not in enrolled:
            counts["targets without an enrollment, removed"] += 1
        elif any(splitting.indivisible(piece) for piece in heard if piece.start < start or piece.end > end):
            counts["targets cut inside an utterance, removed"] += 1
        elif transcribed and text.count_words(transcript) < rules.min_words:
            counts["targets with too few words, removed"] += 1
        else:
            targets[speaker] = transcript
    overlap = timeline.length(timeline.clip(timeline.overlap(turns), start, end))
    return Mixture(start, end, round(overlap, 2), activity, targets)
