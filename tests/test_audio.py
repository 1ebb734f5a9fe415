"""Reading and writing audio."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from models import RATE, agreement

from ps4_hf import audio

CODECS = {
    "a.wav": "pcm_s16le",
    "a.aiff": "pcm_s16be",
    "a.flac": "flac",
    "a.mp3": "libmp3lame",
    "a.opus": "libopus",
    "a.m4a": "aac",
    "a.webm": "libopus",
    "video.mp4": "aac",
}


def tone(rate, seconds=4.0):
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (220 + 30 * time) * time) * np.hanning(len(time))).astype(np.float32)


def encode(path, sound=True):
    """A stereo file at 48 kHz, with pictures too if its name says so."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", rate=1, width=16, height=16) if "video" in path.name else None
        if sound:
            track = container.add_stream(CODECS[path.name], rate=48000, layout="stereo")
            frame = av.AudioFrame.from_ndarray(np.stack([1.5 * tone(48000), 0.5 * tone(48000)]), "fltp", "stereo")
            frame.rate, frame.pts, frame.time_base = 48000, 0, Fraction(1, 48000)
            container.mux(track.encode(frame) + track.encode(None))
        for _ in range(6 if video else 0):  # longer than the sound
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        if video:
            container.mux(video.encode(None))
    return path


@pytest.mark.parametrize("name", CODECS)
def test_every_format_gives_the_same_sound(name, tmp_path):
    path = encode(tmp_path / name)
    samples = audio.read(path)
    assert (samples.dtype, samples.shape) == (np.float32, (4 * RATE,))
    assert agreement(samples, tone(RATE)) > 20
    assert np.array_equal(audio.read(path.read_bytes()), samples)
    with path.open("rb") as file:
        assert np.array_equal(audio.read(file), samples)
    assert agreement(audio.read(path, start=1.5, end=2.5), samples[24000:40000]) > 30


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("keep", [0.002, 0.37, 0.6])
def test_truncated_files_are_refused_by_name(name, keep, tmp_path, capfd):
    path = encode(tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"{name}: .*(truncated|no audio)"):
        audio.read(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_recorded_to_a_pipe_is_whole(size):
    file = io.BytesIO()
    soundfile.write(file, tone(RATE), RATE, format="WAV")
    data = bytearray(file.getvalue())
    data[4:8] = data[40:44] = struct.pack("<I", size)
    assert len(audio.read(bytes(data))) == 4 * RATE


def test_bad_files_name_their_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("minutes of the meeting\n" * 200)
    soundfile.write(tmp_path / "header.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "nan.wav", np.r_[np.zeros(RATE), np.nan], RATE, "FLOAT")
    encode(tmp_path / "video.mp4", sound=False)
    causes = {
        "empty": "empty",
        "notes": "not an audio",
        "header": "no audio",
        "nan": "1.00 s is NaN",
        "video": "no sound",
    }
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=rf"{path.name}: .*{causes[path.stem]}"):
            audio.read(path)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float64),
        lambda x: np.round(x * 2**15).astype(np.int16),
        lambda x: np.round(x * 2**31).astype(np.int32),
        lambda x: np.round(x * 128 + 128).astype(np.uint8),
        lambda x: np.stack([x, x]),
        lambda x: {"array": x[::2], "sampling_rate": 22050},
        lambda x: np.stack([x] * 8, axis=1),
        lambda x: torch.tensor(x, requires_grad=True)[None],
        lambda x: torch.tensor(x).bfloat16(),
        lambda x: torch.tensor(x * 2**15).short(),
    ],
)
def test_arrays_and_tensors(convert):
    assert agreement(audio.read(convert(tone(44100)), 44100), tone(RATE)) > 30


@given(st.sampled_from([8000, 11025, 16000, 22050, 44100, 96000]), st.integers(50, 200_000))
def test_the_duration_is_kept(rate, frames):
    assert abs(len(audio.read(np.zeros(frames, np.float32), rate)) - frames * RATE / rate) <= 0.5


def test_limits():
    with pytest.raises(ValueError, match="24 hours"):
        audio.read(np.broadcast_to(np.float32(0), 25 * 3600 * RATE))
    with pytest.raises(ValueError, match="sampling_rate"):
        audio.read(tone(RATE), 16)


@pytest.mark.parametrize("suffix", [".wav", ".FLAC", ".mp3", ".ogg", ".opus"])
def test_written_files_read_back(suffix, tmp_path):
    audio.write(tmp_path / f"a{suffix}", tone(RATE))
    assert agreement(audio.read(tmp_path / f"a{suffix}"), tone(RATE)) > 15


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.wav").write_text("old")
    with pytest.raises(KeyboardInterrupt), audio.writer(tmp_path / "a.wav") as append:
        append(tone(RATE))
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mp3", ".ogg", ".opus"])
def test_a_disk_that_fills_during_the_last_block(suffix, tmp_path):
    resource = pytest.importorskip("resource")
    path, before = tmp_path / f"a{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    audio.write(path, tone(RATE))
    size = path.stat().st_size
    path.unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - 5, before[1]))
    try:
        with pytest.raises(OSError, match=rf"a\{suffix}: writing failed"):
            audio.write(path, tone(RATE))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())
