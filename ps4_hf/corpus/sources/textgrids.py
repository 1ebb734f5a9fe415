"""AISHELL-4 and AliMeeting: a TextGrid and an 8-channel file for each session, in sibling folders.

lhotse's recipes for these, and for the dinner parties, stop unless every part of the corpus is present, and lose a
session to one untidy interval. So they are read here, and the tests hold the results against lhotse's.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .folder import LOSSLESS, annotate
from .recordings import Channel, Listing, SourceRecording, channel_number, walk


def find_aishell4(source: Path, channel: Channel) -> Listing:
    listing = Listing("AISHELL-4 has files such as train_L/wav/<session>.flac and train_L/TextGrid/<session>.TextGrid")
    return _pair(source, channel, listing, "wav", "TextGrid", lambda stem: stem)


def find_alimeeting(source: Path, channel: Channel) -> Listing:
    listing = Listing("AliMeeting has folders such as Train_Ali_far/audio_dir and Train_Ali_far/textgrid_dir")
    return _pair(source, channel, listing, "audio_dir", "textgrid_dir", partial(re.sub, r"_MS\d+$", ""))


def _pair(
    source: Path, channel: Channel, listing: Listing, sounds: str, grids: str, session: Callable[[str], str]
) -> Listing:
    audio, annotations = {}, {}
    for path in walk(source):
        part = path.absolute().parent.parent
        if part.name.endswith("_near"):  # each headset hears one speaker, so there is no mixture in it
            continue
        if path.parent.name == sounds and path.suffix.lower() in LOSSLESS:
            audio[part, session(path.stem)] = path
        elif path.parent.name == grids and path.suffix.lower() == ".textgrid":
            annotations[part, session(path.stem)] = path
    for key in sorted(audio | annotations):
        if key not in annotations:
            listing.failures.append(f"{audio[key]}: there is no TextGrid for it in {key[0] / grids}")
        elif key not in audio:
            listing.failures.append(f"{annotations[key]}: there is no audio for it in {key[0] / sounds}")
        else:
            read, number = partial(annotate, annotations[key], audio[key]), channel_number(channel) or 0
            listing.recordings.append(SourceRecording(key[1], audio[key], number, read, "zh", key[0].name.lower()))
    return listing
