"""`ps4 extract`, `ps4 demo` and `ps4 convert` as users run them."""

import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
import soxr
from models import RATE, agreement, tiny_model, voice

from ps4_hf import PS4Extractor, audio
from ps4_hf.annotations import read_annotation
from ps4_hf.cli import app
from ps4_hf.cli.errors import reporting
from ps4_hf.pretrained import VOICES_FOLDER

ENROLL = ("--enroll", VOICES_FOLDER / "ljspeech" / "enrollment.flac")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, pair):
    """Run a command in this process, in a folder that holds `mix.wav`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    audio.write("mix.wav", sum(pair[0]))

    def run(command, *arguments):
        model = ["--model", "mini"] if command == "extract" else []
        with pytest.raises(SystemExit) as end, reporting():
            app([command, *model, *map(str, arguments)], prog_name="ps4")
        printed = capsys.readouterr()
        return end.value.code, printed.out, printed.err.splitlines()

    return run


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_help_loads_no_heavy_library():
    script = "import sys, ps4_hf.cli; print({'torch', 'numpy', 'transformers', 'datasets', 'av'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_demo_runs_offline(ps4, tmp_path):
    result = ps4("demo", cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")})
    gains = [float(gain) for gain in re.findall(r"gain of (\S+) dB", result.stdout)]
    assert result.returncode == 0 and len(gains) == 2 and min(gains) > 6
    assert {"mixture.wav", "john.wav", "ljspeech.wav", "spectrograms.png"} < set(listing(tmp_path / "ps4-demo"))


def test_the_command_equals_python_and_overwrites_only_when_told(run, mini, tmp_path):
    assert run("extract", "mix.wav", *ENROLL)[0] == 0
    assert agreement(audio.read("mix.voice.wav"), mini.extract("mix.wav", ENROLL[1])) > 90
    (tmp_path / "mix.voice.wav").write_text("mine")
    code, _, errors = run("extract", "mix.wav", *ENROLL)
    assert (code, errors) == (1, ["error: mix.voice.wav: it exists already; pass --overwrite to replace it"])
    assert (tmp_path / "mix.voice.wav").read_text() == "mine"
    assert run("extract", ".", *ENROLL, "--overwrite")[0] == 0
    assert listing(tmp_path) == ["mix.voice.wav", "mix.wav"]


def test_an_input_is_never_overwritten(run, tmp_path):
    before = (tmp_path / "mix.wav").read_bytes()
    code, _, errors = run("extract", "mix.wav", *ENROLL, "-o", ".", "--overwrite")
    assert code == 1 and "one of the inputs" in errors[0]
    assert (tmp_path / "mix.wav").read_bytes() == before


def test_a_bad_file_does_not_stop_the_others(run, tmp_path, pair):
    short = sum(pair[0])[:RATE]
    for name in ("in/a.wav", "in/a.flac", "in/day 2/[b].v1.WAV"):
        audio.write(name, short)
    (tmp_path / "in/cut.wav").write_bytes((tmp_path / "mix.wav").read_bytes()[:9999])
    (tmp_path / "in/empty.mp3").touch()
    (tmp_path / "in/notes.txt").touch()
    soundfile.write("in/late nan.wav", np.r_[np.zeros(70 * RATE), np.nan], RATE, "FLOAT")
    code, _, errors = run("extract", "in", "gone.wav", *ENROLL, "-o", "out")
    assert code == 1
    assert [line.split(": ")[1] for line in errors] == ["in/cut.wav", "in/empty.mp3", "in/late nan.wav", "gone.wav"]
    assert listing(tmp_path / "out") == ["in/a.flac.wav", "in/a.wav.wav", "in/day 2/[b].v1.wav"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "say whom to extract"),
        (("--enroll", "nobody.wav"), "nobody.wav: No such file"),
        (("--enroll", "1-1.2"), "mix.wav, 1-1.2 s: the enrollment is too short"),
        ((*ENROLL, "--precision", "half"), "precision 'half'"),
        ((*ENROLL, "--device", "cuda:99"), "device 'cuda:99'"),
        ((*ENROLL, "-o", "voice.m4a"), "voice.m4a: can't write this format"),
        ((*ENROLL, "--model", "gone.pt"), "gone.pt: there is no such model"),
    ],
)
def test_a_mistake_gets_one_line_and_no_file(run, tmp_path, arguments, cause):
    code, _, errors = run("extract", "mix.wav", *arguments)
    assert code == 1 and len(errors) == 1 and cause in errors[0]
    assert listing(tmp_path) == ["mix.wav"]


def test_everyone_with_text_and_times(run, tmp_path):
    parts = [voice("ljspeech"), np.zeros(8 * RATE, np.float32), voice("john")]
    audio.write("talk.flac", soxr.resample(np.concatenate(parts), RATE, 22050), 22050)
    (tmp_path / "talk.csv").write_text("Speaker;Start;End\n../lj;0;5,6\njohn;0:07;0:19.2\nnever alone;1;1,3\n")
    extras = ["--transcribe", "--whisper-model", "openai/whisper-tiny", "--activity", "--rest", "--keep-rate"]
    code, _, errors = run("extract", "talk.flac", "--rttm", "talk.csv", *extras, "-o", "out")
    assert code == 1 and len(errors) == 1 and "never alone" in errors[0]
    written = listing(tmp_path / "out")
    assert len(written) == 10
    assert written[:5] == [f"talk.john.{suffix}" for suffix in ("rest.wav", "rttm", "srt", "txt", "wav")]
    assert soundfile.info("out/talk.john.wav").frames == soundfile.info("talk.flac").frames
    turns = read_annotation("out/talk.john.rttm")
    assert turns[0].start == pytest.approx(13.6, abs=0.3) and turns[-1].end == pytest.approx(19.2, abs=0.5)
    subtitles = (tmp_path / "out/talk.john.srt").read_text()
    assert subtitles.startswith("1\n00:00:13,") and "\njohn: " in subtitles and "new table" in subtitles
    assert "ferry" not in (tmp_path / "out/talk.john.txt").read_text()


def test_convert_writes_a_folder_that_loads(run, mini):
    assert run("convert", "mini", "-o", "hub")[:2] == (0, "hub: README.md, config.json, model.safetensors\n")
    assert PS4Extractor.from_pretrained("hub").num_parameters() == mini.num_parameters()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(tmp_path, pair, interruption):
    soundfile.write(tmp_path / "long.wav", np.tile(sum(pair[0]), 200), RATE)
    command = [sys.executable, "-m", "ps4_hf", "extract", "long.wav", *ENROLL, "--model", "mini", "-o", "out"]

    def listen():  # a shell's background job inherits a deaf ear for Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        while process.poll() is None and not any(path.stat().st_size > 1000 for path in tmp_path.glob("out/.*")):
            time.sleep(0.05)
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + interruption
    assert listing(tmp_path) == ["long.wav"]


def test_processes_share_the_files(tmp_path, pair):
    tiny_model().save_pretrained(tmp_path / "model")
    for index in range(5):
        audio.write(tmp_path / f"in/{index}.wav", sum(pair[0])[index * 100 : RATE])
    (tmp_path / "in/0.wav").write_text("broken")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv_backend=c10d"]
    command = ["-m", "ps4_hf", "extract", "in", *ENROLL, "--model", "model", "--device", "cpu", "-o", "out"]
    result = subprocess.run(
        [*launch, "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode and result.stderr.count("error: in/0.wav") == 1 and "exists already" not in result.stderr
    assert listing(tmp_path / "out") == [f"{index}.wav" for index in range(1, 5)]
    assert result.stdout.count("s of speech") == 4
