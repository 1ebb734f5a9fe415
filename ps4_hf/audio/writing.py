"""Write audio, mono or as [frames, channels]. A file appears only once it is complete."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import soundfile

from ..io.files import atomic
from .reading import SAMPLE_RATE, Samples

WAV_BYTES = 2**32 - 1  # its header has 32 bits for the size


class Format(NamedTuple):
    container: str
    subtype: str
    rates: Collection[int]  # Hz
    max_channels: int


# 24 bits, because a voice keeps its level in the recording, which may be very low.
FORMATS = {
    ".wav": Format("WAV", "PCM_24", range(1, 2**31), 1024),
    ".flac": Format("FLAC", "PCM_24", range(1, 655_351), 8),
    ".mp3": Format("MP3", "MPEG_LAYER_III", (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000), 2),
    ".ogg": Format("OGG", "VORBIS", range(1, 200_001), 255),  # above that, the encoder crashes
    ".opus": Format("OGG", "OPUS", (8000, 12000, 16000, 24000, 48000), 255),
}


def format_for(
    path: str | os.PathLike[str], rate: int = SAMPLE_RATE, seconds: float = 0.0, channels: int = 1
) -> Format:
    """The format that a path's suffix names, if it can hold such audio."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path}: can't write this format; end the name in one of {', '.join(FORMATS)}")
    if rate not in FORMATS[suffix].rates:
        raise ValueError(f"{path}: this format can't hold audio at {rate} Hz; end the name in .wav")
    if not 1 <= channels <= FORMATS[suffix].max_channels:
        raise ValueError(f"{path}: this format can't hold {channels} channels; end the name in .wav")
    if suffix == ".wav":
        _check_wav_size(path, seconds * rate * channels * 3, channels)
    return FORMATS[suffix]


def write(
    path: str | os.PathLike[str],
    samples: Samples,
    rate: int = SAMPLE_RATE,
    subtype: str | None = None,
    *,
    overwrite: bool = True,
) -> None:
    """Write a whole file. See `writer`."""
    channels = samples.shape[1] if samples.ndim == 2 else 1
    with writer(path, rate, subtype, channels=channels, overwrite=overwrite) as append:
        append(samples)


@contextmanager
def writer(
    path: str | os.PathLike[str],
    rate: int = SAMPLE_RATE,
    subtype: str | None = None,
    *,
    channels: int = 1,
    overwrite: bool = True,
) -> Iterator[Callable[[Samples], None]]:
    """Yield a function that appends samples to `path`. The suffix picks the format; `subtype` is e.g. "PCM_16"."""
    container, usual_subtype, *_ = format_for(path, rate, channels=channels)
    with atomic(path, overwrite) as partial, partial.open("w+b", buffering=0) as file:
        with _reporting(path):
            sound = soundfile.SoundFile(
                file.fileno(), "w", rate, channels, subtype or usual_subtype, format=container, closefd=False
            )
        with sound:

            def append(samples: Samples) -> None:
                with _reporting(path):
                    for start in range(0, len(samples), rate):  # the Vorbis encoder overflows its stack on long blocks
                        sound.write(samples[start : start + rate])
                if container == "WAV":
                    _check_wav_size(path, file.tell(), channels)

            yield append
        # The encoders don't report a failure to write their last block, but then there is no room for another byte.
        with _reporting(path):
            size = file.seek(0, os.SEEK_END)
            file.write(b"\0")
            file.truncate(size)


def _check_wav_size(path: str | os.PathLike[str], size: float, channels: int) -> None:
    if size > WAV_BYTES:
        other = ".flac" if channels <= FORMATS[".flac"].max_channels else ".ogg"
        raise ValueError(f"{path}: the audio is more than the 4 GB that a WAV file holds; end the name in {other}")


@contextmanager
def _reporting(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that writes are whole
        raise OSError(f"{path}: writing failed, as on a full disk ({str(error) or 'short write'})") from error
