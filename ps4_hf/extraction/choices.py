"""The sound track and the channel that a user chose. They count from 1."""

from .. import audio
from ..audio import Source
from .options import Options


def chosen_info(source: Source, options: Options, name: str) -> audio.Info:
    """What the header says of the chosen sound track. A choice that the source doesn't offer is refused."""
    info = audio.info(source, options.sampling_rate, role=name)
    if options.track is not None:
        if options.track > len(info.tracks):
            raise ValueError(f"{name}: there is no sound track {options.track}; it has {describe_tracks(info)}")
        info = audio.info(source, options.sampling_rate, track=options.track - 1, role=name)
    if options.channel is not None and options.channel > info.channels:
        raise ValueError(f"{name}: there is no channel {options.channel}; it has {info.channels}")
    return info


def describe_tracks(info: audio.Info) -> str:
    """Such as "2 (1: eng, 2: deu Commentary)"."""
    labels = [" ".join(f"{track.language or ''} {track.title or ''}".split()) for track in info.tracks]
    named = ", ".join(f"{number}: {label}" for number, label in enumerate(labels, 1) if label)
    return f"{len(labels)} ({named})" if named else str(len(labels))
