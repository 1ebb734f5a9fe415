"""`model.enroll`: its result and its file stand for the audio."""

from pathlib import Path

import numpy as np
import pytest
import soxr
import torch
from safetensors.numpy import load_file, save_file
from support.conversations import conversation
from support.models import ENROLLMENT, KINDS, RATE, agreement, tiny_model, two_voices, voice

from ps4_hf import PS4Extractor, audio, extract_tracks, pipeline
from ps4_hf.cli import app
from ps4_hf.extraction import enrolled
from ps4_hf.teachers.speaker import SpeakerEncoder

MIXTURE = two_voices(1.0)[1]
VERSION_1 = Path(__file__).with_name("john.safetensors")  # mini's, of the second second of john's enrollment


@pytest.fixture
def saved(tmp_path):
    tiny_model().enroll(ENROLLMENT).save(tmp_path / "john.safetensors")
    return tmp_path / "john.safetensors"


@pytest.mark.parametrize("kind", KINDS)
def test_the_speaker_and_its_file_give_the_samples_that_the_audio_gives(kind, tmp_path):
    model, path = tiny_model(**KINDS[kind]), tmp_path / "John Doe.SafeTensors"
    speaker = model.enroll(ENROLLMENT)
    speaker.save(path)
    expected = model.extract(MIXTURE, ENROLLMENT, mute=False)
    for form in (speaker, path, [str(path)]):
        assert np.array_equal(model.extract(MIXTURE, form, mute=False), expected)
    assert np.array_equal(pipeline(model=model, device="cpu")(MIXTURE, speaker, mute=False)["audio"], expected)
    assert not np.array_equal(model.extract(MIXTURE, model.enroll(voice("ljspeech")), mute=False), expected)


@pytest.mark.parametrize("kind", ["bsrnn_tfmap", "mini"])
def test_the_frames_lose_their_order_and_the_network_does_not_notice(kind):
    model, clip = tiny_model(**KINDS[kind]), voice("john")[RATE : 3 * RATE]
    speaker = model.enroll(clip, precision="float32")
    extracted = model.extract(MIXTURE, speaker, precision="float32", mute=False)
    raw = model.separate(MIXTURE, clip, "float32")
    assert agreement(extracted / extracted.std(), raw / raw.std()) > 60

    def continuity(magnitudes):
        shapes = magnitudes / np.linalg.norm(magnitudes, axis=1, keepdims=True)
        return np.mean(np.sum(shapes[1:] * shapes[:-1], axis=1))

    in_order = model.encode_speaker(torch.from_numpy(clip)[None]).magnitudes[0].numpy()
    assert continuity(speaker.arrays["magnitudes"]) < 0.75 * continuity(in_order)


def test_muting_and_matching_are_those_of_the_audio(mini, campplus_file, tmp_path):
    recording, _ = conversation(("john", 0.5), ("ljspeech", 7), ("ljspeech", 13))
    path, verifier = tmp_path / "john.safetensors", SpeakerEncoder.from_pretrained(campplus_file)
    mini.enroll(ENROLLMENT, verifier=verifier).save(path)
    for options in ({"num_speakers": 2}, {"verifier": verifier}):
        expected, tracks = (extract_tracks(mini, recording, {"john": one}, **options) for one in (ENROLLMENT, path))
        assert list(tracks) == list(expected) == (["john"] if "verifier" in options else ["john", "speaker_2"])
        assert np.array_equal(tracks["john"].audio, expected["john"].audio)
    assert tracks["john"].muted == expected["john"].muted != []
    with pytest.raises(ValueError, match="enrolled without this verifier"):
        mini.extract(recording, mini.enroll(ENROLLMENT), verifier=verifier)


def test_an_array_is_enrolled_at_its_own_rate(mini):
    faster = mini.enroll(soxr.resample(audio.read(ENROLLMENT), RATE, 48000), sampling_rate=48000)
    assert faster.seconds == pytest.approx(mini.enroll(ENROLLMENT).seconds, abs=0.05)


def test_a_file_of_version_1_still_opens(mini):
    expected = mini.extract(MIXTURE, audio.read(ENROLLMENT, start=1, end=2), precision="float32", mute=False)
    assert agreement(mini.extract(MIXTURE, VERSION_1, precision="float32", mute=False), expected) > 50


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_another_separator_or_dtype_takes_the_speaker(saved, tmp_path, dtype):
    tuned = tiny_model()
    tuned.separator = tiny_model(seed=1).separator
    tuned.save_pretrained(tmp_path / "tuned")
    tuned = PS4Extractor.from_pretrained(tmp_path / "tuned", dtype=dtype)
    assert agreement(*(tuned.extract(MIXTURE, one, mute=False) for one in (saved, ENROLLMENT))) > 15


@pytest.mark.parametrize("settings", [{"seed": 1}, KINDS["bsrnn_emb"], KINDS["mini"], {"hop_length": 64}])
def test_another_encoder_refuses_the_speaker(saved, settings):
    with pytest.raises(ValueError, match=r"john\.safetensors: .* another speaker encoder"):
        tiny_model(**settings).extract(MIXTURE, saved)


def test_bad_files_are_named_with_the_cause(saved, monkeypatch):
    model, good = tiny_model(), saved.read_bytes()
    flipped = good[:-1] + bytes([good[-1] ^ 1])
    for damaged in (b"", good[:40], good[:-4], flipped, good.replace(b"seconds", b"sekonds"), ENROLLMENT.read_bytes()):
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"john\.safetensors: .* truncated or damaged"):
            model.extract(MIXTURE, saved)
    save_file({"embedding": load_file(VERSION_1)["embedding"]}, saved)
    with pytest.raises(ValueError, match="not a saved speaker"):
        model.extract(MIXTURE, saved)
    with monkeypatch.context() as later:
        later.setattr(enrolled, "VERSION", "2")
        model.enroll(ENROLLMENT).save(saved)
    with pytest.raises(ValueError, match=r"version 2 .* upgrade"):
        model.extract(MIXTURE, saved)


def test_mistakes_say_what_to_give(saved, tmp_path):
    model = tiny_model()
    speaker, raw = model.enroll(ENROLLMENT), model.encode_speaker(torch.from_numpy(voice("john"))[None])
    for arguments, cause in [
        ({"enrollment": raw}, "raw output"),
        ({"enrollment": raw.embedding}, "raw output"),
        ({"enrollment": [ENROLLMENT, raw.embedding[0].numpy()]}, "raw output"),
        ({"enrollment": [voice("john"), saved]}, "can't be joined"),
        ({"speaker": speaker}, "`speaker` is a person's name"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.extract(MIXTURE, **arguments)
    with pytest.raises(ValueError, match=r"must end in \.safetensors"):
        speaker.save(tmp_path / "john.wav")
    with pytest.raises(ValueError, match="needs a recording"):
        model.enroll("0:01-0:05")


@pytest.mark.parametrize(("prefix", "output"), [("", "mix.voice.wav"), ("john=", "mix.voice.john.wav")])
def test_the_command_takes_the_file(mini, tmp_path, monkeypatch, prefix, output):
    monkeypatch.chdir(tmp_path)
    audio.write("mix.wav", MIXTURE)
    app(["extract", "mix.wav", "--model", "mini", "--enroll", f"{prefix}{VERSION_1}"], standalone_mode=False)
    assert agreement(audio.read(output), mini.extract("mix.wav", VERSION_1)) > 60


def test_a_shared_file_is_decoded_once_and_again_if_it_changes(tmp_path, monkeypatch):
    model, path, opened = tiny_model(), tmp_path / "clip.wav", []
    stream = audio.stream
    monkeypatch.setattr(audio, "stream", lambda *source, **k: opened.append(source[0]) or stream(*source, **k))

    def rows():
        audio.write(path, voice("john"))
        yield from [MIXTURE] * 3
        audio.write(path, voice("ljspeech"))
        yield MIXTURE

    results = [one["audio"] for one in pipeline(model=model, device="cpu")(rows(), path, mute=False, batch_size=1)]
    assert sum(source is path for source in opened) == 2
    assert np.array_equal(results[0], results[2]) and not np.array_equal(results[0], results[3])
