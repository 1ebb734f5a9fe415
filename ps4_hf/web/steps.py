"""The slow things that the page does with a recording. Audio goes from file to file, so hours aren't held in memory."""

import math
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from .. import audio
from ..annotations import timeline
from ..annotations.timeline import Span, Turn
from ..extraction.choices import describe_tracks
from ..extraction.options import Options
from ..extraction.recording import Recording
from ..extraction.targets import ALWAYS, Request
from ..extraction.tracks import extract_many
from ..extraction.transcription import Voice
from .jobs import BackgroundJob
from .meeting import Meeting, Speaker, is_taken, new_id
from .models import Models
from .wording import in_page_words, reworded

COLUMNS = 800  # of a waveform, however long the recording
UNMUTED = "other people's turns are kept, because the model that finds them couldn't be downloaded"


def find_everyone(job: BackgroundJob, meeting: Meeting, models: Models, num_speakers: int | None) -> None:
    """Replace the people who were found before. Marked ones stay."""
    with job.computing(), reworded({meeting.upload: meeting.name}):
        _read(job, meeting)
        request = Request(meeting.upload, progress=job.progress)
        found = _extract(request, meeting, models, replace(models.options, num_speakers=num_speakers))
        marked = [speaker for speaker in meeting.speakers if speaker.origin]
        for speaker in found:
            speaker.name = _free_name("Speaker", marked + found)
        meeting.set_speakers(found + marked)


def extract_one(
    job: BackgroundJob, meeting: Meeting, models: Models, enrollment: Span | Path, origin: str, mute: bool
) -> None:
    """Add the person who talks in a marked stretch, or in a clip. `origin` is what the page calls that."""
    clips = {enrollment: origin} if isinstance(enrollment, Path) else {}
    with job.computing(), reworded({meeting.upload: meeting.name} | clips):
        request = Request(meeting.upload, enrollment, speaker=new_id(), progress=job.progress)
        (speaker,) = _extract(request, meeting, models, replace(models.options, mute=mute))
        speaker.name, speaker.origin = _free_name("Person", meeting.speakers), origin
        meeting.set_speakers([*meeting.speakers, speaker])


def transcribe(job: BackgroundJob, meeting: Meeting, models: Models) -> None:
    job.progress(f"Loading {models.whisper}. The first time, it is downloaded, which can take minutes")
    transcriber = models.transcriber()
    with job.computing(), reworded({meeting.upload: meeting.name}):
        # Marked people may talk over someone who wasn't marked, so only found ones are known to be alone.
        alone = timeline.solo([Turn(*span, speaker.id) for speaker in meeting.found for span in speaker.speech])
        voices = {
            speaker.id: Voice(meeting.voice(speaker.id), speaker.speech, alone=alone.get(speaker.id, ()))
            for speaker in meeting.to_transcribe
        }
        turns = transcriber.transcribe(voices, Recording(meeting.sound, Options()), job.progress).turns
        job.progress("Finishing")  # a cancelled job changes nothing
        meeting.transcript = turns


def _read(job: BackgroundJob, meeting: Meeting) -> None:
    """Decode the upload for the browser, which plays few formats itself."""
    if meeting.seconds:
        return
    info, samples = audio.info(meeting.upload), 0
    with audio.writer(meeting.sound) as append:
        for block in audio.stream(meeting.upload):
            append(block)
            samples += len(block)
            job.progress("Reading", samples / audio.SAMPLE_RATE)
    if len(info.tracks) > 1:
        meeting.note = f"This is sound track {info.track + 1} of {describe_tracks(info)}. ps4 extract can take another."
    meeting.outline, meeting.seconds = _outline(meeting.sound), samples / audio.SAMPLE_RATE


def _extract(request: Request, meeting: Meeting, models: Models, options: Options) -> list[Speaker]:
    """Write a track for each speaker. They have no names yet."""
    request.progress("Loading the models and listening", 0)
    extraction = next(extract_many(models.extractor, [request], options))
    ids = {label: new_id() for label in extraction.speakers()}
    extraction.write({label: meeting.voice(ids[label]) for label in ids})
    speakers = []
    for label, target in extraction.plan.targets.items():
        notes = [in_page_words(note) for note in extraction.notes(label)]
        if request.is_for_one and options.mute and target.may_talk == ALWAYS:
            notes.append(UNMUTED)
        outline = _outline(meeting.voice(ids[label]))
        speakers.append(Speaker(ids[label], label, "", None, extraction.speech(label), target.muted, notes, outline))
    request.progress("Finishing", 0)  # a cancelled job changes nothing
    return speakers


def _outline(path: Path) -> list[float]:
    """The peak in each column of a waveform."""
    width = math.ceil(soundfile.info(path).frames / COLUMNS)
    return [round(float(np.abs(block).max()), 6) for block in soundfile.blocks(path, width, dtype="float32")]


def _free_name(word: str, speakers: list[Speaker]) -> str:
    return next(f"{word} {number}" for number in count(1) if not is_taken(f"{word} {number}", speakers))
