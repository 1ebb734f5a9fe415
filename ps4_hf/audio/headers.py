"""WAV and AIFF files that hold more sound than their header states, as after a recorder's crash."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

UNKNOWN_SIZE = 0x7F00_0000  # recorders that write to a pipe leave sizes from here up in the header
HEADER_BYTES = 100  # some recorders miscount the size of the samples by their header
MAX_CHUNKS = 1000  # no real file has more
SEARCHED_BYTES = 1 << 20  # of a file's end, for metadata
CHUNK_NAME = re.compile(rb"[\w (][\w )]{3}")
# What taggers append without a chunk, and chunks that are so common that they count even if they were cut short.
TAG = re.compile(rb"ID3[\x02-\x04]\0|TAG|APETAGEX|LIST|id3 |ID3 |cue |bext|iXML|_PMX|JUNK")
ID3V1_BYTES = 128


class Layout(NamedTuple):
    order: Literal["little", "big"]
    samples: bytes  # the name of their chunk


LAYOUTS = {b"RIFF": Layout("little", b"data"), b"RF64": Layout("little", b"data"), b"FORM": Layout("big", b"SSND")}


class Repaired(io.RawIOBase):
    """A file as it would be if its header had been finished. The file itself is only read."""

    def __init__(self, file: BinaryIO, header: bytes, fits: bool) -> None:
        self.file, self.header = file, header
        self.fits = fits  # whether the header has room for the true size, which RIFF lacks past 4 GB
        file.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self.file.seek(offset, whence)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, position = memoryview(buffer), self.file.tell()
        data = self.file.read(len(view))
        header = self.header[position : position + len(data)]
        view[: len(data)] = header + data[len(header) :]
        return len(data)


def repaired(file: BinaryIO) -> Repaired | None:
    """The file with its true sizes, if its header's are stale. One that was cut short is left for the decoder."""
    signature = _read(file, 0, 4)
    if signature not in LAYOUTS:
        return None
    order, samples = LAYOUTS[signature]
    length = file.seek(0, io.SEEK_END)
    start = next((start for name, start, _ in _chunks(file, 12, order) if name == samples), None)
    if start is None:
        return None
    # Where the header states the size of the whole file and that of the samples, and in how many bytes.
    whole_at, samples_at, width = (20, 28, 8) if signature == b"RF64" else (4, start - 4, 4)
    whole, size = (int.from_bytes(_read(file, at, width), order) for at in (whole_at, samples_at))
    if width == 4 and start + size > length and size >= UNKNOWN_SIZE:
        size = 0
    stated_end = start + size
    if length - stated_end <= HEADER_BYTES:
        return None
    padded_end = stated_end + size % 2  # not every writer pads
    if any(_is_metadata(file, at, order, ends=(whole + 8, length)) for at in (stated_end, padded_end)):
        return None
    if _read(file, padded_end, 4) == signature:
        raise ValueError("it is several files joined end to end, and only the first would be heard; give them apart")
    end = _end_of_sound(file, stated_end, length, order)
    if end - stated_end <= HEADER_BYTES or _is_padding(file, stated_end, end):
        return None
    header, largest = bytearray(_read(file, 0, start)), 256**width - 1
    header[whole_at : whole_at + width] = min(end - 8, largest).to_bytes(width, order)
    header[samples_at : samples_at + width] = min(end - start, largest).to_bytes(width, order)
    return Repaired(file, bytes(header), fits=end - 8 <= largest)


def _chunks(file: BinaryIO, position: int, order: Literal["little", "big"]) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and end of each chunk's content, for as long as chunks follow each other."""
    for _ in range(MAX_CHUNKS):
        header = _read(file, position, 8)
        if len(header) < 8 or not CHUNK_NAME.match(header):
            return
        size = int.from_bytes(header[4:], order)
        yield header[:4], position + 8, position + 8 + size
        position += 8 + size + size % 2


def _is_metadata(file: BinaryIO, position: int, order: Literal["little", "big"], ends: tuple[int, ...]) -> bool:
    """Whether a tag starts here, or chunks that lead to one of these ends. Sound may look like one chunk by chance."""
    if TAG.match(_read(file, position, 8)):
        return True
    chunks = _chunks(file, position, order)
    return any(name not in LAYOUTS and (end in ends or end + 1 in ends) for name, _, end in chunks)


def _end_of_sound(file: BinaryIO, start: int, length: int, order: Literal["little", "big"]) -> int:
    """Where the metadata at a file's end begins. A name alone isn't enough: among so many samples, it may be chance."""
    if _read(file, length - ID3V1_BYTES, 3) == b"TAG":
        length -= ID3V1_BYTES
    start = max(start, length - SEARCHED_BYTES)
    for match in TAG.finditer(_read(file, start, max(0, length - start))):
        position = start + match.start()
        is_bare_tag = len(match[0]) > 4
        if is_bare_tag or any(length - end in (0, 1) for _, _, end in _chunks(file, position, order)):
            return position
    return length


def _is_padding(file: BinaryIO, start: int, end: int) -> bool:
    pieces = (_read(file, at, min(SEARCHED_BYTES, end - at)) for at in range(start, end, SEARCHED_BYTES))
    return not any(piece.strip(b"\0") for piece in pieces)


def _read(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)
