"""From what a user asked for to whom to extract from a recording, and at which times."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from ..annotations import Diarization, TurnIndex, speakers_named, timeline
from ..annotations.timeline import Span
from ..audio import SAMPLE_RATE, Source
from ..model.cues import EncodedSpeaker
from ..speakers import Speakers, Speech, find_muting, find_speech, find_speech_in_clips, identify, speakers_in
from .enrolled import EnrolledSpeaker
from .enrollment import ENROLLED, Enrollment, Enrollments, is_named, read_spans, solo_spans
from .people import People, Person
from .recording import Recording
from .spans import widened, without_offset

MARGIN = 0.25  # seconds processed on each side of a turn, for the faint edges of words
LEAST_SOLO = 1.0  # seconds; less is not trusted as an enrollment, and the turns are kept as recorded
ALWAYS = [(0.0, math.inf)]
FINDING, EXTRACTING = "Finding speakers", "Extracting"

Progress: TypeAlias = Callable[[str, float], object]  # is told the stage, and the seconds that it has got through


@dataclass(frozen=True)
class Request:
    """A recording, and whom to take from it. With neither an enrollment nor a diarization, everyone is found."""

    recording: Source
    enrollment: Enrollments | None = None
    diarization: Diarization | None = None
    speaker: str | None = None
    progress: Progress = lambda stage, seconds: None

    def __post_init__(self) -> None:
        if isinstance(self.speaker, EnrolledSpeaker | EncodedSpeaker):
            raise ValueError("`speaker` is a person's name; give what model.enroll returns as the `enrollment`")

    @property
    def is_for_one(self) -> bool:
        return self.speaker is not None or (self.enrollment is not None and not is_named(self.enrollment))

    @property
    def enrollments(self) -> Mapping[str, Enrollment]:
        if not is_named(self.enrollment):
            return {} if self.enrollment is None else {self.speaker or ENROLLED: self.enrollment}
        if not self.enrollment:
            raise ValueError("enrollment: the dictionary is empty")
        if self.speaker is not None:
            raise ValueError("the enrollments have names already, so leave `speaker` (--speaker) out")
        return self.enrollment


@dataclass
class Target:
    """One person in one recording."""

    person: Person | None  # None if they never talk alone: their turns are then kept as recorded
    processed: list[Span] = field(default_factory=ALWAYS.copy)  # all else is silent
    turns: list[Span] | None = None  # when they talk, if a diarization says
    may_talk: list[Span] = field(default_factory=ALWAYS.copy)  # otherwise, when they might
    alone: list[Span] = field(default_factory=list)  # when they are known to talk alone
    muted: list[Span] = field(default_factory=list)
    others: list[Span] = field(default_factory=list)  # when someone else clearly talks


@dataclass(eq=False)
class ExtractionPlan:
    """A request's targets by name, or why it can't be met."""

    request: Request
    recording: Recording = field(init=False)
    targets: dict[str, Target] = field(default_factory=dict)
    error: Exception | None = None

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """One bad recording doesn't stop the others: its error is raised when its result is read."""
        try:
            yield
        except (ValueError, OSError) as error:
            self.error = error


def make_plans(requests: Iterable[Request], people: People, wants_speech: bool) -> Iterator[ExtractionPlan]:
    """A plan for each request. Short recordings are planned in groups, which share the models' batches."""
    group: list[ExtractionPlan] = []
    samples = 0
    for request in requests:
        plan = ExtractionPlan(request)
        with plan.keeping_errors():
            plan.recording = Recording(request.recording, people.options)
            for name, enrollment in request.enrollments.items():
                plan.targets[name] = Target(people.read(enrollment, plan.recording, is_named=name != ENROLLED))
            short = plan.recording.short
            samples += people.inference.batch_samples if short is None else max(len(short), SAMPLE_RATE)
        group.append(plan)
        if plan.error or samples >= people.inference.batch_samples:
            yield from _completed(group, people, wants_speech)
            group, samples = [], 0
    yield from _completed(group, people, wants_speech)


def _completed(plans: list[ExtractionPlan], people: People, wants_speech: bool) -> list[ExtractionPlan]:
    people.encoded(_people_in(plans))
    undiarized = [plan for plan in plans if not plan.error and plan.request.diarization is None]
    found = _speech_in(undiarized, people, wants_speech)
    for plan in (plan for plan in plans if not plan.error):
        with plan.keeping_errors():
            if plan.request.diarization is not None:
                _follow_diarization(plan, plan.request.diarization)
            elif _is_for_everyone(plan, people):
                _find_everyone(plan, speakers_in(found[plan], people.options.num_speakers), people)
            elif plan in found and people.options.mute:
                _mute_others(plan, speakers_in(found[plan]), people)
            elif plan in found:
                for target in plan.targets.values():
                    target.may_talk = found[plan].spans
    people.encoded(_people_in(plans))
    return plans


def _people_in(plans: Sequence[ExtractionPlan]) -> list[Person]:
    return [target.person for plan in plans for target in plan.targets.values() if target.person]


def _is_for_everyone(plan: ExtractionPlan, people: People) -> bool:
    """With their number given, the speakers beside the enrolled ones are wanted too."""
    return not plan.targets or (people.options.num_speakers is not None and not plan.request.is_for_one)


def _speech_in(plans: list[ExtractionPlan], people: People, wants_speech: bool) -> dict[ExtractionPlan, Speech]:
    """What the segmentation model finds, for each plan that needs it and can have it."""
    needing = []
    for plan in plans:
        with plan.keeping_errors():
            if _is_for_everyone(plan, people):
                people.segmentation()
                needing.append(plan)
            elif (people.options.mute or wants_speech) and people.segmentation_if_available():
                needing.append(plan)
    solo_only = not any(_is_for_everyone(plan, people) for plan in needing)  # muting needs no other embeddings
    embed = None if solo_only and not people.options.mute else people.embed
    clips = {plan: plan.recording.short for plan in needing if plan.recording.short is not None}
    found = {}
    if clips:
        speeches = find_speech_in_clips(list(clips.values()), people.segmentation(), embed, solo_only=solo_only)
        found = dict(zip(clips, speeches, strict=True))
    for plan in (plan for plan in needing if plan not in clips):
        with plan.keeping_errors():
            blocks, progress = plan.recording.stream(), partial(plan.request.progress, FINDING)
            found[plan] = find_speech(blocks, people.segmentation(), embed, progress, solo_only=solo_only)
    return found


def _mute_others(plan: ExtractionPlan, speakers: Speakers, people: People) -> dict[str, str | None]:
    """Leave out of each enrolled person's track what only others say. Returns which speaker each of them is."""
    voiceprints = {name: people.voiceprint(target.person) for name, target in plan.targets.items() if target.person}
    matches = identify(speakers, voiceprints)
    solos = timeline.solo(speakers.turns)
    for name, match in matches.items():
        muting = find_muting(speakers, voiceprints[name])
        target = plan.targets[name]
        target.processed = timeline.subtract(ALWAYS, muting.muted)
        target.may_talk, target.muted, target.others = muting.target, muting.muted, muting.others
        target.alone = timeline.subtract(solos[match], muting.muted) if match else []
    return matches


def _follow_diarization(plan: ExtractionPlan, diarization: Diarization) -> None:
    request, recording, index = plan.request, plan.recording, TurnIndex(diarization)
    turns = index.turns(recording.name, recording.info.seconds)
    everyone = speakers_named(turns, request.speaker, index.origin)
    if request.is_for_one and request.speaker is None:
        raise ValueError(f"{index.origin}: with an enrollment too, name its speaker: one of {', '.join(everyone)}")
    enrolled = {speakers_named(turns, name, index.origin)[0]: target.person for name, target in plan.targets.items()}
    if not enrolled:
        solos = {name: solo_spans(turns, name, recording.info.seconds) for name in everyone}
        enrolled = _enrolled_by(solos, recording)
    activity = timeline.activity(turns)
    plan.targets = {name: _in_turns(name, person, activity) for name, person in enrolled.items()}


def _find_everyone(plan: ExtractionPlan, speakers: Speakers, people: People) -> None:
    """A target for each speaker that is found. One who is recognised takes the name of their enrollment."""
    if not speakers.turns and not plan.targets:
        raise ValueError(f"{plan.recording.name}: no speech was found in it")
    matches = _mute_others(plan, speakers, people)
    activity = timeline.activity(speakers.turns)
    for name, match in matches.items():
        if match:
            plan.targets[name] = _in_turns(match, plan.targets[name].person, activity)
    names = speakers_named(speakers.turns, plan.request.speaker, plan.recording.name) if speakers.turns else []
    solos = {name: speakers.enrollments[name] for name in names if name not in matches.values()}
    for name, person in _enrolled_by(solos, plan.recording).items():
        if name in plan.targets:
            raise ValueError(f"{name} is the name of a speaker who was found; give the enrollment another")
        plan.targets[name] = _in_turns(name, person, activity)


def _enrolled_by(solos: Mapping[str, Sequence[Span]], recording: Recording) -> dict[str, Person | None]:
    """Each speaker's solo spans as their enrollment, or None if they hold too little sound."""
    people: dict[str, Person | None] = dict.fromkeys(solos)
    for name, clip in read_spans(recording, solos).items():
        seconds = len(clip) / SAMPLE_RATE
        if seconds >= LEAST_SOLO and np.ptp(clip):
            people[name] = Person(without_offset(clip), seconds)
    return people


def _in_turns(name: str, person: Person | None, activity: Mapping[str, list[Span]]) -> Target:
    """Speech that a diarization gives to nobody may be anyone's, so the network gets that too."""
    own, unknown = activity.get(name, []), activity.get("", []) if person else []
    others = timeline.merge(span for other, spans in activity.items() if other not in (name, "") for span in spans)
    alone, overlapped = timeline.subtract(own, others), timeline.intersect(own, others)
    return Target(person, widened(own + unknown, MARGIN), turns=own, alone=alone, others=overlapped)
