"""Audio in and out. Inside the package, audio is float32, mono, at `SAMPLE_RATE`."""

from .decoding import SoundTrack, Source, name_of
from .folders import SUFFIXES, LeftOut, Listing, find, scan
from .reading import (
    MAX_SECONDS,
    SAMPLE_RATE,
    Info,
    Samples,
    channel_weights,
    clock,
    duration,
    info,
    read,
    stream,
    stream_channels,
)
from .writing import format_for, write, writer

__all__ = [
    "MAX_SECONDS",
    "SAMPLE_RATE",
    "SUFFIXES",
    "Info",
    "LeftOut",
    "Listing",
    "Samples",
    "SoundTrack",
    "Source",
    "channel_weights",
    "clock",
    "duration",
    "find",
    "format_for",
    "info",
    "name_of",
    "read",
    "scan",
    "stream",
    "stream_channels",
    "write",
    "writer",
]
