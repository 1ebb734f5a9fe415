"""`ps4 extract --transcribe`, with whisper-tiny."""

import re

import numpy as np
import pytest
import soundfile
from support.conversations import conversation
from support.meetings import write_annotation
from support.models import RATE
from typer.testing import CliRunner

from ps4_hf import audio
from ps4_hf.annotations import read_annotation
from ps4_hf.cli import app
from ps4_hf.pretrained import VOICES_FOLDER


def extract(*arguments):
    options = ["--model", "mini", "--transcribe", "--whisper-model", "openai/whisper-tiny"]
    return CliRunner().invoke(app, ["extract", *map(str, arguments), *options], catch_exceptions=False)


@pytest.fixture
def talk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording, turns = conversation(("ljspeech", 0.5), ("john", 7), ("ljspeech", 13.5))
    audio.write("talk.wav", recording)
    write_annotation(tmp_path / "turns.rttm", turns)
    return recording


def test_a_meeting_becomes_one_conversation(talk, tmp_path, campplus_file):
    assert extract("talk.wav", "--verifier", campplus_file, "--speakers", 2, "-o", "out/").exit_code == 0
    lines = (tmp_path / "out/talk.transcript.txt").read_text().splitlines()
    assert [re.match(r"\[00:00:\d\d\] (\w+): ", line)[1] for line in lines] == ["speaker_1", "speaker_2", "speaker_1"]
    turns, cues = (read_annotation(f"out/talk.transcript.{kind}") for kind in ("json", "srt"))
    assert [turn.start for turn in turns] == pytest.approx([0.5, 7, 13.5], abs=0.5)
    assert "new table" in turns[1].text and len(turns[1].words) == len(turns[1].text.split())
    assert " ".join(cue.text for cue in cues) == " ".join(turn.text for turn in turns) and len(cues) > len(turns)
    own = (tmp_path / "out/talk.speaker_2.txt").read_text()
    assert own == f"[{turns[1].start:.2f}-{turns[1].end:.2f}] {turns[1].text}\n"


def test_only_the_chosen_speaker_and_channel_are_heard(talk, tmp_path):
    soundfile.write("two.wav", np.stack([talk[::-1], talk], 1), RATE)
    write = ["--rttm", "turns.rttm", "--speaker", "john", "--channel", 2, "-o", "john.flac"]
    assert extract("two.wav", *write).exit_code == 0
    text = (tmp_path / "john.transcript.txt").read_text()
    assert "john: " in text and "new table" in text and "tomorrow" not in text


def test_an_existing_transcript_is_not_replaced(talk, tmp_path):
    (tmp_path / "voice.transcript.txt").write_text("corrected")
    result = extract("talk.wav", "--enroll", VOICES_FOLDER / "john/enrollment.flac", "-o", "voice.wav")
    assert result.exit_code == 1 and "voice.transcript.txt" in result.stderr
    assert (tmp_path / "voice.transcript.txt").read_text() == "corrected" and not (tmp_path / "voice.wav").exists()


def test_hum_and_scale_lose_no_words(shared, tmp_path):
    cases = shared / "cases"
    samples, rate = soundfile.read(cases / "float_big.wav")
    soundfile.write(tmp_path / "normal.wav", samples / 32768, rate, "FLOAT")
    inputs = [cases / "hum.flac", cases / "float_big.wav", tmp_path / "normal.wav"]
    assert extract(*inputs, "--enroll", cases / "enroll.wav", "-o", f"{tmp_path}/out/").exit_code == 0
    hum, big, normal = (
        " ".join(turn.text for turn in read_annotation(next(tmp_path.rglob(f"{path.stem}.*json")))) for path in inputs
    )
    assert len(hum.split()) >= 100 and big == normal and len(big.split()) > 10
