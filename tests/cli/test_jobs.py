"""Which files of a folder are extracted, and which are named as left out."""

from pathlib import Path

import pytest

from ps4_hf.cli.jobs import list_jobs


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for path in (Path("in", name) for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"minutes" if path.suffix == ".txt" else bytes(100))

    return make


def names(paths):
    return {path.relative_to("in").as_posix() for path in paths}


@pytest.mark.parametrize("output", [None, Path("out")])
def test_an_output_needs_a_recording_beside_it(make, output):
    recordings = {"call.wav", "x.mp3", "x.wav", "camera.MTS", "my.voice.memo.wav", "lone.voice.wav"}
    recordings |= {"call.voice.mp3", "call.voiceover.wav", "day/call.voice.wav"}
    outputs = {"call.voice.wav", "call.voice.Ann.rest.wav", "x.mp3.voice.wav", "my.voice.memo.voice.wav"}
    make(*recordings, *outputs, "notes.txt", "dictation.dss", ".hidden.wav")
    listed = list_jobs([Path("in")], output, one_voice=True)
    assert names(job.recording for job in listed.jobs) == recordings
    assert names(path for path, _ in listed.earlier_outputs) == outputs
    assert listed.left_out == [(Path("in/dictation.dss"), "not an audio or video file, or a truncated one")]


@pytest.mark.parametrize("output", [None, Path("in/out")])
def test_a_rerun_has_the_same_jobs(make, output):
    make("a.wav", "a.mp3", "day/b.voice.memo.flac")
    first = list_jobs([Path("in")], output, one_voice=True)
    make(*names(job.output for job in first.jobs))
    second = list_jobs([Path("in")], output, one_voice=True)
    assert second.jobs == first.jobs and len(second.earlier_outputs) == 3


def test_a_named_file_is_never_left_out(make):
    make("a.wav", "a.voice.wav")
    listed = list_jobs([Path("in"), Path("in/a.voice.wav")], None, one_voice=True)
    assert len(listed.jobs) == 2 and not listed.earlier_outputs


def test_a_folder_without_recordings_says_what_it_holds(make):
    make("dictation.dss")
    with pytest.raises(ValueError, match=r"no recordings in this folder .*dictation\.dss: not an audio"):
        list_jobs([Path("in")], None, one_voice=True)
