"""The five meeting corpora and lhotse's manifests, held against lhotse's own recipes."""

import gzip
import json
import runpy
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import soundfile
from support.meetings import TURNS, ami_files, built_rows, clock, digests, write_annotation, write_audio, write_meeting

from ps4_hf.annotations import read_annotation
from ps4_hf.corpus import build_corpus
from ps4_hf.corpus.sources import find_recordings

lhotse = pytest.importorskip("lhotse")
recipes = pytest.importorskip("lhotse.recipes")
COMPARED = ("speaker_ratio", "mixture_duration", "enrolment_speakers_duration", "ground_truth_transcript", "segments")


def renamed(ann, bob):
    return [replace(turn, speaker=ann if turn.speaker == "Ann" else bob) for turn in TURNS]


def link(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.symlink_to(source)


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    return {name: write_audio(folder / name, channels=int(name[0])) for name in ("1.wav", "8.wav", "8.flac")}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """What the same turns give from a plain folder."""
    folder = tmp_path_factory.mktemp("plain")
    write_meeting(folder / "source")
    build_corpus(folder / "source", folder / "corpus", format="folder", name="Talks")
    return [[row[column] for column in COMPARED] for row in built_rows(folder / "corpus")]


@pytest.fixture
def build(tmp_path):
    def run(format, source=tmp_path / "source", **options):
        report = build_corpus(
            source, tmp_path / "corpus", format=format, name="Talks", workers=1, overwrite=True, **options
        )
        return report, built_rows(tmp_path / "corpus")

    return run


def assert_rows(rows, expected, speakers, language):
    assert [[row[column] for column in COMPARED] for row in rows] == expected
    assert [(row["speaker"], row["gender"]) for row in rows[1:]] == speakers
    assert {row["language"] for row in rows} == {language}


def assert_agrees(manifests, source, format):
    theirs = [
        (s.recording_id, round(s.start, 3), round(s.end, 3), s.text)
        for m in manifests.values()
        for s in m["supervisions"]
    ]
    found = find_recordings(source, format, None, ()).recordings
    assert sorted((r.name, t.start, t.end, t.text) for r in found for t in r.annotate().turns) == sorted(theirs) != []


def test_aishell4(tmp_path, sounds, expected, build):
    source = tmp_path / "source"
    for part in ("train_L", "train_M", "train_S", "test"):
        link(sounds["8.flac"], source / part / f"wav/{part[-1]}_R003S01C02.flac")
        write_annotation(source / part / f"TextGrid/{part[-1]}_R003S01C02.TextGrid", renamed("001-F", "002-M"))
    assert_agrees(recipes.prepare_aishell4(source), source, "aishell4")
    (source / "train_M/TextGrid/M_R003S01C02.TextGrid").write_text('File type = "ooTextFile"\n"TextGrid"\n0\n')
    (source / "train_S/TextGrid/S_R003S01C02.TextGrid").unlink()
    report, rows = build("aishell4", parts=["train"], channel="3")
    assert_rows(rows, expected, [("001-F", "F"), ("002-M", "M")], "zh")
    assert "S_R003S01C02.flac: there is no TextGrid" in report.failures[0]
    assert "M_R003S01C02.TextGrid, line 3: the TextGrid is cut short" in report.failures[1]
    clip = soundfile.read(next((tmp_path / "corpus/Talks/mixtures").iterdir()), 99)[0]
    truth = soundfile.read(sounds["8.flac"], 99, 20 * 16_000)[0][:, 3]
    assert clip / abs(clip).max() == pytest.approx(truth / abs(truth).max(), abs=1e-3)
    assert "dev or test parts" in build("AISHELL-4", source / "test")[0].notes[0]


def test_alimeeting(tmp_path, sounds, expected, build):
    source = tmp_path / "source"
    for number, part in enumerate(["Train_Ali_far", "Eval_Ali/Eval_Ali_far", "Test_Ali/Test_Ali_far"]):
        link(sounds["8.wav"], source / part / f"audio_dir/R800{number}_M8004_MS801.wav")
        write_annotation(source / part / f"textgrid_dir/R800{number}_M8004.TextGrid", renamed("F_SPK1", "N_SPK2"))
    link(sounds["1.wav"], source / "Train_Ali_near/audio_dir/R0003_M0046_F_SPK0093.wav")
    assert_agrees(recipes.prepare_ali_meeting(source), source, "alimeeting")
    report, rows = build("alimeeting", parts=["Eval"])
    assert_rows(rows, expected, [("F_SPK1", "F"), ("N_SPK2", "U")], "zh")
    assert rows[0]["mixture_utterance"] == "Talks_R8001_M8004_mixture_20.00_34.00" and not report.failures


def write_dinners(source, sessions, microphones, sound, describe):
    for part, names in sessions.items():
        (source / "transcriptions" / part).mkdir(parents=True)
        for name in names:
            for microphone in microphones:
                link(sound, source / f"audio/{part}/{name}_{microphone}.wav")
            utterances = [{"session_id": name, "words": t.text, **describe(t)} for t in renamed("P05", "P06")]
            (source / f"transcriptions/{part}/{name}.json").write_text(json.dumps(utterances))


def test_chime6(tmp_path, sounds, expected, build):
    def describe(turn):
        times = {"start_time": clock(turn.start)[1:-1], "end_time": clock(turn.end)[1:-1]}
        return {"speaker": turn.speaker, "ref": "U02", "location": "kitchen", **times}

    source = tmp_path / "source"
    write_dinners(source, {"dev": ["S02", "S09"]}, ["U02.CH1", "U02.CH2", "P05"], sounds["1.wav"], describe)
    assert_agrees(recipes.prepare_chime6(source, dataset_parts=["dev"], normalize_text="none"), source, "chime6")
    path = source / "transcriptions/dev/S02.json"
    redacted = {"start_time": "0:00:42.10", "end_time": "0:00:42.90", "words": "[redacted]"}
    path.write_text(json.dumps([*json.loads(path.read_text()), redacted]))
    path.with_name("S09.json").write_text(json.dumps([redacted, {"start_time": "0:00:01.00"}]))
    report, rows = build("chime6")
    assert_rows(rows, expected, [("P05", "U"), ("P06", "U")], "en")
    assert report.repairs == {"entries without a speaker, set aside": 1}
    assert report.failures == [f"{path.with_name('S09.json')}, utterance 2: it has no end_time"]
    for channel, name in [(None, "U02.CH1"), ("1", "U02.CH2"), ("p05", "P05")]:
        assert find_recordings(source, "chime6", channel, ()).recordings[0].audio.name == f"S02_{name}.wav"
    assert "choose among P05, U02.CH1, U02.CH2" in find_recordings(source, "chime6", "U09.CH1", ()).failures[0]


def test_dipco(tmp_path, sounds, expected, build):
    def describe(turn):
        times = {
            f"{edge}_time": dict.fromkeys(["close-talk", "U01"], clock(getattr(turn, edge)))
            for edge in ("start", "end")
        }
        person = {"gender": "female", "nativeness": "native", "mother_tongue": "U.S. English"}
        return {"speaker_id": turn.speaker, **person, **times}

    sessions = {"dev": ["S02", "S04", "S05", "S09", "S10"], "eval": ["S01", "S03", "S06", "S07", "S08"]}
    microphones = [f"U0{array}.CH{channel}" for array in range(1, 6) for channel in range(1, 8)]
    write_dinners(tmp_path / "source", sessions, microphones, sounds["1.wav"], describe)
    assert_agrees(recipes.prepare_dipco(tmp_path / "source", normalize_text="none"), tmp_path / "source", "dipco")
    shutil.rmtree(tmp_path / "source/audio/eval")
    report, rows = build("dipco")
    assert_rows(rows[:3], expected, [("P05", "F"), ("P06", "F")], "en")
    assert len(rows) == 15 and not report.failures and "no audio are left out: S01, S03" in report.notes[0]


def test_ami_from_its_archive(tmp_path, sounds, expected, build):
    source = tmp_path / "source"
    for name in ("ES2002a.Mix-Headset", "ES2002a.Array1-01", "ES2002b.Array1-01", "ES2002c.Headset-0"):
        link(sounds["1.wav"], source / f"amicorpus/{name[:7]}/audio/{name}.wav")
    with zipfile.ZipFile(source / "ami_public_manual_1.6.2.zip", "w") as archive:
        broken = {"segments/ES2002b.A.segments.xml": b"<root>\n<segment"}
        for name, content in (ami_files("ES2002a") | broken).items():
            archive.writestr(name, content)
    before = digests(source)
    report, rows = build("ami")
    assert_rows(rows, expected, [("FEE1", "F"), ("MEE2", "M")], "en")
    assert report.notes == ["Microphones: Array1-01 in 2 meetings."] and digests(source) == before
    assert "ES2002c: it has no audio for a distant microphone; choose among Headset-0" in report.failures[0]
    assert "ES2002b.A.segments.xml, line 2: not valid XML" in report.failures[1]


def test_real_ami_keeps_every_segment_and_word(shared, tmp_path, sounds):
    manual = shared / "data/annotations/ami"
    link(manual, tmp_path / "manual")
    link(sounds["1.wav"], tmp_path / "EN2002a.Mix-Headset.wav")
    (recording,) = find_recordings(tmp_path, "ami", None, ["test"]).recordings
    turns = recording.annotate().turns
    segments = [s for path in manual.glob("segments/EN2002a.*") for s in ElementTree.parse(path).iter("segment")]
    words = [
        w for path in manual.glob("words/EN2002a.*") for w in ElementTree.parse(path).iter("w") if not w.get("punc")
    ]
    assert sorted(turn.span for turn in turns) == sorted(
        (float(s.get("transcriber_start")), float(s.get("transcriber_end"))) for s in segments
    )
    assert sorted(word.text for turn in turns for word in turn.words) == sorted(w.text.replace("_", "") for w in words)


def test_manifests(tmp_path, sounds, expected, build):
    recording, supervisions = lhotse.Recording.from_file(sounds["8.wav"], "talk"), []
    for turn in TURNS:  # split in two, as recipes do at a full stop
        words, half = turn.text.split(), turn.duration / 2
        for start, part in [(turn.start, words[:3]), (turn.start + half, words[3:])]:
            known = {"speaker": turn.speaker, "language": "German", "gender": "f", "channel": recording.channel_ids}
            supervisions.append(
                lhotse.SupervisionSegment(f"{turn.speaker}{start}", "talk", start, half, text=" ".join(part), **known)
            )
    piped = replace(
        recording, id="piped", sources=[lhotse.AudioSource("command", [0], f"touch {tmp_path}/ran")], channel_ids=[0]
    )
    (tmp_path / "source").mkdir()
    lhotse.RecordingSet.from_recordings([recording, piped]).to_file(tmp_path / "source/x_recordings_train.jsonl.gz")
    listed = lhotse.SupervisionSet.from_segments(
        [*supervisions, replace(supervisions[0], id="p", recording_id="piped")]
    )
    listed.to_file(tmp_path / "source/x_supervisions_train.jsonl.gz")
    for source in (tmp_path / "source", tmp_path / "source/x_supervisions_train.jsonl.gz"):
        report, rows = build("lhotse", source, language="de", parts=["train"])
        assert_rows(rows, expected, [("Ann", "F"), ("Bob", "F")], "de")
        assert "piped: its audio is a command" in report.failures[0] and not (tmp_path / "ran").exists()

    whole = replace(recording.to_cut(), supervisions=[replace(s, language="English") for s in supervisions])
    whole.cut_into_windows(15).to_file(tmp_path / "cuts.jsonl")
    assert_rows(build("lhotse", tmp_path / "cuts.jsonl")[1], expected, [("Ann", "F"), ("Bob", "F")], "en")
    (tmp_path / "cuts.jsonl").write_text('{"id": 1}\n')
    with pytest.raises(ValueError, match=r"cuts\.jsonl: lhotse can't read it"):
        build("lhotse", tmp_path / "cuts.jsonl")


def test_files_past_the_size_limit_are_refused_even_if_they_are_packed(tmp_path, sounds, monkeypatch):
    for module in ("annotations.entries", "corpus.sources.manifests"):
        monkeypatch.setattr(f"ps4_hf.{module}.MAX_BYTES", 1 << 20)
    blank = b" " * (1 << 20)
    (tmp_path / "cuts.jsonl").write_bytes(blank + b"\n")
    (tmp_path / "cuts.jsonl.gz").write_bytes(gzip.compress(blank + b"\n"))
    for name in ("cuts.jsonl", "cuts.jsonl.gz"):
        with pytest.raises(ValueError, match=f"{name}: it holds more than the limit of 1 MB"):
            find_recordings(tmp_path / name, "lhotse", None, ())
    (tmp_path / "cuts.jsonl.gz").write_bytes(gzip.compress(b"{}")[:-9])
    with pytest.raises(ValueError, match=r"cuts\.jsonl\.gz: the archive is damaged"):
        find_recordings(tmp_path / "cuts.jsonl.gz", "lhotse", None, ())

    link(sounds["1.wav"], tmp_path / "ES2002a.Array1-01.wav")
    with zipfile.ZipFile(tmp_path / "ami_public_manual_1.6.2.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in ami_files("ES2002a").items():
            archive.writestr(name, content + blank if "words" in name else content)
    (recording,) = find_recordings(tmp_path, "ami", None, ()).recordings
    with pytest.raises(ValueError, match=r"ES2002a\.A\.words\.xml: it holds more than the limit"):
        recording.annotate()
    (tmp_path / "talk.eaf").write_bytes(b"<ANNOTATION_DOCUMENT/>" + blank)
    with pytest.raises(ValueError, match=r"talk\.eaf: it holds more than the limit"):
        read_annotation(tmp_path / "talk.eaf")


def test_manifests_with_a_channel_for_each_speaker(tmp_path, sounds):
    together = lhotse.Recording.from_file(sounds["8.wav"], "together")
    files = [lhotse.AudioSource("file", [channel], str(sounds["1.wav"])) for channel in (0, 1)]
    recordings = [together, replace(together, id="headsets", sources=files, channel_ids=[0, 1])]
    lhotse.RecordingSet.from_recordings(recordings).to_file(tmp_path / "recordings.jsonl")
    turns = [lhotse.SupervisionSegment(f"{r.id}{c}", r.id, 0, 9, c, speaker=str(c)) for r in recordings for c in (0, 1)]
    lhotse.SupervisionSet.from_segments(turns).to_file(tmp_path / "supervisions.jsonl")
    found = find_recordings(tmp_path, "lhotse", None, ())
    assert [(recording.name, recording.channel) for recording in found.recordings] == [("together", None)]
    assert "headsets: its speakers are on different channels" in found.failures[0]


def test_the_scripts_rebuild_and_publish_the_training_parts(tmp_path, sounds, hub, monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[2] / "dataset_scripts" / script), run_name="__main__")

    for part in ("train_L", "test"):
        link(sounds["8.flac"], tmp_path / f"source/{part}/wav/{part}.flac")
        write_annotation(tmp_path / f"source/{part}/TextGrid/{part}.TextGrid")
    run("build_real_ps4.py", "--aishell4", tmp_path / "source", "-o", tmp_path / "corpus")
    assert {row["mixture_utterance"][:17] for row in built_rows(tmp_path / "corpus", "AISHELL-4")} == {
        "AISHELL-4_train_L"
    }
    run("publish_real_ps4.py", "tester/rebuilt", "--folder", tmp_path / "corpus")
    card = hub.repo("tester/rebuilt", "dataset").files()["README.md"].decode()
    assert "config_name: AISHELL-4" in card and "| AISHELL-4 | train | zh" in card and "## Sources" in card
