"""`ps4 corpus build` on folders of recordings."""

import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
import soundfile
import typer
from support.meetings import (
    RATE,
    TURNS,
    assert_clip,
    built_rows,
    digests,
    write_annotation,
    write_audio,
    write_meeting,
)
from typer.testing import CliRunner

from ps4_hf import audio, load_dataset
from ps4_hf.cli import corpus as command
from ps4_hf.corpus import NothingBuilt, Rules
from ps4_hf.data.checking import check
from ps4_hf.data.labels import read_overlaps
from ps4_hf.data.rows import refuse

MIXTURE = "Talks/mixtures/Talks_standup_mixture_20.00_34.00.wav"


def test_the_layout_rows_and_clips(source, build, tmp_path):
    report, corpus = build(), tmp_path / "corpus"
    assert (report.rows, report.mixtures, report.enrollments, report.failures) == (3, 1, 3, [])
    assert sorted(name for name in digests(corpus) if ".build/" not in name) == [
        "README.md",
        "Talks/TRAIN/Talks_meta.csv",
        "Talks/TRAIN/json/Talks/no_overlap_segments.json",
        "Talks/TRAIN/json/Talks/overlap_records.json",
        "Talks/TRAIN/json/Talks/overlap_statistics.json",
        "Talks/TRAIN/target_activity_segments.jsonl",
        "Talks/build.json",
        "Talks/enrolment_speakers/Talks_standup_Ann_0.50_6.50.wav",
        "Talks/enrolment_speakers/Talks_standup_Ann_13.50_19.50.wav",
        "Talks/enrolment_speakers/Talks_standup_Bob_7.00_13.00.wav",
        "Talks/mapping.csv",
        "Talks/metadata.parquet",
        MIXTURE,
    ]
    bob = load_dataset(corpus, "Talks", split="train", cache_dir=tmp_path / "cache")[2]
    assert_clip(bob.pop("mixture")["path"], source / "standup.wav", 20, 34)
    assert_clip(bob.pop("enrollment")["path"], source / "standup.wav", 7, 13)
    ids = ["Talks_standup_mixture_20.00_34.00", "Talks_standup_Bob_7.00_13.00"]
    assert list(bob.values()) == [
        [[2, 14]],
        *ids,
        "Talks",
        "en",
        2,
        "Bob",
        "U",
        0.8571,
        0.5714,
        6,
        8,
        14,
        TURNS[4].text,
    ]
    records = read_overlaps(corpus / "Talks/TRAIN/json/Talks/overlap_records.json", "Talks", refuse)
    assert records(ids[0], "Bob") == [[2, 14]]
    assert (check(corpus).problems, check(corpus).notes) == ([], [])


@pytest.mark.parametrize("suffix", [".stm", ".TextGrid", ".vtt", ".rttm", ".srt", ".json", ".txt"])
def test_every_annotation_format(source, build, tmp_path, suffix):
    build("from-csv")
    (source / "standup.csv").unlink()
    write_annotation(source / f"standup.transcript{suffix}")
    build()
    untranscribed = {"ground_truth_transcript": ""} if suffix == ".rttm" else {}
    assert built_rows(tmp_path / "corpus") == [row | untranscribed for row in built_rows(tmp_path / "from-csv")]


def test_channels_rates_and_lossy_audio(source, build, tmp_path):
    recording = write_audio(source / "standup.wav", channels=2)
    for channel in (None, 1):
        build(channel=channel, overwrite=True)
        assert_clip(tmp_path / "corpus" / MIXTURE, recording, 20, 34, channel)
    with pytest.raises(NothingBuilt) as caught:
        build(channel=2, overwrite=True)
    assert "standup.wav: there is no channel 2" in caught.value.report.failures[0]
    recording.unlink()
    for name in ("standup.mp3", "standup.flac"):
        seconds = np.arange(43 * 22050) / 22050
        soundfile.write(source / name, 0.5 * np.sin(2 * np.pi * (100 + 5 * seconds) * seconds), 22050)
        build(overwrite=True)
        clip, truth = soundfile.read(tmp_path / "corpus" / MIXTURE)[0], audio.read(source / name)[20 * RATE : 34 * RATE]
        assert np.corrcoef(clip, truth)[0, 1] > 0.999


def test_silent_clips_are_removed(source, build, tmp_path):
    samples = soundfile.read(source / "standup.wav")[0]
    samples[: 13 * RATE] = 0.01  # an offset is no sound
    soundfile.write(source / "standup.wav", samples, RATE)
    report = build()
    assert (
        report.filters["silent enrollments, removed"] == 2 and report.filters["targets without an enrollment, removed"]
    )
    assert [row["enrolment_speakers_utterance"] for row in built_rows(tmp_path / "corpus")] == [
        "Talks_standup_Ann_13.50_19.50"
    ]
    samples[20 * RATE :] = 0
    soundfile.write(source / "standup.wav", samples, RATE)
    with pytest.raises(NothingBuilt, match="lower --silence-db from -70") as caught:
        build("other")
    assert caught.value.report.filters["silent mixtures, removed"] == 1 and not (tmp_path / "other").exists()


def test_awkward_names_stay_text(build, tmp_path):
    names = {"Ann": "../../Ann Lee", "Bob": "=Bob/R&D"}
    write_meeting(
        tmp_path / "source/week 1", "a [b]", [replace(t, speaker=names[t.speaker], text=f"- {t.text}") for t in TURNS]
    )
    build()
    assert {path.parent.name for path in (tmp_path / "corpus").rglob("*.wav")} == {"mixtures", "enrolment_speakers"}
    assert built_rows(tmp_path / "corpus")[2]["speaker"] == "'=Bob/R&D"
    loaded = load_dataset(tmp_path / "corpus", split="train", cache_dir=tmp_path / "cache")[2]
    assert (loaded["speaker"], loaded["segments"]) == (names["Bob"], [[2, 14]])
    assert loaded["ground_truth_transcript"] == f"- {TURNS[4].text}"


def test_one_file_for_many_recordings(build, tmp_path):
    lines = []
    for name, turns in [("a", TURNS), ("b", TURNS[1:])]:
        write_audio(tmp_path / f"source/{name}.wav")
        lines.append(write_annotation(tmp_path / f"{name}.rttm", turns).read_text())
    (tmp_path / "source/all.rttm").write_text("".join(lines))
    report = build()
    assert (report.rows, report.failures) == (3 + 2, [])


def test_files_without_speakers_yield_to_one_with_them(source, build):
    write_annotation(source / "standup.rttm")
    (source / "standup.csv").write_text("start,end,text\n0,1,hello\n")
    (source / "standup.vtt").write_text("WEBVTT\n\n00:00.000 --> 00:01.000\nhello\n")
    assert build().filters["rows without a transcript, kept"] == 3


def test_stray_files_are_no_failures(source, build):
    (source / "standup.csv").unlink()
    write_annotation(source / "standup.labels.txt")
    for name in ("notes.txt", "standup.txt"):
        (source / name).write_bytes("Caf\xe9 at 10\n10 20 chairs\n".encode("latin-1"))
    (source / "info.json").write_text('{"speaker": "Ann", "start": "Monday"}')
    (source / "standup.info.json").write_text("{not even JSON")
    (source / "standup.json").write_text('{"segments": [{"start": 0, "end": 1, "text": "hello"}]}')
    (source / "trailer.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nhello\n")
    report = build()
    assert (report.rows, report.failures) == (3, [])


@pytest.mark.parametrize("suffix", [".json", ".srt", ".txt"])
def test_a_damaged_annotation_is_not_passed_over(source, build, suffix):
    write_meeting(source, "review", suffix=".txt")
    damaged = write_annotation(source / f"review{suffix}")
    damaged.write_text(damaged.read_text().replace("13", "1x3", 1))
    (failure,) = build().failures
    assert failure.startswith(f"{damaged}, line ")


def test_signs_in_a_transcript_stay(build, tmp_path):
    said = "we sold 5 < 7 boxes and then 9 > 8 of them"
    write_meeting(tmp_path / "source", turns=[replace(turn, text=f"{said} <sil>") for turn in TURNS])
    build()
    assert {row["ground_truth_transcript"] for row in built_rows(tmp_path / "corpus")} == {said}


@pytest.mark.parametrize(
    ("rules", "remedy"),
    [
        ({"min_overlap": 9}, "lower --min-overlap from 9"),
        ({"min_duration": 20}, "lower --min-duration from 20"),
        ({"max_run": 10}, "raise --max-run from 10"),
        ({"max_duration": 6}, "raise --max-duration from 6"),
        ({"min_speaker_ratio": 0.9}, "lower --min-speaker-ratio from 0.9"),
        ({"min_enrollment": 20}, "lower --min-enrollment from 20"),
        ({"min_words": 50}, "lower --min-words from 50"),
        ({"silence_db": -3}, "lower --silence-db from -3"),
        ({"rule": "overlaps"}, "add word times or --no-transcripts"),
    ],
)
def test_the_flag_that_removed_every_row_is_named(source, build, rules, remedy):
    with pytest.raises(NothingBuilt, match=remedy) as caught:
        build(rules=Rules(**rules))
    assert "max_duration" in rules or str(caught.value).count(" --") == 1


def test_no_flag_is_blamed_where_nobody_overlaps(build, tmp_path):
    write_meeting(tmp_path / "source", turns=TURNS[:4])
    with pytest.raises(NothingBuilt, match="no two speakers' turns overlap"):
        build()


def test_bad_recordings_are_named_and_the_rest_built(source, tmp_path):
    write_meeting(source, "typo")
    (source / "typo.csv").write_text("speaker,start,end\nAnn,1,2\nBob,5,four\n")
    cut_short = write_meeting(source, "short")
    cut_short.write_bytes(cut_short.read_bytes()[:50_000])
    write_audio(source / "bare.wav", 1)
    write_annotation(source / "orphan.vtt")
    result = CliRunner().invoke(
        command.app, [str(source), "--name", "Talks", "-o", str(tmp_path / "c"), "--workers", "1"]
    )
    assert result.exit_code == 1 and len(built_rows(tmp_path / "c")) == 3
    assert "3 rows from 1 mixtures" in result.stdout and "1  stretches with too little overlap" in result.stdout
    assert [line.removeprefix(f"error: {source}/")[:42] for line in result.stderr.splitlines()] == [
        "orphan.vtt: there is no recording of this ",
        "bare.wav: there is no annotation of this n",
        "short.wav: the file is truncated after 1.6",
        "typo.csv, line 3: 'four' is not a time: wr",
    ]


def test_every_rule_is_an_option_with_its_true_default():
    helps = {option.name: option.help for option in typer.main.get_command(command.app).params}
    for field in fields(Rules):
        stated = field.default if isinstance(field.default, str) else f"{field.default or 0:g}"
        assert field.default in (None, True) or f"[default: {stated}]" in helps[field.name]
        assert field.name in helps


def test_the_command_imports_none_of_the_slow_libraries(source, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "ps4_hf", "corpus", "build", source, "--language", "English"]
    done = subprocess.run([*command, "--name", "T", "-o", tmp_path / "c"], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported and not imported & {"torch", "transformers", "datasets"}


def test_subsets_share_a_corpus_even_inside_the_source(source, build):
    build("source/corpus")
    assert not build("source/corpus", name="More", language="de").failures
    card = (source / "corpus/README.md").read_text()
    assert "config_name: Talks" in card and "config_name: More" in card and "| Total" in card


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "../up"}, "the name '../up'"),
        ({"name": "all"}, "the name 'all'"),
        ({"format": "icsi"}, "must be one of ami, aishell4"),
        ({"format": "chime6"}, "no recordings were found; the corpus has files such as"),
        ({"language": "Klingon"}, "a code such as"),
        ({"channel": "left"}, "must be a number"),
        ({"parts": ["train"]}, "no part 'train'"),
        ({"validation": 1}, "leaves none to train on"),
        ({"validation": 1.5}, "a fraction below 1"),
        ({"hold_out": ["x"]}, "no recording named 'x'"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_wrong_requests_write_nothing(source, build, tmp_path, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        build(**options)
    assert not (tmp_path / "corpus").exists()


def test_real_excerpts(shared, build, tmp_path):
    folder = shared / "data/meetings/ami"
    report = build(source=folder, rules=Rules(min_overlap=1, min_duration=2, min_enrollment=1.5, min_words=2))
    rows = built_rows(tmp_path / "corpus")
    assert report.recordings == 13 and not report.failures and len(rows) >= 10
    assert not check(tmp_path / "corpus").problems
    for row in rows:
        _, meeting, _, start, end = row["mixture_utterance"].split("_")
        assert_clip(
            tmp_path / f"corpus/Talks/mixtures/{row['mixture_utterance']}.wav",
            folder / f"{meeting}.flac",
            float(start),
            float(end),
        )
        words = [line.split("\t") for line in (folder / f"{meeting}.words.tsv").read_text().splitlines()[1:]]
        said = [
            w for who, a, b, w in words if who == row["speaker"] and float(start) <= float(a) and float(b) <= float(end)
        ]
        assert list(filter(str.isalnum, row["ground_truth_transcript"])) == list(filter(str.isalnum, "".join(said)))
