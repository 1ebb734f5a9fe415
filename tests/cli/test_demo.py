"""The conversation in `ps4 demo`."""

import re

import numpy as np
from typer.testing import CliRunner

from ps4_hf import audio
from ps4_hf.annotations import timeline
from ps4_hf.cli import app
from ps4_hf.cli.demo_voices import FILES, conversation


def demo(folder):
    return CliRunner().invoke(app, ["demo", "-o", str(folder)])


def test_each_voice_of_the_conversation_gets_a_track(tmp_path):
    result = demo(tmp_path)
    assert result.exit_code == 0 and "2 found" in result.stdout
    recording, script = conversation()
    for number, (own, other) in enumerate([("ljspeech", "john"), ("john", "ljspeech")], 1):
        line = re.search(f"speaker_{number} talks at (.*)", result.stdout)[1]
        printed = np.array(re.findall(r"([\d.]+)-([\d.]+)", line), float)
        np.testing.assert_allclose(printed, script[own], atol=0.5)
        track = audio.read(tmp_path / f"conversation.voice.speaker_{number}.wav")
        for talking, quiet, least, most in [(own, other, 0.7, 1.3), (other, own, 0, 0.1)]:
            alone = timeline.to_frames(timeline.subtract(script[talking], script[quiet]), len(track), audio.SAMPLE_RATE)
            assert least <= track[alone].std() / recording[alone].std() <= most


def test_without_the_hub_one_line_says_what_was_left_out(hub, tmp_path):
    result = demo(tmp_path)
    assert result.exit_code == 0 and result.stdout.splitlines()[-1].startswith("Left out: finding the people")
    assert {path.name for path in tmp_path.iterdir()} == set(FILES)


def test_a_track_of_the_same_name_is_not_replaced(tmp_path):
    mine = tmp_path / "conversation.voice.speaker_2.wav"
    mine.write_text("mine")
    assert "--overwrite" in str(demo(tmp_path).exception)
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
