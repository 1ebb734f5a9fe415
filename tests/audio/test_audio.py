"""Reading and writing audio."""

import io
import os
import shutil
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.models import RATE, agreement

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


def pieces(path, codec, starts, rate=48000, layout="mono", picture=False):
    """A file in which a tone of one second starts at each of these times, with no packets between them."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", rate=1, width=16, height=16) if picture else None
        track = container.add_stream(codec, rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.tile(tone(rate, 1), (track.channels, 1)), "fltp", layout)
        frame.rate, frame.time_base = rate, Fraction(1, rate)
        for start in starts:
            frame.pts = start * rate
            packets = track.encode(frame) + (track.encode(None) if start == starts[-1] else [])
            container.mux(packets)
        if video:
            container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode(None))
    return path


def loud_seconds(samples):
    return [second for second in range(round(len(samples) / RATE)) if samples[second * RATE :][:RATE].std() > 0.05]


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "pcm_s16le"), ("a.mp4", "aac")])
def test_sound_that_starts_after_the_picture_keeps_its_time(name, codec, tmp_path):
    assert loud_seconds(audio.read(pieces(tmp_path / name, codec, [3], picture=True))) == [3]


def test_a_dropout_in_a_call_keeps_what_follows_in_its_place(tmp_path):
    path = pieces(tmp_path / "call.mka", "pcm_s16le", [0, 4])
    assert loud_seconds(audio.read(path)) == [0, 4]
    assert agreement(audio.read(path, start=4), tone(RATE, 1)) > 30


@pytest.mark.parametrize(
    ("suffix", "codec", "rate", "layout"),
    [
        (".mp3", "libmp3lame", 48000, "mono"),
        (".mp3", "libmp3lame", 22050, "stereo"),
        (".aac", "aac", 22050, "stereo"),
        (".opus", "libopus", 48000, "mono"),
    ],
)
def test_joined_files_are_read_to_the_end(suffix, codec, rate, layout, tmp_path):
    first = pieces(tmp_path / f"a{suffix}", codec, [0]).read_bytes()
    second = pieces(tmp_path / f"b{suffix}", codec, [0], rate, layout).read_bytes()
    samples = audio.read(first + second)
    assert len(samples) / RATE == pytest.approx(2, abs=0.2) and loud_seconds(samples) == [0, 1]


@pytest.mark.parametrize("tail", [bytes(3000), b"LYRICSBEGIN" + b"la " * 200 + b"LYRICS200TAG" + bytes(125)], ids=len)
def test_what_editors_append_to_an_mp3_is_ignored(tail, tmp_path):
    data = encode(tmp_path / "a.mp3").read_bytes()
    assert agreement(audio.read(data + tail)[: 4 * RATE], tone(RATE)) > 20


def test_a_wav_that_counts_its_header_is_whole_and_a_cut_rf64_is_not():
    wav, rf64 = io.BytesIO(), io.BytesIO()
    soundfile.write(wav, tone(RATE), RATE, format="WAV")
    soundfile.write(rf64, tone(RATE), RATE, format="RF64")
    data = bytearray(wav.getvalue())
    data[40:44] = struct.pack("<I", len(data))
    assert len(audio.read(bytes(data))) == len(audio.read(rf64.getvalue())) == 4 * RATE
    with pytest.raises(ValueError, match=r"truncated after 2\.0 s"):
        audio.read(rf64.getvalue()[: 4 * RATE])


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX names and pipes")
def test_odd_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    expected = audio.read(encode(tmp_path / "a.m4a"), end=0.5)
    for name in ("-i 会议 100%d.m4a", "call 12:03.m4a"):  # FFmpeg gives meanings to `%d` and `:`
        shutil.copy("a.m4a", name)
        assert np.array_equal(audio.read(name, end=0.5), expected)
    assert np.array_equal(audio.read("~/a.m4a", end=0.5), expected)
    os.mkfifo("stream.wav")
    with pytest.raises(ValueError, match=r"stream\.wav: a pipe"):
        audio.read("stream.wav")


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
        lambda x: {"raw": x.tolist(), "sampling_rate": 44100},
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


@pytest.mark.parametrize(("name", "rate"), [("a.opus", 44100), ("a.mp3", 96000), ("a.ogg", 384000), ("a.flac", 768000)])
def test_a_rate_that_the_format_lacks(name, rate, tmp_path):
    with pytest.raises(ValueError, match=f"{name}: .* {rate} Hz"):
        audio.write(tmp_path / name, tone(RATE), rate)


def test_a_wav_past_its_size_is_refused(tmp_path, monkeypatch):
    audio.format_for("a.wav", RATE, audio.MAX_SECONDS)
    with pytest.raises(ValueError, match="4 GB"):
        audio.format_for("a.wav", 48000, 9 * 3600)
    monkeypatch.setattr("ps4_hf.audio.writing.WAV_BYTES", 100_000)
    with pytest.raises(ValueError, match="4 GB"):
        audio.write(tmp_path / "a.wav", tone(RATE))
    assert not list(tmp_path.iterdir())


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
