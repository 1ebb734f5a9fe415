"""Audio from and to pipes, which have no length and can't seek. Sound is passed on as soon as it has come."""

import io
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO

import soundfile

from .decoding import container_decoder, open_container
from .headers import CHUNK_NAME, HEADER_BYTES, SEARCHED_BYTES, TAG, UNKNOWN_SIZE
from .reading import Samples, check_limits, naming_errors

READ_BYTES = 1 << 16  # the most at once; a read returns what is there
MAX_HEADER_BYTES = 1 << 24
SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
PROBE_MICROSECONDS = "200000"  # of a stream that FFmpeg studies before it decodes; its default is 5 s
WAV_FLOAT = 3  # the format's tag
NO_SIZE = 0xFFFF_FFFF  # what FFmpeg writes to a pipe


@dataclass(frozen=True)
class PipedAudio:
    rate: int
    channels: int
    blocks: Iterator[Samples]  # [frames, channels]


@contextmanager
def read_pipe(pipe: io.BufferedReader, name: str) -> Iterator[PipedAudio]:
    """Wait for a stream's header, and open it. Errors call it `name`.

    Plain WAV is read here, because FFmpeg would first gather seconds of it, and libsndfile would stop after the 4 GB
    that a header can state.
    """

    def named(blocks: Iterator[Samples]) -> Iterator[Samples]:
        with naming_errors(name):
            yield from blocks

    with ExitStack() as stack:
        with naming_errors(name):
            header = _read_header(pipe)
            if not header:
                raise ValueError("it is empty")
            piped = _plain_wav(header, pipe) or _other_format(header, pipe, stack)
            check_limits(piped.rate, piped.channels)
        yield replace(piped, blocks=named(piped.blocks))


def wav_header(rate: int) -> bytes:
    """The start of a WAV stream of unknown length, whose samples are mono, little-endian float32."""
    channels, sample_bytes = 1, 4
    layout = struct.pack("<HHIIHHH", WAV_FLOAT, channels, rate, rate * sample_bytes, sample_bytes, 8 * sample_bytes, 0)
    chunks = struct.pack("<4sI", b"fmt ", len(layout)) + layout + struct.pack("<4sI", b"data", NO_SIZE)
    return struct.pack("<4sI4s", b"RIFF", NO_SIZE, b"WAVE") + chunks


def _read_header(pipe: BinaryIO) -> bytes:
    """Read a WAV stream up to its first sample, or only the first bytes of any other stream."""
    header = bytearray(pipe.read(12))
    while header.startswith(b"RIFF") and header[8:12] == b"WAVE":
        chunk_header = pipe.read(8)
        header += chunk_header
        size = int.from_bytes(chunk_header[4:], "little")
        if len(chunk_header) < 8 or chunk_header.startswith(b"data") or len(header) + size > MAX_HEADER_BYTES:
            break
        header += pipe.read(size + size % 2)
    return bytes(header)


def _plain_wav(header: bytes, pipe: io.BufferedReader) -> PipedAudio | None:
    """None unless the header is that of uncompressed WAV."""
    if header[-8:-4] != b"data":
        return None
    try:
        info = soundfile.info(io.BytesIO(header))
    except soundfile.LibsndfileError:
        return None
    if info.subtype not in SAMPLE_BYTES:
        return None
    size = int.from_bytes(header[-4:], "little")
    frame_bytes = SAMPLE_BYTES[info.subtype] * info.channels
    raw = {"samplerate": info.samplerate, "channels": info.channels, "subtype": info.subtype, "endian": "LITTLE"}

    def blocks() -> Iterator[Samples]:
        data = b""
        for arrived in _sound_bytes(pipe, size):
            data += arrived
            whole = len(data) - len(data) % frame_bytes
            if whole:
                yield soundfile.read(io.BytesIO(data[:whole]), dtype="float32", always_2d=True, format="RAW", **raw)[0]
                data = data[whole:]

    return PipedAudio(info.samplerate, info.channels, blocks())


def _sound_bytes(pipe: io.BufferedReader, size: int) -> Iterator[bytes]:
    """The samples as they arrive. A header that states their true size was a file's, which may end in tags."""
    if size == 0 or size >= UNKNOWN_SIZE:
        yield from iter(lambda: pipe.read1(READ_BYTES), b"")
        return
    while size and (arrived := pipe.read1(min(READ_BYTES, size))):
        size -= len(arrived)
        yield arrived
    if size > HEADER_BYTES:
        raise ValueError("it is truncated: it ends before the length that its header states")
    tail = pipe.read(SEARCHED_BYTES).lstrip(b"\0")
    is_metadata = (TAG.match(tail) or CHUNK_NAME.match(tail)) and not tail.startswith(b"RIFF")
    if len(tail) > HEADER_BYTES and not is_metadata:
        raise ValueError("it goes on past the length that its header states; give it as a file, and not through a pipe")


def _other_format(start: bytes, pipe: io.BufferedReader, stack: ExitStack) -> PipedAudio:
    container = stack.enter_context(open_container(_Rejoined(start, pipe), analyzeduration=PROBE_MICROSECONDS))
    decoder = container_decoder(container, None, block_frames=1)
    # A broadcast may change its number of channels on the way.
    blocks = (block.take(range(decoder.channels), axis=1, mode="wrap") for block in decoder.blocks(0))
    return PipedAudio(decoder.rate, decoder.channels, blocks)


class _Rejoined:
    """A pipe with the bytes that were already read from it put back."""

    def __init__(self, start: bytes, pipe: io.BufferedReader) -> None:
        self.start, self.pipe = io.BytesIO(start), pipe

    def read(self, size: int) -> bytes:
        return self.start.read(size) or self.pipe.read1(size)
