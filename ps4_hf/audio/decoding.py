"""Any source of audio to blocks of [frames, channels] at its own rate. Errors here give only the cause."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, Union

import av
import numpy as np
import soundfile

if TYPE_CHECKING:
    from torch import Tensor

Source: TypeAlias = Union[str, os.PathLike[str], bytes, BinaryIO, np.ndarray, "Tensor", Mapping[str, Any]]

BLOCK_FRAMES = 1 << 16
MAX_CHANNELS = 64
# libsndfile seeks to the sample in these containers, and its log tells when they were cut short.
SEEKABLE_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"fLaC", b"OggS")
UNKNOWN_SIZE = 0x7F00_0000  # recorders that write to a pipe leave sizes from here up in the header
DURATION_TOLERANCE = 0.5  # seconds by which an intact container may overstate its length


@dataclass(frozen=True)
class Decoder:
    rate: int
    channels: int
    seconds: float | None  # as the container states or estimates it
    blocks: Callable[[int], Iterator[np.ndarray]]  # from this frame on


def name_of(source: Source, otherwise: str = "audio") -> str:
    """What to call a source in a message: its path, if it has one."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return name if isinstance(name, str) else otherwise


@contextmanager
def decoder(source: Source, sampling_rate: int) -> Iterator[Decoder]:
    """Open a source. `sampling_rate` is that of arrays; files state their own."""
    if isinstance(source, Mapping) and {"array", "sampling_rate"} <= source.keys():  # a `datasets` audio column
        source, sampling_rate = source["array"], source["sampling_rate"]
    torch = sys.modules.get("torch")  # a tensor can only exist once torch is loaded, and loading it takes seconds
    if torch and isinstance(source, torch.Tensor):
        source = (source.float() if source.is_floating_point() else source).numpy(force=True)
    with ExitStack() as stack:
        if isinstance(source, np.ndarray):
            yield _array(source, sampling_rate)
        elif isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                signature = file.read(4)
            yield _file(os.path.abspath(source), signature, stack)
        elif isinstance(source, bytes) or hasattr(source, "read"):
            data = source if isinstance(source, bytes) else source.read()
            yield _file(io.BytesIO(data), data[:4], stack)
        else:
            raise TypeError(f"audio must be a path, bytes, a file, an array or a tensor, not {type(source).__name__}")


def _array(array: np.ndarray, rate: int) -> Decoder:
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise ValueError(f"expected real numbers in one or two dimensions, got {array.dtype} shaped {array.shape}")
    if not array.size:
        raise ValueError("the array is empty")
    frames = array[:, None] if array.ndim == 1 else array.T if array.shape[0] < array.shape[1] else array
    middle, scale = 0.0, 1.0
    if array.dtype.kind != "f":
        # No recorder writes 64-bit samples: those are Python integers, which come from 16-bit audio.
        scale = 2.0 ** (15 if array.dtype.itemsize == 8 else 8 * array.dtype.itemsize - 1)
        middle = scale if array.dtype.kind == "u" else 0.0

    def blocks(first: int) -> Iterator[np.ndarray]:
        for start in range(first, len(frames), BLOCK_FRAMES):
            yield (frames[start : start + BLOCK_FRAMES].astype(np.float32) - middle) / scale

    return Decoder(rate, frames.shape[1], len(frames) / rate, blocks)


def _file(file: str | io.BytesIO, signature: bytes, stack: ExitStack) -> Decoder:
    if not signature:
        raise ValueError("the file is empty")
    if signature in SEEKABLE_SIGNATURES:
        try:
            sound = stack.enter_context(soundfile.SoundFile(os.fsencode(file) if isinstance(file, str) else file))
            if 0 < sound.frames < sys.maxsize:  # a file that was written to a pipe may not state its length
                return _seekable(sound)
        except soundfile.LibsndfileError:
            pass  # these containers also hold video and rarer codecs, which FFmpeg reads or reports
    if isinstance(file, io.BytesIO):
        file.seek(0)
    try:
        # The whitelist keeps a playlist that poses as audio from fetching anything.
        container = av.open(file, "r", options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError as error:
        raise ValueError("not an audio or video file, or a truncated one") from error
    return _container(stack.enter_context(container))


def _seekable(sound: soundfile.SoundFile) -> Decoder:
    sizes = re.search(r"(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info)
    cut = sizes is not None and int(sizes[2]) < int(sizes[1]) < UNKNOWN_SIZE
    if cut or ("Junk after the last page" in sound.extra_info and "lacks an end-of-stream" in sound.extra_info):
        raise ValueError(f"the file is truncated after {sound.frames / sound.samplerate:.1f} s")

    def blocks(first: int) -> Iterator[np.ndarray]:
        try:
            if first:
                sound.seek(min(first, sound.frames))
            while len(block := sound.read(BLOCK_FRAMES, dtype="float32", always_2d=True)):
                yield block
        except soundfile.LibsndfileError as error:
            raise ValueError("the file is truncated or damaged") from error

    return Decoder(sound.samplerate, sound.channels, sound.frames / sound.samplerate, blocks)


def _container(container: av.container.InputContainer) -> Decoder:
    track = container.streams.best("audio")
    if not isinstance(track, av.AudioStream) or track.codec_context is None or not track.rate:
        raise ValueError("the file has no sound track that can be decoded")

    def blocks(first: int) -> Iterator[np.ndarray]:
        try:
            for block in _decode(container, track):
                if first < len(block):
                    yield block[first:]
                first = max(0, first - len(block))
        except av.FFmpegError as error:
            raise ValueError("the file is truncated or damaged") from error

    return Decoder(track.rate, track.channels, container.duration and container.duration / av.time_base, blocks)


def _decode(container: av.container.InputContainer, track: av.AudioStream) -> Iterator[np.ndarray]:
    to_float = av.AudioResampler("flt", rate=track.rate)
    last_packets = {}
    held: list[np.ndarray] = []
    decoded = yielded = 0
    for packet in container.demux():
        if packet.pts is not None:
            last_packets[packet.stream.index] = packet
        if packet.stream.index == track.index:
            for frame in (converted for raw in track.decode(packet) for converted in to_float.resample(raw)):
                if decoded - yielded >= BLOCK_FRAMES:
                    yield np.concatenate(held)
                    held, yielded = [], decoded
                held.append(frame.to_ndarray().reshape(frame.samples, -1))
                decoded += frame.samples
    kind = container.format.name.split(",")[0]
    # Elsewhere the length is a guess from the bit rate. An MP3 states it in the header that also sets its start.
    if container.duration and (kind in ("mov", "matroska", "avi") or (kind == "mp3" and track.start_time)):
        ends = [float(((p.pts or 0) + (p.duration or 0)) * p.time_base) for p in last_packets.values()]
        reached, stated = max(ends, default=0.0), container.duration / av.time_base
        if reached < stated - DURATION_TOLERANCE:
            raise ValueError(f"the file is truncated: it holds {reached:.1f} s of the {stated:.1f} s that it states")
    if held:
        if kind == "mov" and track.duration and track.time_base:  # AAC pads its last frame
            padding = decoded - round(track.duration * track.time_base * track.rate)
            if 0 < padding < len(held[-1]):
                held[-1] = held[-1][:-padding]
        yield np.concatenate(held)
