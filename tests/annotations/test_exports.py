"""What meeting tools, recognizers and editors export."""

import json

import pytest
from support.meetings import clock

from ps4_hf.annotations import read_annotation, recording_turns
from ps4_hf.annotations.timeline import Turn


def said(path):
    return [f"{turn.speaker}|{turn.text}" for turn in read_annotation(path)]


def subtitles(path, payloads):
    cues = [f"{n + 1}\n{clock(n)} --> {clock(n + 1)}\n{payload}\n" for n, payload in enumerate(payloads)]
    path.write_text("\n".join(["WEBVTT\n", *cues] if path.suffix == ".vtt" else cues), encoding="utf-8")
    return path


@pytest.mark.parametrize("name", ["a.vtt", "a.srt"])
@pytest.mark.parametrize(
    ("payloads", "expected"),
    [
        (["Ann: So", "we", "are", "late.", "Bob: Ok."], ["Ann|So", "Ann|we", "Ann|are", "Ann|late.", "Bob|Ok."]),
        (["Ann: Just\none thing: go.", "Bob: Ok."], ["Ann|Just one thing: go.", "Bob|Ok."]),
        (["Ann: So.", "One thing: go.", "Now."], ["Ann|So.", "Ann|One thing: go.", "Ann|Now."]),
        (["Ann:\nHello.\nBob: Hi."], ["Ann|Hello.", "Bob|Hi."]),
        (["- Ann: hello\n- Bob: hi"], ["Ann|hello", "Bob|hi"]),
        (["&gt;&gt; ANN: Hi.", ">> Who?", "Me.", ">>BOB: Oh."], ["ANN|Hi.", "|Who?", "|Me.", "BOB|Oh."]),
        (["[music]", "[SPEAKER_00]: Hi", "♪", "you"], ["|[music]", "SPEAKER_00|Hi", "|♪", "SPEAKER_00|you"]),
        (["Ann: a", "Ann: b", "Ann: c", "the big room: d", "e"], ["Ann|a", "Ann|b", "Ann|c", "the big room|d", "|e"]),
        (["ann: a", "Ann van Dam (she/her): b"], ["ann|a", "Ann van Dam (she/her)|b"]),
        (["张三：你好", "再见", "李四：好"], ["张三|你好", "张三|再见", "李四|好"]),
        (["{\\an8}<i>Ann:</i> 5 < 7 > 6 &lt;b&gt; R&notes a --> b"], ["Ann|5 < 7 > 6 <b> R&notes a --> b"]),
        (["<v 5 &lt; 7>1 < 2 > 0</v>", "more"], ["5 < 7|1 < 2 > 0", "5 < 7|more"]),
        (["(Ann (UK))\nso: yes\n-\n \n(Bob)\nno", "()\nwho"], ["Ann (UK)|so: yes", "Bob|no", "|who"]),
        (["Ann: it was\n42\n\nNOTE by\nBob: checked", "Bob: no"], ["Ann|it was 42", "Bob|no"]),
    ],
)
def test_names_in_subtitles(tmp_path, name, payloads, expected):
    assert said(subtitles(tmp_path / name, payloads)) == expected


@pytest.mark.parametrize(
    ("payloads", "line"), [(["Ann: we go to\nParis: a city"], 4), (["Ann: So.", "One thing: go.", "Bob: Ok."], 7)]
)
def test_a_doubtful_label_names_its_line(tmp_path, payloads, line):
    with pytest.raises(ValueError, match=f"line {line}: .* may be a speaker or part of a sentence"):
        read_annotation(subtitles(tmp_path / "a.srt", payloads))


def test_webex(tmp_path):
    cues = ['1 "Ann (she/her)" (12)\n00:01.000 --> 00:02.000\nNote: hi', '2 "" (0)\n00:02.000 --> 00:03.000\nwho']
    (tmp_path / "a.vtt").write_text("\n\n".join(["WEBVTT", *cues]))
    assert said(tmp_path / "a.vtt") == ["Ann (she/her)|Note: hi", "|who"]


def test_audacity(tmp_path):
    lines = [
        "0,500000\t2,000000\tAnn Lee",
        "\\\t-1.000000\t6334.5",
        "2.0\t2.0\tbookmark",
        "3\t4\tBob: hi",
        "4\t5\tOh yes!",
    ]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert read_annotation(tmp_path / "a.txt") == [
        Turn(0.5, 2, "Ann Lee"),
        Turn(3, 4, "Bob", "hi"),
        Turn(4, 5, "Bob", "Oh yes!"),
    ]


def test_whisperx_segments_are_split_where_the_speaker_changes(tmp_path):
    words = [
        {"word": "Take", "start": 1, "end": 2, "speaker": "A"},
        {"word": "20."},
        {"word": "No.", "start": 2.5, "end": 3, "speaker": "B"},
    ]
    segments = [
        {"start": 1, "end": 3, "text": " Take 20. No.", "speaker": "A", "words": words},
        {"start": 4, "end": 5, "text": "hm"},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"segments": segments}))
    turns = read_annotation(tmp_path / "a.json")
    assert turns == [Turn(1, 2, "A", "Take 20."), Turn(2.5, 3, "B", "No."), Turn(4, 5, "", "hm")]
    assert [word.span for word in turns[0].words] == [(1, 2), (2, 2)]


def test_pyannote_json_keeps_the_overlaps(tmp_path):
    turns = [{"start": 0, "end": 2, "speaker": 0}, {"start": 1, "end": 3, "speaker": 1}]
    output = {"exclusive_diarization": turns[:1], "diarization": turns}
    for content in (output, {"status": "succeeded", "output": output}, turns):
        (tmp_path / "a.json").write_text(json.dumps(content))
        assert read_annotation(tmp_path / "a.json") == [Turn(0, 2, "0"), Turn(1, 3, "1")]


def test_elan_as_pympi_writes_it(tmp_path):
    document = pytest.importorskip("pympi").Eaf()
    document.add_linked_file("a.wav", time_origin="1000")
    document.add_linguistic_type("below", "Symbolic_Association", False)
    document.add_tier("speech", part="Ann Lee")
    document.add_tier("German", "below", parent="speech", part="Ann Lee")
    document.add_tier("Bob")
    document.add_tier("ref@Eve", part="Eve")
    document.add_annotation("speech", 500, 2000, "5 < 7")
    document.add_ref_annotation("German", "speech", 600, "fünf")
    document.add_annotation("Bob", 1500, 3250, "yes")
    document.add_annotation("ref@Eve", 4000, 5000, "a.001")
    document.to_file(str(tmp_path / "a.eaf"))
    expected = [Turn(1.5, 3, "Ann Lee", "5 < 7"), Turn(2.5, 4.25, "Bob", "yes"), Turn(5, 6, "Eve")]
    assert read_annotation(tmp_path / "a.eaf") == expected
    document.add_tier("gaze", part="Ann Lee")
    document.add_annotation("gaze", 0, 100, "left")
    document.to_file(str(tmp_path / "b.eaf"))
    with pytest.raises(ValueError, match="Ann Lee has the top-level tiers 'speech' and 'gaze'"):
        read_annotation(tmp_path / "b.eaf")


@pytest.mark.parametrize("name", ["audacity.txt", "meet.vtt", "named.srt", "teams.vtt", "webex.vtt", "zoom.vtt"])
def test_sample_exports(shared, name):
    ann, bob = recording_turns(shared / "cases/exports" / name, "mix.wav", 5.275)
    assert (ann.span, bob.span) == ((0.5, 2), (2.5, 5)) and "Ann" in ann.speaker and bob.speaker.startswith("Bob")
