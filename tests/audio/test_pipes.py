"""Audio that arrives through a pipe."""

import io
import struct

import numpy as np
import pytest
import soundfile

from ps4_hf.audio.pipes import read_pipe

SOUND = np.random.default_rng(0).uniform(-0.5, 0.5, (4001, 2)).astype(np.float32)


class Trickle(io.RawIOBase):
    """A pipe whose pieces end in the middle of samples."""

    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:331])


def encoded(format="WAV", subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, SOUND, 8000, subtype, format=format)
    return file.getvalue()


def with_size(size):
    wav = encoded()
    return wav[:40] + struct.pack("<I", size) + wav[44:]


def piped(content):
    with read_pipe(io.BufferedReader(Trickle(content)), "the pipe") as opened:
        assert (opened.rate, opened.channels) == (8000, 2)
        return np.concatenate(list(opened.blocks))


def expected(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *[("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM")],
        *[("WAVEX", "PCM_32"), ("RF64", "PCM_16"), ("FLAC", "PCM_16"), ("AU", "PCM_16")],
    ],
)
def test_a_pipe_gives_what_the_file_does(format, subtype):
    content = encoded(format, subtype)
    np.testing.assert_allclose(piped(content), expected(content), atol=1e-3 if subtype == "IMA_ADPCM" else 1e-7)


@pytest.mark.parametrize("size", [0, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF])
def test_a_header_without_a_true_length(size):
    np.testing.assert_array_equal(piped(with_size(size)), expected(encoded()))


def test_closing_tags_are_not_sound():
    np.testing.assert_array_equal(piped(encoded() + b"LIST" + struct.pack("<I", 400) + b"x" * 400), expected(encoded()))


def test_wav_is_passed_on_without_reading_ahead():
    source = Trickle(with_size(0xFFFF_FFFF))
    with read_pipe(io.BufferedReader(source), "the pipe") as opened:
        assert len(next(opened.blocks)) and source.content.tell() == 331


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"minutes of the meeting\n" * 20, "not an audio"),
        (encoded()[:30], "not an audio"),
        (encoded()[:9000], "it is truncated"),
        (with_size(4000), "it goes on past the length"),
        (encoded() * 2, "it goes on past the length"),
    ],
    ids=["empty", "text", "half a header", "cut", "stale header", "joined"],
)
def test_bad_streams_name_their_cause(content, cause):
    with pytest.raises(ValueError, match=f"^the pipe: {cause}"):
        piped(content)
