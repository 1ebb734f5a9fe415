"""`ps4 extract`, `ps4 demo` and `ps4 convert` as users run them."""

import os
import re
import signal
import subprocess
import sys
import time

import av
import numpy as np
import pytest
import soundfile
import soxr
from support.conversations import conversation
from support.models import RATE, agreement, tiny_model, voice

from ps4_hf import PS4Extractor, audio
from ps4_hf.annotations import read_annotation
from ps4_hf.extraction.enrollment import span_of
from ps4_hf.pretrained import VOICES_FOLDER

ENROLL = ("--enroll", VOICES_FOLDER / "ljspeech" / "enrollment.flac")


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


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


def test_a_rerun_of_a_batch_does_what_is_left_but_never_passes_old_outputs_off_as_new(run, tmp_path, pair):
    command = "extract", "in", *ENROLL, "--no-mute", "-o", "out"
    audio.write("in/a.wav", sum(pair[0])[:RATE])
    assert run(*command)[0] == 0
    audio.write("in/b.wav", sum(pair[0])[:RATE])
    code, printed, errors = run(*command)
    assert code == 1 and "out/a.wav" not in printed and "out/b.wav" in printed
    assert errors[0].startswith("Recordings whose outputs exist already: 1 of 2")
    assert run(*command, "--model", "not-loaded.pt")[:2] == (1, "")

    refusal = "error: out/a.wav: it exists already; pass --overwrite to replace it"
    code, _, errors = run(*command, "--activity")  # which the first runs didn't write
    assert code == 1 and refusal in errors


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
    assert [line.split(": ")[1] for line in errors] == ["in/cut.wav", "in/empty.mp3", "gone.wav", "in/late nan.wav"]
    assert listing(tmp_path / "out") == ["in/a.flac.wav", "in/a.wav.wav", "in/day 2/[b].v1.wav"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--enroll", "ann=0-3", "--enroll", "3-5"), "name this one too"),
        (("--enroll", "ann="), "write a name"),
        (("--enroll", "0-3", "--speakers", "2"), "name the enrolled person"),
        (("--enroll", "0:02-1:30"), "mix.wav: it ends at 0:05.5"),
        (("--channel", "2"), "mix.wav: there is no channel 2; it has 1"),
        (("-o", "voice.wav"), "-o must name a folder"),
        ((*ENROLL, "--latency", "1"), "--latency is for live extraction"),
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


def test_mistakes_are_found_before_the_heavy_imports(run, tmp_path):
    (tmp_path / "mix.voice.wav").touch()
    (tmp_path / "mix.csv").write_text("speaker,start,end\nann,0,3\n")
    (tmp_path / "crowd.csv").write_text("speaker,start,end\n" + "".join(f"s{n},0,3\n" for n in range(101)))
    soundfile.write("cd.wav", np.zeros(4 * 44100), 44100)
    mistakes = {
        "extract gone.wav --enroll 0-3": "gone.wav: No such file",
        "extract mix.wav --enroll 0-3": "mix.voice.wav: it exists already",
        "extract mix.wav --enroll 0-3 --enroll gone.wav -o out": "gone.wav: No such file",
        "extract mix.wav --enroll 3-1 -o out": "end after it starts",
        "extract mix.wav --enroll 12:03 -o out": "write its start and its end",
        "extract mix.wav --enroll 0-3 -o cd.wav/a.wav": "cd.wav is not a folder",
        "extract cd.wav --enroll 0-3 -o a.opus --keep-rate": "a.opus: this format can't hold audio at 44100 Hz",
        "extract mix.wav --rttm mix.csv --speaker bob": "there is no speaker 'bob'; it has ann",
        "extract mix.wav --rttm mix.csv --enroll 0-3": "--speaker NAME",
        "extract mix.wav --rttm crowd.csv": "101 speakers, and the limit is 100",
        "export -o cd.wav/a.onnx": "cd.wav is not a folder",
        "convert -o cd.wav/a": "cd.wav is not a folder",
    }
    script = """
import sys
from ps4_hf.cli import main
for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as end:
        print(end.code, "torch" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script, *mistakes], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == ["1 False"] * len(mistakes)
    for line, cause in zip(result.stderr.splitlines(), mistakes.values(), strict=True):
        assert cause in line


def test_spans_as_people_type_them():
    dashes = ["-", " - ", "\u2013", "\u2212", "--", " --> ", "..", "~", "\uff5e", " TO "]
    others = ["[723.00-735.00]", "from 12min 3sec to 12min 15sec", "12\uff1a03\uff0d12\uff1a15", "'12:03-12:15'"]
    for text in [*(f"12:03{dash}12:15" for dash in dashes), *others, "723..735", "00:12:03,000 --> 00:12:15,000"]:
        assert span_of(text) == (723, 735), text
    assert span_of(".5-3") == (0.5, 3)
    assert span_of("2024-01.wav") is span_of("1-2.m4a") is span_of("take 1-2") is None


def test_paths_as_people_paste_them(run, tmp_path, monkeypatch, pair):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    names = ["my réunion 会议.wav", "-dash.wav", "'quoted'"]
    for name in names:
        soundfile.write(tmp_path / name, sum(pair[0])[:RATE], RATE, format="WAV")
    audio.write("home/her.wav", pair[1][0][: 2 * RATE])
    code, _, errors = run("extract", "--enroll=~/her.wav", "-o", "~/out", "--", f'"{tmp_path / names[0]}"', *names[1:])
    assert (code, errors) == (0, [])
    assert listing(tmp_path / "home/out") == ["'quoted'.wav", "-dash.wav", names[0]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_in_an_old_encoding(run):
    name = os.fsdecode(b"caf\xe9.wav")
    os.rename("mix.wav", name)
    code, printed, _ = run("extract", name, *ENROLL, "--activity")
    assert code == 0 and printed.startswith("caf\\udce9.voice.wav: ")
    assert read_annotation(name.replace(".wav", ".voice.rttm"))[0].recording == "caf\ufffd"


def test_no_output_replaces_another(run, tmp_path, pair):
    for name in ("in/a.rest.wav", "in/a.wav"):
        audio.write(name, sum(pair[0])[:RATE])
    code, _, errors = run("extract", "in", "--enroll", "0-1", "--rest", "--overwrite", "-o", "out")
    assert code == 1 and len(errors) == 1 and "a.rest.wav: two outputs would have this name" in errors[0]
    (tmp_path / "mix.csv").write_text("speaker,start,end\nAnn,0,4\nann,2,5\n")  # one file on macOS and Windows
    assert "two outputs" in run("extract", "mix.wav", "--rttm", "mix.csv")[2][0]


def test_one_diarization_for_many_recordings(run, tmp_path, pair):
    lines = []
    for recording, file, name in [("a", "a.wav", "Zoë_B"), ("b", "B.mic1.wav", "Zoë_B"), ("c", "c.wav", "someone")]:
        audio.write(f"in/{file}", pair[0][0][:RATE])
        lines.append(f"SPEAKER {recording} 1 0 1 <NA> <NA> {name} <NA> <NA>\n")
    (tmp_path / "all.rttm").write_text("".join(lines), encoding="utf-8")
    code, _, errors = run("extract", "in", "--rttm", "all.rttm", "--speaker", " zoe\u0308 b", "-o", "out")
    assert code == 1 and len(errors) == 1 and "it has someone" in errors[0]
    assert listing(tmp_path / "out") == ["B.mic1.Zoë_B.wav", "a.Zoë_B.wav"]


def test_a_read_only_folder(run, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)  # root may write anywhere
    code, _, errors = run("extract", "mix.wav", *ENROLL)
    assert (code, errors) == (1, ["error: mix.voice.wav: its folder is read-only; choose another output with -o"])


@pytest.mark.parametrize("command", ["extract mix.wav --enroll 0-3 -o out.wav", "convert mini -o out"])
def test_a_full_disk(run, tmp_path, command):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (100, 50_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            code, _, errors = run(*command.split())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert code == 1 and len(errors) == 1 and re.match(r"error: \S*out(\.wav)?: ", errors[0])
        assert [path.name for path in tmp_path.iterdir()] == ["mix.wav"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_an_output_that_is_full_or_cannot_show_a_name():
    script = "from ps4_hf.cli.errors import reporting\nwith reporting(): print('\\u4f1a')"
    command, options = [sys.executable, "-c", script], {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    assert subprocess.check_output(command, **options) == b"\\u4f1a\n"
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False, **options)
    assert (result.returncode, result.stderr) == (1, "error: [Errno 28] No space left on device\n")


def test_everyone_with_text_and_times(run, tmp_path):
    parts = [voice("ljspeech"), np.zeros(8 * RATE, np.float32), voice("john")]
    audio.write("talk.flac", soxr.resample(np.concatenate(parts), RATE, 22050), 22050)
    (tmp_path / "talk.csv").write_text("Speaker;Start;End\n../lj;0;5,6\njohn;0:13.6;0:19.2\nnever alone;1;1,3\n")
    extras = ["--transcribe", "--whisper-model", "openai/whisper-tiny", "--activity", "--rest", "--keep-rate"]
    code, _, errors = run("extract", "talk.flac", "--rttm", "talk.csv", *extras, "-o", "out")
    assert code == 0 and "never alone hardly talks alone, so their turns are kept as recorded" in errors[0]
    written = listing(tmp_path / "out")
    assert len(written) == 18
    assert written[:5] == [f"talk.john.{suffix}" for suffix in ("rest.wav", "rttm", "srt", "txt", "wav")]
    assert soundfile.info("out/talk.john.wav").frames == soundfile.info("talk.flac").frames
    turns = read_annotation("out/talk.john.rttm")
    assert turns[0].start == pytest.approx(13.6, abs=0.3) and turns[-1].end == pytest.approx(19.2, abs=0.5)
    subtitles = (tmp_path / "out/talk.john.srt").read_text()
    assert subtitles.startswith("1\n00:00:13,") and "\njohn: " in subtitles and "new table" in subtitles
    assert "ferry" not in (tmp_path / "out/talk.john.txt").read_text()


def test_convert_writes_a_folder_that_loads(run, mini):
    assert run("convert", "mini", "-o", "hub")[:2] == (0, "hub: the model, its code and its card\n")
    assert PS4Extractor.from_pretrained("hub").num_parameters() == mini.num_parameters()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(tmp_path, pair, interruption):
    soundfile.write(tmp_path / "long.wav", np.tile(sum(pair[0]), 100), RATE)
    (tmp_path / "long.csv").write_text("speaker,start,end\nann,0,550\n")
    command = [
        sys.executable,
        "-m",
        "ps4_hf",
        "extract",
        "long.wav",
        "--rttm",
        "long.csv",
        "--model",
        "mini",
        "-o",
        "out",
    ]

    def listen():  # a shell's background job inherits a deaf ear for Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        while process.poll() is None and not any(path.stat().st_size > 1000 for path in tmp_path.glob("out/.*/.*")):
            time.sleep(0.05)
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + interruption
    assert listing(tmp_path) == ["long.csv", "long.wav"]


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


def test_a_meeting_with_nothing_else_given(run, tmp_path):
    audio.write("talk.wav", conversation(("john", 0), ("ljspeech", 6.5))[0])
    code, printed, _ = run("extract", "talk.wav", "--speakers", "2", "--activity", "-o", "out")
    assert code == 0 and printed.startswith("out/talk.speaker_1.wav: ")
    assert [turn.speaker for turn in read_annotation("out/talk.rttm")] == ["speaker_1", "speaker_2"]
    assert "exists already" in run("extract", "talk.wav", "-o", "out")[2][0]
    assert run("extract", "talk.wav", "--speakers", "1", "--activity", "--overwrite", "-o", "out")[0] == 0
    assert listing(tmp_path / "out") == ["talk.rttm", "talk.speaker_1.rttm", "talk.speaker_1.wav"]


def test_people_by_name(run, tmp_path, mini, pair):
    audio.write("a=b.wav", pair[1][1])
    assert run("extract", "mix.wav", "--enroll", f"Ann={ENROLL[1]}", "--enroll", "bob=a=b.wav", "-o", "out")[0] == 0
    assert run("extract", "mix.wav", "--enroll", "a=b.wav", "--speaker", "john", "-o", "out")[0] == 0
    assert listing(tmp_path / "out") == ["mix.Ann.wav", "mix.bob.wav", "mix.john.wav"]
    for name, clip in [("Ann", ENROLL[1]), ("bob", "a=b.wav"), ("john", "a=b.wav")]:
        assert agreement(audio.read(f"out/mix.{name}.wav"), mini.extract("mix.wav", clip)) > 35


def test_a_choice_of_sound_tracks_or_channels_is_announced(run, pair, caplog):
    with av.open("film.mkv", "w") as container:
        streams = [container.add_stream("pcm_s16le", rate=RATE, layout="mono") for _ in pair[0]]
        for stream, language in zip(streams, ["eng", "deu"], strict=True):
            stream.metadata["language"] = language
        for stream, source in zip(streams, pair[0], strict=True):
            frame = av.AudioFrame.from_ndarray(source[None], "flt", "mono")
            frame.rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame) + stream.encode(None))
    assert run("extract", "film.mkv", "--enroll", "0-4", "--track", "2")[0] == 0 and not caplog.text
    first, second = (agreement(audio.read("film.voice.wav"), source) for source in pair[0])
    assert first < 0 < 10 < second
    run("extract", "film.mkv", "--enroll", "0-4", "--overwrite")
    assert "using sound track 1 of 2 (1: eng, 2: deu); choose another with --track" in caplog.text
    soundfile.write("stereo.wav", np.stack([pair[0][0], -pair[0][0]], axis=1), RATE)
    _, printed, _ = run("extract", "stereo.wav", *ENROLL, "--rest")
    assert "2 channels mixed, an inverted one turned over" in printed
    assert agreement(audio.read("stereo.voice.wav"), pair[0][0]) > 15
    assert soundfile.info("stereo.voice.rest.wav").channels == 2


def test_a_rerun_after_kill_9_finishes_everything(run, tmp_path):
    """The process dies when one file is in its place, and those that belong with it are not yet."""
    script = """
import os, signal
from ps4_hf.cli import main
link = os.link
def dying(source, target):
    link(source, target)
    if ".ready" in str(source):
        os.kill(os.getpid(), signal.SIGKILL)
os.link = dying
main()
"""
    arguments = ["extract", "mix.wav", "--enroll", "0-3", "--activity", "--rest", "-o", "out"]
    killed = subprocess.run([sys.executable, "-c", script, *arguments, "--model", "mini"], check=False)
    assert killed.returncode == -signal.SIGKILL and len(list(tmp_path.glob("out/mix*"))) == 1
    run(*arguments)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["mix.rest.wav", "mix.rttm", "mix.wav"]
