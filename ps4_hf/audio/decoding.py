"""Any source of audio to blocks of [frames, channels] at its own rate. Errors here give only the cause."""

import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, Union

import av
import numpy as np
import soundfile

from . import containers, headers
from .headers import HEADER_BYTES, UNKNOWN_SIZE

if TYPE_CHECKING:
    from torch import Tensor

Source: TypeAlias = Union[str, os.PathLike[str], bytes, BinaryIO, np.ndarray, "Tensor", Mapping[str, Any]]
Plain: TypeAlias = str | bytes | np.ndarray

BLOCK_FRAMES = 1 << 16
# libsndfile seeks to the sample in these containers, and its log tells when they were cut short.
SEEKABLE_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS")
OGG_STREAM = b"OggS\0\2"  # the first page of each stream; libsndfile would see only one of several
START_BYTES = 512  # hold the first two of those pages
DAMAGED = "the file is truncated or damaged"


@dataclass(frozen=True)
class SoundTrack:
    """One of a file's sound tracks."""

    channels: int  # 0 if it can't be decoded
    language: str | None = None  # as the file spells it, such as "eng"
    title: str | None = None


@dataclass(frozen=True)
class Decoder:
    rate: int
    channels: int
    seconds: float | None  # as the container states or estimates it
    blocks: Callable[[int], Iterator[np.ndarray]]  # from this frame on; it can be called once
    block_near: Callable[[int], np.ndarray] | None  # without decoding all before it; not to be mixed with `blocks`
    holds_floats: bool  # which, unlike integers and lossy codecs, have no full scale of their own
    tracks: tuple[SoundTrack, ...]
    track: int = 0  # the one that is decoded
    is_exact: bool = True  # whether `seconds` is


def name_of(source: Source, otherwise: str = "audio") -> str:
    """What to call a source in a message: its path, if it has one."""
    path = source.get("path") if isinstance(source, Mapping) else source
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else getattr(path, "name", None)
    return name if isinstance(name, str) else otherwise


def reusable(source: Source, sampling_rate: int) -> tuple[Plain, int]:
    """A source in a form that can be opened again and again, with the rate that it has if it is an array."""
    source, sampling_rate = _unwrapped(source, sampling_rate)
    source = tensor_to_array(source)
    if isinstance(source, np.ndarray | bytes):
        return source, sampling_rate
    if isinstance(source, str | os.PathLike):
        return os.path.expanduser(source), sampling_rate
    if hasattr(source, "read"):
        return source.read(), sampling_rate
    raise TypeError(f"audio must be a path, bytes, a file, an array or a tensor, not {type(source).__name__}")


def tensor_to_array(value: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    torch = sys.modules.get("torch")  # a tensor can only exist once torch is loaded, and loading it takes seconds
    if not torch or not isinstance(value, torch.Tensor):
        return value
    if value.is_floating_point():
        value = value.float()  # NumPy has no bfloat16
    return value.numpy(force=True)


def check_array(array: np.ndarray) -> None:
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise ValueError(f"expected real numbers in one or two dimensions, got {array.dtype} shaped {array.shape}")


def to_float(array: np.ndarray) -> np.ndarray:
    """A float32 copy, with integers brought to full scale 1."""
    floats = array.astype(np.float32)
    if array.dtype.kind == "f":
        return floats
    # No recorder writes 64-bit samples: those are Python integers, which come from 16-bit audio.
    bits = 16 if array.dtype.itemsize == 8 else 8 * array.dtype.itemsize
    scale = 2.0 ** (bits - 1)
    middle = scale if array.dtype.kind == "u" else 0.0
    return (floats - middle) / scale


@contextmanager
def decoder(source: Plain, sampling_rate: int, track: int | None) -> Iterator[Decoder]:
    """Open a source's sound track, by default the one that a player would. `sampling_rate` is that of arrays."""
    with ExitStack() as stack:
        opened = _array(source, sampling_rate) if isinstance(source, np.ndarray) else _file(source, track, stack)
        _check_track(track, len(opened.tracks))
        yield opened


def _check_track(track: int | None, count: int) -> None:
    if track is not None and not 0 <= track < count:
        raise ValueError(f"there is no sound track {track}: the tracks are 0 to {count - 1}")


def _unwrapped(value: Any, rate: int) -> tuple[Any, int]:
    """The source and the rate in an audio column's value. Anything else is a source already."""
    if hasattr(value, "get_all_samples"):  # torchcodec's decoder, which stock `datasets` gives
        samples = value.get_all_samples()
        return samples.data, samples.sample_rate
    if not isinstance(value, Mapping):
        return value, rate
    for key in ("array", "raw", "audio"):  # as `datasets`, speech recognition and our pipeline call it
        samples = value.get(key)
        if samples is not None and value.get("sampling_rate"):
            return np.asarray(samples) if isinstance(samples, list) else samples, value["sampling_rate"]
    source = value.get("bytes") or value.get("path")
    if source:
        return source, rate
    needed = "`array` with `sampling_rate`, or `bytes`, or `path`"
    raise ValueError(f"a dictionary of audio needs {needed}; this one has {', '.join(map(str, value)) or 'nothing'}")


def _array(array: np.ndarray, rate: int) -> Decoder:
    check_array(array)
    if not array.size:
        raise ValueError("the array is empty")
    frames = array.reshape(len(array), -1)
    if frames.shape[0] < frames.shape[1]:
        frames = frames.T

    def blocks(first: int) -> Iterator[np.ndarray]:
        for start in range(first, len(frames), BLOCK_FRAMES):
            yield to_float(frames[start : start + BLOCK_FRAMES])

    return _exact(rate, frames.shape[1], len(frames), blocks, can_seek=True, holds_floats=array.dtype.kind == "f")


def _exact(
    rate: int,
    channels: int,
    frames: int,
    blocks: Callable[[int], Iterator[np.ndarray]],
    can_seek: bool,
    holds_floats: bool,
) -> Decoder:
    def block_near(first: int) -> np.ndarray:
        return next(blocks(first), np.zeros((0, channels), np.float32))

    tracks = (SoundTrack(channels),)
    return Decoder(rate, channels, frames / rate, blocks, block_near if can_seek else None, holds_floats, tracks)


def _file(source: str | bytes, track: int | None, stack: ExitStack) -> Decoder:
    if isinstance(source, str) and stat.S_ISFIFO(os.stat(source).st_mode):
        raise ValueError("a pipe can be read only once; save the audio as a file")
    file: BinaryIO = stack.enter_context(open(source, "rb")) if isinstance(source, str) else io.BytesIO(source)  # noqa: SIM115
    start = file.read(START_BYTES)
    if not start:
        raise ValueError("the file is empty")
    repaired = headers.repaired(file)
    stream = repaired or file
    path = os.path.abspath(source) if isinstance(source, str) and not repaired else None  # faster than a stream
    has_one_stream = start.count(OGG_STREAM) < 2
    states_its_size = not repaired or repaired.fits
    if start.startswith(SEEKABLE_SIGNATURES) and has_one_stream and states_its_size:
        try:
            stream.seek(0)
            sound = stack.enter_context(soundfile.SoundFile(os.fsencode(path) if path else stream))
            if _is_whole(sound):
                return _seekable(sound)
        except soundfile.LibsndfileError:
            pass  # these containers also hold video and rarer codecs, which FFmpeg reads or reports
    stream.seek(0)
    return container_decoder(stack.enter_context(open_container(path or stream)), track)


def open_container(source: Any, **options: str) -> av.container.InputContainer:
    """Open a path or a binary file with FFmpeg."""
    options["protocol_whitelist"] = "file"  # a playlist that poses as audio must not fetch anything
    try:
        return av.open(source, "r", options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise ValueError("not an audio or video file, or a truncated one") from error


def _is_whole(sound: soundfile.SoundFile) -> bool:
    """Whether libsndfile will read all of the file. One that was cut short is an error."""
    if not 0 < sound.frames < sys.maxsize:  # a file that was written to a pipe may not state its length
        return False
    sizes = re.search(r"(?:data|SSND|Riff size) : (\d+) \(should be (\d+)\)", sound.extra_info)
    unknown = sys.maxsize if sound.format == "RF64" else UNKNOWN_SIZE
    stated, present = map(int, sizes.groups()) if sizes else (0, 0)
    cut = present + HEADER_BYTES < stated < unknown
    continues = "Junk after the last page" in sound.extra_info  # as Ogg files do that were joined
    if cut or (continues and "lacks an end-of-stream" in sound.extra_info):
        raise ValueError(f"the file is truncated after {sound.frames / sound.samplerate:.1f} s")
    # FFmpeg 5 may leave an Opus stream's end unmarked, and libsndfile then takes its last page for damage.
    unmarked = sound.subtype == "OPUS" and "lacks an end-of-stream" in sound.extra_info
    return not (continues or unmarked)


def _seekable(sound: soundfile.SoundFile) -> Decoder:
    def blocks(first: int) -> Iterator[np.ndarray]:
        try:
            if first:
                sound.seek(min(first, sound.frames))
            while len(block := sound.read(BLOCK_FRAMES, dtype="float32", always_2d=True)):
                yield block
        except soundfile.LibsndfileError as error:
            raise ValueError(DAMAGED) from error

    holds_floats = sound.subtype in ("FLOAT", "DOUBLE")
    return _exact(sound.samplerate, sound.channels, sound.frames, blocks, sound.seekable(), holds_floats)


def container_decoder(
    container: av.container.InputContainer, number: int | None, block_frames: int = BLOCK_FRAMES
) -> Decoder:
    """The decoder of the sound track with this number, or else of the one that a player would take."""
    streams = container.streams.audio
    if streams:
        _check_track(number, len(streams))
    track = streams[number] if streams and number is not None else container.streams.best("audio")
    if not isinstance(track, av.AudioStream) or track.codec_context is None or not track.rate:
        if number is None or not streams:
            raise ValueError("the file has no sound track that can be decoded")
        raise ValueError("that sound track can't be decoded")

    def blocks(first: int) -> Iterator[np.ndarray]:
        try:
            for block in containers.decode(container, track, block_frames):
                if first < len(block):
                    yield block[first:]
                first = max(0, first - len(block))
        except av.FFmpegError as error:
            raise ValueError(DAMAGED) from error

    def block_near(first: int) -> np.ndarray:
        try:
            return containers.decode_near(container, track, first / track.rate, BLOCK_FRAMES)
        except av.FFmpegError as error:
            raise ValueError(DAMAGED) from error

    return Decoder(
        track.rate,
        track.channels,
        container.duration and container.duration / av.time_base,
        blocks,
        block_near,
        holds_floats=track.codec_context.name.startswith("pcm_f"),
        tracks=tuple(map(_described, streams)),
        track=[stream.index for stream in streams].index(track.index),
        is_exact=False,
    )


def _described(stream: av.AudioStream) -> SoundTrack:
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    language = tags.get("language")
    channels = stream.channels if stream.codec_context else 0
    return SoundTrack(channels, None if language == "und" else language, tags.get("title") or tags.get("name"))
