"""AMI: a file for each microphone, and the manual annotations, zipped or not, whose words lhotse reads.

The default microphone is Array1-01, else the next array file or Mix-Headset. The parts are those of AMI's
full-corpus-asr partition.
"""

import logging
import re
import tempfile
import zipfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from ...annotations.entries import read_xml
from ...annotations.timeline import Turn
from ...io.extras import require
from .recordings import Annotation, Channel, Listing, SourceRecording, genders, microphone, walk, with_words

AUDIO_FILE = re.compile(r"([A-Z]{2}\d{4}[a-z]?)\.(.+)\.(?:wav|flac)")  # the meeting and the microphone
MEETINGS = "corpusResources/meetings.xml"
AGENTS = "ABCDE"
NO_WORDS = "[nonspeech]"  # a segment that holds only a laugh or a noise


def find(source: Path, channel: Channel) -> Listing:
    listing = Listing("AMI has files such as ES2002a/audio/ES2002a.Array1-01.wav, and ami_public_manual_1.6.2.zip")
    files: dict[str, dict[str, Path]] = {}
    manuals: list[Path] = []
    for path in walk(source):
        match = AUDIO_FILE.fullmatch(path.name)
        if match:
            files.setdefault(match[1], {})[match[2]] = path
        elif path.match(MEETINGS):
            manuals.insert(0, path.parent.parent)
        elif path.match("ami_public_manual*.zip"):
            manuals.append(path)
    if files and not manuals:
        raise FileNotFoundError(f"{source}: AMI's annotations are missing; put ami_public_manual_1.6.2.zip in it")
    partition = require("lhotse.recipes.ami", "corpus").PARTITIONS["full-corpus-asr"] if files else {}
    parts = {meeting: part for part, meetings in partition.items() for meeting in meetings}
    used = Counter[str]()
    for meeting, named in files.items():
        try:
            sound = microphone(named, sorted(name for name in named if name.startswith(("Array", "Mix"))), channel)
        except ValueError as error:
            listing.failures.append(f"{min(named.values()).with_name(meeting)}: {error}")
            continue
        used[sound.stem.partition(".")[2]] += 1
        read = partial(annotate, manuals[0], meeting)
        listing.recordings.append(SourceRecording(meeting, sound, None, read, "en", parts.get(meeting, "")))
    if used:
        listing.notes.append("Microphones: " + ", ".join(f"{name} in {n} meetings" for name, n in used.items()) + ".")
    return listing


def annotate(manual: Path, meeting: str) -> Annotation:
    """lhotse splits segments at full stops, which shortens turns. Its words go back into the transcribers' segments."""
    try:
        root = manual if manual.is_dir() else zipfile.Path(manual)
        present = [agent for agent in AGENTS if (root / f"segments/{meeting}.{agent}.segments.xml").exists()]
        turns = [turn for agent in present for turn in _speaker(root, f"{meeting}.{agent}")]
    except zipfile.BadZipFile as error:
        raise ValueError(f"{manual}: the archive is damaged ({error})") from error
    if not turns:
        raise ValueError(f"{manual}: it has no segments for {meeting}")
    return Annotation(manual / "segments" / meeting, turns, genders({turn.speaker: turn.speaker for turn in turns}))


def _speaker(root: Path | zipfile.Path, agent: str) -> list[Turn]:
    segments_file, words_file = f"segments/{agent}.segments.xml", f"words/{agent}.words.xml"
    trees = {name: _tree(root / name) for name in (MEETINGS, segments_file, words_file)}
    # lhotse reads whole folders, and unpacks an archive beside itself. It gets a copy of this speaker's files, so one
    # bad file costs one meeting, and the source stays untouched.
    with tempfile.TemporaryDirectory() as scratch:
        for name, tree in trees.items():
            Path(scratch, name).parent.mkdir()
            Path(scratch, name).write_bytes(ElementTree.tostring(tree))
        disabled = logging.root.manager.disable
        logging.disable(logging.WARNING)  # it warns of every comma
        try:
            parsed = require("lhotse.recipes.ami", "corpus").parse_ami_annotations(Path(scratch), normalize="none")
        except (KeyError, ValueError, TypeError) as error:
            raise ValueError(f"{root / words_file}: a word or segment lacks a valid time or text ({error})") from error
        finally:
            logging.disable(disabled)
    pieces = [piece for listed in parsed.values() for piece in listed]
    if not pieces and trees[words_file].find("w[@starttime]") is not None:
        raise ValueError(f"{root / MEETINGS}: it names no speaker for {agent}, or none of their words is in a segment")
    speaker = pieces[0].speaker if pieces else ""
    words = (Turn(word.start, word.end, speaker, _spelled(word.symbol)) for piece in pieces for word in piece.words)
    spans = [(s.attrib["transcriber_start"], s.attrib["transcriber_end"]) for s in trees[segments_file].iter("segment")]
    segments = [Turn(float(start), float(end), speaker) for start, end in spans]
    turns = with_words(segments, list(dict.fromkeys(words)))
    return [turn if turn.words else replace(turn, text=NO_WORDS) for turn in turns]


def _tree(file: Path | zipfile.Path) -> ElementTree.Element:
    if not file.exists():
        raise ValueError(f"{file}: the file is missing")
    return read_xml(file)


def _spelled(word: str) -> str:
    """AMI writes TV as T_V_."""
    return word.replace("_", "")
