"""`ps4 extract` with `-` as its input or its output."""

import io
import itertools
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from support.models import ENROLLMENT, RATE, agreement

from ps4_hf import audio
from ps4_hf.audio.pipes import wav_header
from ps4_hf.cli import piping

ENROLL = "--enroll", ENROLLMENT


@pytest.fixture
def mixture(pair):
    return sum(pair[0])[: round(1.6 * RATE)]


@pytest.fixture
def feed(tmp_path, monkeypatch):
    """Make these samples the standard input, as a WAV stream without a length."""
    path = tmp_path / "piped.wav"
    path.touch()
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield lambda samples, rate=RATE: path.write_bytes(wav_header(rate) + samples.astype("<f4").tobytes())


def streamed(model, samples, **options):
    stream = model.stream(ENROLLMENT, **options)
    return np.concatenate([stream.push(samples), stream.flush()])


def test_from_pipe_to_pipe_equals_python(run, feed, mini, mixture):
    feed(mixture, 24000)
    code, output, errors = run("extract", "-", *ENROLL, "--latency", "0.8", "--keep-rate", "-o", "-", binary=True)
    voice, rate = soundfile.read(io.BytesIO(output), dtype="float32")
    assert (code, rate, errors[0]) == (0, 24000, "Extracting live, with a latency of 0.8 s")
    np.testing.assert_array_equal(voice, streamed(mini, mixture, sampling_rate=24000, latency=0.8, keep_rate=True))


def test_a_file_to_a_pipe_equals_extract(run, mini):
    code, output, errors = run("extract", "mix.wav", "--enroll", "0-3", "-o", "-", binary=True)
    assert code == 0 and errors[0].startswith("mix.wav: ") and os.listdir() == ["mix.wav"]
    np.testing.assert_array_equal(audio.read(output), mini.extract("mix.wav", "0-3"))


@pytest.mark.parametrize("ending", ["Ctrl-C", "NaN"])
def test_a_file_keeps_what_came_before_the_end(run, feed, mini, mixture, monkeypatch, ending):
    def blocks():
        yield mixture[:, None]
        if ending == "Ctrl-C":
            raise KeyboardInterrupt
        yield np.full((10, 1), np.nan)

    feed(mixture)
    monkeypatch.setattr("ps4_hf.audio.pipes._plain_wav", lambda *_: piping.PipedAudio(RATE, 1, blocks()))
    code, _, errors = run("extract", "-", *ENROLL, "-o", "voice.flac")
    assert code == (130 if ending == "Ctrl-C" else 1)
    assert ending == "Ctrl-C" or "standard input, after 0:01.6: a chunk holds a sample that is NaN" in errors[-1]
    assert agreement(audio.read("voice.flac"), streamed(mini, mixture)) > 90


@pytest.mark.parametrize(("seconds_per_block", "warnings"), [(0.9, 0), (1.5, 1)])
def test_it_says_once_when_it_cannot_keep_up(run, feed, monkeypatch, seconds_per_block, warnings):
    feed(np.zeros(20 * RATE))
    monkeypatch.setattr("ps4_hf.audio.pipes.READ_BYTES", 4 * RATE)  # a second
    monkeypatch.setattr(piping, "time", SimpleNamespace(perf_counter=itertools.count(step=seconds_per_block).__next__))
    code, _, errors = run("extract", "-", *ENROLL, binary=True)
    assert code == 0 and sum("Can't keep up" in line for line in errors) == warnings


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-",), "say whose with --enroll FILE"),
        (("-", "--enroll", "0-3"), "give a clip in place of a time"),
        (("-", "mix.wav", *ENROLL), "give only one input"),
        (("-", *ENROLL, "--transcribe"), "can't be used with --transcribe"),
        (("-", *ENROLL, "--latency", "500"), "must be 0.1 to 20 seconds"),
        (("-", *ENROLL, "--channel", "2"), "standard input: there is no channel 2; it has 1"),
        (("-", *ENROLL, "-o", "mix.wav"), "mix.wav: it exists already"),
        (("-", *ENROLL, "-o", "piped.wav", "--overwrite"), "this is one of the inputs"),
        (("-", *ENROLL, "-o", "folder"), "folder: can't write this format"),
        (("mix.wav", "-o", "-"), "is for one person's voice"),
        (("mix.wav", *ENROLL, "--rest", "-o", "-"), "can't be used with --rest"),
        ((".", *ENROLL, "-o", "-"), "no folder"),
    ],
)
def test_a_mistake_gets_one_line_before_a_model_is_loaded(run, feed, mixture, arguments, cause):
    feed(mixture)
    code, output, errors = run("extract", *arguments, "--model", "not-loaded.pt")
    assert (code, output, len(errors)) == (1, "", 1) and cause in errors[0]


@pytest.mark.parametrize(("name", "cause"), [("stdin", "nothing is piped"), ("stdout", "would go to the terminal")])
def test_a_terminal_is_refused(run, feed, monkeypatch, name, cause):
    ours, theirs = pytest.importorskip("pty").openpty()
    with open(ours), open(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, name, terminal)
        code, _, errors = run("extract", "-", *ENROLL)
    assert code == 1 and cause in errors[0]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
def test_the_voice_comes_while_the_input_is_open_and_a_closed_reader_ends_it_quietly(mixture):
    command = [sys.executable, "-m", "ps4_hf", "extract", "-", *ENROLL, "--model", "mini"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(wav_header(RATE) + mixture[: 3 * RATE // 2].tobytes())
        process.stdin.flush()
        due = len(wav_header(RATE)) + 4 * RATE // 2
        assert len(process.stdout.read(due)) == due
        process.stdout.close()
        process.stdin.close()
        errors = process.stderr.read().decode()
    assert process.returncode == 1 and "Traceback" not in errors and "Broken pipe" not in errors
