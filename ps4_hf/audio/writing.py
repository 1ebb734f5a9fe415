"""Write mono audio. A file appears only once it is complete."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import soundfile

from ..files import atomic
from .reading import SAMPLE_RATE, Samples

# 24 bits, because a voice keeps its level in the recording, which may be very low.
FORMATS = {
    ".wav": ("WAV", "PCM_24"),
    ".flac": ("FLAC", "PCM_24"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
}


def write(path: str | os.PathLike[str], samples: Samples, rate: int = SAMPLE_RATE, subtype: str | None = None) -> None:
    """Write a whole file. See `writer`."""
    with writer(path, rate, subtype) as append:
        append(samples)


@contextmanager
def writer(
    path: str | os.PathLike[str], rate: int = SAMPLE_RATE, subtype: str | None = None
) -> Iterator[Callable[[Samples], None]]:
    """Yield a function that appends samples to `path`. The suffix picks the format; `subtype` is e.g. "PCM_16"."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path}: can't write this format; end the name in one of {', '.join(FORMATS)}")
    container, usual_subtype = FORMATS[suffix]
    with atomic(path) as partial, partial.open("w+b", buffering=0) as file:
        with _reporting(path):
            sound = soundfile.SoundFile(
                file.fileno(), "w", rate, 1, subtype or usual_subtype, format=container, closefd=False
            )
        with sound:

            def append(samples: Samples) -> None:
                with _reporting(path):
                    for start in range(0, len(samples), rate):  # the Vorbis encoder overflows its stack on long blocks
                        sound.write(samples[start : start + rate])

            yield append
        # The encoders don't report a failure to write their last block, but then there is no room for another byte.
        with _reporting(path):
            size = file.seek(0, os.SEEK_END)
            file.write(b"\0")
            file.truncate(size)


@contextmanager
def _reporting(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that writes are whole
        raise OSError(f"{path}: writing failed, as on a full disk ({error or 'short write'})") from error
