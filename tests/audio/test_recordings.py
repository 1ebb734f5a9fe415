"""Recordings as recorders, mixers and cameras leave them."""

import io
import os
import struct

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support.models import RATE, agreement

from ps4_hf import audio
from ps4_hf.pretrained import VOICES_FOLDER

VOICE = audio.read(VOICES_FOLDER / "ljspeech" / "enrollment.flac", end=4)
VOICE *= 0.7 / np.abs(VOICE).max()
OTHER = VOICE[::-1].copy()
LIST = b"LIST" + struct.pack("<I", 412) + b"INFOICMT" + struct.pack("<I", 400) + b"minutes " * 50
TAILS = {
    "list": LIST,
    "unknown chunks": b"minf" + struct.pack("<I", 201) + b"x" * 201 + b"\0" + b"elm1" + struct.pack("<I", 2) + b"xy",
    "cut chunk": LIST[:300],
    "id3v1": b"TAG" + b"a" * 125,
    "id3v2": b"ID3\3\0\0\0\0\2\0" + b"a" * 256,
    "padding": bytes(4000),
    "padding and list": bytes(4000) + LIST,
}


def saved(samples, format="WAV", subtype=None, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def crashed(samples, frames, *form):
    """A whole file, and the same under the header that it had after this many frames."""
    whole, early = saved(samples, *form), saved(samples[:frames], *form)
    header = whole.index(b"SSND") + 16 if b"SSND" in whole[:200] else whole.index(b"data") + 8
    return whole, early[:header] + whole[header:]


def encoded(path, codec, tracks, default=0, format=None, rate=RATE):
    """`tracks` holds pairs of [channels, frames] and tags."""
    with av.open(str(path), "w", format) as container:
        streams = [container.add_stream(codec, rate=rate, layout=f"{len(samples)}c") for samples, _ in tracks]
        for index, (stream, (_, tags)) in enumerate(zip(streams, tracks, strict=True)):
            stream.metadata.update(tags)
            stream.disposition = int(index == default)
        for stream, (samples, _) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", stream.layout)
            frame.rate, frame.pts = rate, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(
    "form",
    [("WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW", "IMA_ADPCM")]
    + [("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("AIFF", "PCM_16")],
    ids="-".join,
)
@pytest.mark.parametrize("frames", [0, 1, 20_001])
def test_a_stale_header_hides_nothing(form, frames, tmp_path):
    whole, stale = crashed(np.stack([VOICE, OTHER], 1), frames, *form)
    (path := tmp_path / "a.wav").write_bytes(stale)
    assert np.array_equal(audio.read(path), audio.read(whole))
    assert np.array_equal(audio.read(stale, start=2, end=3), audio.read(whole, start=2, end=3))
    assert audio.info(path) == audio.info(whole) and path.read_bytes() == stale


@given(st.integers(0, len(VOICE) - 200))
def test_a_header_may_stop_anywhere(frames):
    assert len(audio.read(crashed(VOICE, frames)[1])) == len(VOICE)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("counted", [False, True])
def test_metadata_is_not_sound(tail, counted):
    whole = saved(VOICE[:-1], "WAV", "PCM_24")  # of an odd size
    data = bytearray(whole + TAILS[tail])
    if counted:
        data[4:8] = struct.pack("<I", len(data) - 8)
    assert np.array_equal(audio.read(bytes(data)), audio.read(whole))


@pytest.mark.parametrize("tail", ["list", "id3v1", "id3v2"])
@pytest.mark.parametrize("size", [0, 20_000, 0xFFFFFFFF])
def test_metadata_after_a_stale_header_is_not_sound(tail, size):
    data = bytearray(saved(VOICE) + TAILS[tail])
    data[40:44] = struct.pack("<I", size)
    assert np.array_equal(audio.read(bytes(data)), audio.read(saved(VOICE)))


@pytest.mark.parametrize("chance", [b"TAGx", b"LIST", b"abcd\2\0\0\0"])
def test_samples_that_spell_a_name_are_sound(chance):
    data = bytearray(crashed(VOICE, 10_000)[1])
    at = 44 + 20_000 if chance.islower() else len(data) - 5000
    data[at : at + len(chance)] = chance
    assert len(audio.read(bytes(data))) == len(VOICE)


def test_joined_wav_files_are_refused():
    with pytest.raises(ValueError, match="several files joined"):
        audio.read(saved(VOICE) + saved(OTHER))


def test_a_wav_that_outgrew_its_header(tmp_path):
    with (tmp_path / "a.wav").open("wb") as file:
        file.write(saved(VOICE, "WAV", "PCM_32", 48000) + b"\1" * 1000)
        file.truncate(44 + 7 * 3600 * 48000 * 4)  # a hole, which takes no room
    assert audio.duration(tmp_path / "a.wav") == pytest.approx(7 * 3600, abs=0.01)


@pytest.mark.parametrize(
    ("gains", "signs"),
    [
        ((1, -1), (1, -1)),
        ((0.5, -1), (1, -1)),
        ((1, 1, -1, 1), (1, 1, -1, 1)),
        ((-1, 1, 1), (-1, 1, 1)),
        ((0, 1, -1), (1, 1, -1)),
        ((1, -0.01), (1, 1)),
        ((1, 1), (1, 1)),
    ],
)
def test_inverted_channels_are_turned_over(gains, signs):
    noise = np.random.default_rng(0).normal(0, 0.3 * VOICE.std(), (len(VOICE), len(gains)))
    hum = 0.3 + 0.5 * np.sin(2 * np.pi * 50 * np.arange(len(VOICE)) / RATE)  # in phase, and louder than the voice
    frames = (np.outer(VOICE, gains) + noise + hum[:, None]).astype(np.float32)
    weights = np.array(signs) / len(signs)
    assert audio.channel_weights(frames) == pytest.approx(weights)
    assert agreement(audio.read(frames), (frames @ weights).astype(np.float32)) > 100


def test_two_inverted_pairs():
    assert agreement(audio.read(np.stack([VOICE, -VOICE, OTHER, -OTHER])), (VOICE + OTHER) / 2) > 100


@given(st.integers(1, 200))
def test_microphones_that_stand_apart_are_averaged(delay):
    frames = np.stack([VOICE, np.roll(VOICE, delay)])
    assert np.array_equal(audio.read(frames), (frames[0] + frames[1]) / 2)


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.m4a", "aac"), ("a.mp3", "libmp3lame")])
@pytest.mark.parametrize("intro", [0, 0.5], ids=["silence", "jingle"])
def test_every_span_of_a_long_file_is_mixed_alike(name, codec, intro, tmp_path, monkeypatch):
    monkeypatch.setattr("ps4_hf.audio.downmix.EXCERPTS", 3)
    start = np.concatenate([intro * OTHER, 0 * OTHER])  # in phase
    speech = np.tile(VOICE, 6) if intro else np.r_[VOICE, np.zeros(28 * RATE, np.float32)]  # between the excerpts
    path = encoded(tmp_path / name, codec, [(np.stack([np.r_[start, speech], np.r_[start, -speech]]), {})])
    first, whole = audio.read(path.read_bytes(), end=3), audio.read(path)
    assert np.array_equal(first, whole[: 3 * RATE])
    assert agreement(audio.read(path, start=8, end=12), VOICE) > 10


def test_a_file_that_changes_is_judged_again(tmp_path):
    for sign in (1, -1):
        audio.write(tmp_path / "a.wav", np.stack([VOICE, sign * VOICE], 1))
        assert agreement(audio.read(tmp_path / "a.wav"), VOICE) > 90


@pytest.mark.parametrize("bits", [16, 24, 32])
@pytest.mark.parametrize("level", [1, 0.02])
@pytest.mark.parametrize("format", [None, "WAV", "AIFF", "CAF", "W64"])
def test_floats_at_integer_scale(bits, level, format):
    samples = np.r_[1e-5 * OTHER, level * VOICE]
    source = samples * 2 ** (bits - 1)
    source = saved(source, format, "FLOAT") if format else source
    assert np.array_equal(audio.read(source), samples)
    assert np.array_equal(audio.read(source, end=1), samples[:RATE])
    assert np.array_equal(np.concatenate(list(audio.stream_channels(source)))[:, 0], samples)


@pytest.mark.parametrize("samples", [2 * VOICE, 20 * VOICE, np.r_[VOICE, np.float32(1e6)]], ids=["2", "20", "click"])
def test_a_loud_mix_or_a_click_is_not_integer_scale(samples):
    assert np.array_equal(audio.read(saved(samples, "WAV", "FLOAT")), samples)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "flac"), ("a.mp4", "aac"), ("a.ogg", "flac")])
def test_sound_tracks(name, codec, tmp_path):
    tracks = [(OTHER[None], {"language": "eng"}), (np.stack([VOICE, VOICE]), {"language": "fra", "title": "Anne"})]
    path = encoded(tmp_path / name, codec, tracks, default=1)
    assert audio.info(path).tracks == (audio.SoundTrack(1, "eng"), audio.SoundTrack(2, "fra", "Anne"))
    if name != "a.ogg":  # which has no default
        assert audio.info(path).track == 1 and np.array_equal(audio.read(path), audio.read(path, track=1))
    for track, voice in enumerate([OTHER, VOICE]):
        found = audio.info(path, track=track)
        assert (found.track, found.channels) == (track, track + 1)
        assert agreement(audio.read(path, track=track, end=4), voice) > 10
    for source, track in [(path, 2), (path, -1), (VOICE, 1), (saved(VOICE), 1)]:
        with pytest.raises(ValueError, match=f"no sound track {track}"):
            audio.read(source, track=track)


@pytest.mark.parametrize("channel", [None, 1])
@pytest.mark.parametrize("joined", [False, True])
def test_channels_times_weights_are_the_mono_stream(channel, joined, tmp_path):
    path = encoded(tmp_path / "a.mp3", "libmp3lame", [(np.stack([VOICE, 0.1 * OTHER - VOICE]), {})], rate=44100)
    data = path.read_bytes()
    if joined:
        data += encoded(tmp_path / "b.mp3", "libmp3lame", [(OTHER[None], {})], rate=44100).read_bytes()
    weights = audio.channel_weights(data, channel=channel)
    assert weights.tolist() == ([0.5, -0.5] if channel is None else [0, 1])
    mono = audio.read(data, start=0.5, channel=channel)
    own, low = (
        np.concatenate(list(audio.stream_channels(data, start=0.5, channel=channel, rate=r))) for r in (None, RATE)
    )
    assert agreement(audio.read(own @ weights, 44100), mono) > 90 and agreement(low @ weights, mono) > 90


@pytest.mark.parametrize(("suffix", "channels"), [(".wav", 64), (".flac", 8), (".mp3", 2), (".ogg", 64), (".opus", 6)])
def test_channels_are_written_in_their_order(suffix, channels, tmp_path):
    frames = np.zeros((RATE, channels), np.float32)
    frames[:, 1] = VOICE[:RATE]
    audio.write(tmp_path / f"a{suffix}", frames)
    assert audio.info(tmp_path / f"a{suffix}").channels == channels
    assert agreement(audio.read(tmp_path / f"a{suffix}", channel=1), VOICE[:RATE]) > 10


def test_limits_count_channels():
    for name, channels in [("a.mp3", 3), ("a.flac", 9)]:
        with pytest.raises(ValueError, match=f"{name}: .* {channels} channels"):
            audio.format_for(name, channels=channels)
    audio.format_for("a.wav", 48000, 5 * 3600)
    with pytest.raises(ValueError, match=r"4 GB.*\.flac"):
        audio.format_for("a.wav", 48000, 5 * 3600, channels=2)


def test_a_start_past_the_end_gives_the_length(tmp_path):
    for source in (VOICE, saved(VOICE), encoded(tmp_path / "a.mp3", "libmp3lame", [(VOICE[None], {})])):
        with pytest.raises(ValueError, match=r"no audio after 12:03: it ends at 0:04$"):
            audio.read(source, start=723)
    assert [audio.clock(time) for time in (5.27, 59.97, 3723.5)] == ["0:05.3", "1:00", "1:02:03.5"]


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_a_folder_is_listed_by_content(tmp_path):
    (tmp_path / "day").mkdir()
    recordings = [encoded(tmp_path / name, "aac", [(VOICE[None], {})], format="mpegts") for name in ("a.MTS", "b.ts")]
    for name, format in [("day/REC001", "WAV"), ("day/c.txt", "FLAC"), ("day/d.wv1", "NIST"), (".hidden.wav", "WAV")]:
        (tmp_path / name).write_bytes(saved(VOICE, format))
        recordings += [tmp_path / name] if name.startswith("day") else []
    (tmp_path / "code.ts").write_text("let café = 1\n")
    (tmp_path / "notes").write_text("minutes\n", "utf-16")
    (tmp_path / "photo.JPG").write_bytes(b"\xff\xd8\xff\0")
    (tmp_path / "e.dss").write_bytes(np.random.default_rng(0).bytes(100_000))
    (tmp_path / "gone.wav").symlink_to("nowhere")
    (tmp_path / "linked").symlink_to("day")
    os.mkfifo(tmp_path / "pipe.wav")
    listing = audio.scan(tmp_path)
    assert listing.recordings == audio.find(tmp_path) == recordings
    reasons = {"e.dss": "not an audio", "gone.wav": "broken link", "linked": "link to a folder", "pipe.wav": "pipe"}
    assert [path.name for path, _ in listing.left_out] == list(reasons)
    assert all(reasons[path.name] in reason for path, reason in listing.left_out)


@pytest.mark.parametrize("name", ["stale_header.wav", "inverted.wav", "float_big.wav"])
def test_faulty_copies_of_a_real_mixture(name, shared):
    assert agreement(audio.read(shared / "cases" / name), audio.read(shared / "cases/mix.wav")) > 60


def test_an_opus_stream_whose_end_is_unmarked_is_read_whole(shared):
    assert len(audio.read(shared / "data/more_speech/1089/11.opus")) == pytest.approx(225_600, abs=320)
