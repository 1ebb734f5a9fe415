"""CHiME-6 and DiPCo: a JSON transcript for each session, and a file for each microphone."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from ...annotations.entries import at, entry, read_json, seconds
from .recordings import Annotation, Channel, Listing, SourceRecording, genders, microphone, walk

AUDIO_FILE = re.compile(r"(S\d+)_([UP]\d+(?:\.CH\d+)?)\.(?:wav|flac)")  # the session and the microphone


def find(source: Path, channel: Channel) -> Listing:
    listing = Listing("the corpus has files such as transcriptions/dev/S02.json and audio/dev/S02_U01.CH1.wav")
    files: dict[str, dict[str, Path]] = {}
    transcripts = {}
    for path in walk(source):
        match = AUDIO_FILE.fullmatch(path.name)
        if match:
            files.setdefault(match[1], {})[match[2]] = path
        elif re.fullmatch(r"S\d+\.json", path.name) and "transcriptions" in path.absolute().parts[-3:]:
            transcripts[path.stem] = path
    absent = sorted(set(transcripts) - set(files))
    if files and absent:  # the transcripts are one download for all parts
        listing.notes.append(f"Sessions that have a transcript but no audio are left out: {', '.join(absent)}.")
    for session, named in files.items():
        try:
            if session not in transcripts:
                raise ValueError(f"there is no transcriptions/*/{session}.json")
            sound = microphone(named, sorted(name for name in named if name.startswith("U")), channel)
        except ValueError as error:
            listing.failures.append(f"{min(named.values()).with_name(session)}: {error}")
            continue
        device = sound.stem.split("_")[1].split(".")[0]
        read = partial(annotate, transcripts[session], device)
        listing.recordings.append(
            SourceRecording(session, sound, 0, read, "en", transcripts[session].parent.name.lower())
        )
    return listing


def annotate(path: Path, device: str) -> Annotation:
    utterances = read_json(path)
    if not isinstance(utterances, list) or not all(isinstance(utterance, dict) for utterance in utterances):
        raise ValueError(f"{path}: expected a list of utterances")
    turns, stated = [], {}
    for number, utterance in enumerate(utterances, 1):
        with at(path, number, "utterance"):
            speaker = str(utterance.get("speaker") or utterance.get("speaker_id") or "")
            start, end = (_time(utterance.get(key), key, device) for key in ("start_time", "end_time"))
            # CHiME-6 has a few utterances that end before they start. They count as having no length.
            turns.append(entry(start, max(start, end), speaker, str(utterance.get("words") or "")))
            stated[speaker] = str(utterance.get("gender") or "")
    return Annotation(path, turns, genders(stated))


def _time(time: Any, key: str, device: str) -> float:
    if isinstance(time, dict):  # DiPCo and CHiME-5 give each device's own time
        time = time.get(device) or time.get("close-talk") or time.get("original")
    if time is None:
        raise ValueError(f"it has no {key}")
    return seconds(str(time))
