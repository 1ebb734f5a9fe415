from dataclasses import replace

import pytest
from support.meetings import TURNS, write_annotation

from ps4_hf.annotations import NoSpeakers, TurnIndex, read_annotation, write_rttm, write_srt
from ps4_hf.annotations.timeline import Turn

GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n9\n<exists>\n'


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_annotation(tmp_path / name)


@pytest.mark.parametrize("suffix", [".rttm", ".stm", ".TextGrid", ".vtt", ".CSV", ".srt", ".json", ".txt"])
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_every_format_gives_the_same_turns(tmp_path, suffix, encoding, end):
    path = write_annotation(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_text().replace("\n", end).encode(encoding))
    assert read_annotation(path) == [replace(turn, text=None) if suffix == ".rttm" else turn for turn in TURNS]


def test_real_files_agree_with_each_other(shared):
    for stm in (shared / "data/annotations/aishell4/stm").iterdir():
        ours, theirs = read_annotation(stm), read_annotation(stm.parents[1] / "rttm" / f"{stm.stem}.rttm")
        assert len(ours) == len(stm.read_text(encoding="utf-8").splitlines())
        for turn in ours:  # the RTTM also has the turns without words
            assert any(
                o.speaker == turn.speaker and abs(o.start - turn.start) + abs(o.end - turn.end) < 0.02 for o in theirs
            )


def test_rttm_as_tools_write_it(tmp_path):
    lines = [
        ";; comment",
        "SPKR-INFO a 1 <NA> <NA> <NA> unknown Ann <NA> <NA>",
        "SPEAKER a 1 -0.01 1.01 <NA> <NA> Ann Lee <NA> <NA>",
        "speaker\ta\t1\t1\t1\t<NA>\t<NA>\tSpeaker 2\t<NA>",
        "SPEAKER a 1 2 1 <NA> <NA> 7 1 <NA>",
        "SPEAKER a 1 3 0 <NA> <NA> <NA> 0.9 <NA>",
        "SPEAKER a 1 4 1 <NA> <NA> Bob <NA> <NA> ;; checked",
    ]
    expected = [Turn(0, 1, "Ann Lee"), Turn(1, 2, "Speaker 2"), Turn(2, 3, "7"), Turn(3, 3, ""), Turn(4, 5, "Bob")]
    assert read(tmp_path, "a.rttm", "\n".join(lines)) == expected


def test_names_with_spaces_shift_no_field(tmp_path):
    lines = ["SPEAKER call 2024 05 a 1 0.5 2 <NA> <NA> Speaker 1 <NA>", "SPEAKER b c 1 3 1 <NA> <NA> Speaker 2 <NA>"]
    turns = read(tmp_path, "a.rttm", "\n".join(lines))
    assert turns == [Turn(0.5, 2.5, "Speaker 1"), Turn(3, 4, "Speaker 2")]
    assert [turn.recording for turn in turns] == ["call 2024 05 a", "b c"]
    assert read(tmp_path, "a.stm", "a 1 Ann 0 5 20 people\na 1 Ann 6 7 came")[0] == Turn(0, 5, "Ann", "20 people")


@pytest.mark.parametrize(
    ("rows", "speakers"),
    [
        (["Ann,0,1,so", ",1,2,we are late", ",2,3,again", "Bob,3,4,ok", ",4,5,fine"], "Ann Ann Ann Bob Bob"),
        ([",0,1,who", "Ann,1,2,so", ",2,3,[noise]", ",3,4,yes"], "? Ann ? Ann"),
        (["Ann,0,1,so", "<NA>,1,2,who", ",2,3,else"], "Ann ? ?"),
        (["Ann,0,5,so", ",1,2,mm"], "Ann ?"),
        (["Ann,0,1,so", "Ann,1,2,we", "Ann,2,3,go", ",3,4,who"], "Ann Ann Ann ?"),
    ],
)
def test_a_name_given_only_when_the_speaker_changes(tmp_path, rows, speakers):
    turns = read(tmp_path, "a.csv", "\n".join(["speaker,start,end,text", *rows]))
    assert [turn.speaker or "?" for turn in turns] == speakers.split()


def test_a_recording_given_only_when_it_changes(tmp_path):
    turns = read(tmp_path, "a.csv", "file,speaker,start,end\na,Ann,0,1\n,Bob,1,2\nb,,2,3\n,Eve,3,4")
    assert [(turn.recording, turn.speaker) for turn in turns] == [("a", "Ann"), ("a", "Bob"), ("b", ""), ("b", "Eve")]


def test_stm_labels_and_gaps(tmp_path):
    text = "a 1 Ann 0 1 <o,f0,female> hi <sil>\na 1 inter_segment_gap 1 2\na 1 x 2 3 ignore_time_segment_in_scoring\n"
    assert [(turn.speaker, turn.end) for turn in read(tmp_path, "a.stm", text)] == [("Ann", 1), ("", 3)]
    assert read_annotation(tmp_path / "a.stm")[0].text == "hi <sil>"


def test_short_textgrid_with_points_and_phones(tmp_path):
    tiers = [
        '"TextTier" "bell" 0 9 1 4.5 "ding"',
        '"IntervalTier" "Ann - words" 0 9 2 0 1 "" 1 2.5 "a ""b"" = 3\nc!"',
        '"IntervalTier" "Ann - phones" 0 9 1 1 2 "AH"',
    ]
    assert read(tmp_path, "a.TextGrid", GRID + "3\n" + "\n".join(tiers)) == [Turn(1, 2.5, "Ann", 'a "b" = 3 c!')]


def test_webvtt_from_zoom_and_teams(tmp_path):
    zoom = (
        "WEBVTT\n\n1\n00:00:01.000 --> 00:00:02.500\nAnn Lee: At 10:30: yes\nreally\n\n2\n00:03.000 --> 00:04.000\nhm\n"
    )
    assert read(tmp_path, "a.vtt", zoom) == [
        Turn(1, 2.5, "Ann Lee", "At 10:30: yes really"),
        Turn(3, 4, "Ann Lee", "hm"),
    ]
    teams = (
        "WEBVTT\n\nNOTE x\n\nid/1-0\n0:0:1.0 --> 0:0:2.0 line:0\n<v.loud Lee, Ann>Note: <b>R&amp;D</b></v>\n<v Bob>ok\n"
    )
    assert read(tmp_path, "a.vtt", teams) == [Turn(1, 2, "Bob", "ok"), Turn(1, 2, "Lee, Ann", "Note: R&D")]


def test_a_colon_in_plain_subtitles_names_nobody(tmp_path):
    cues = (
        f"00:0{n}.000 --> 00:0{n}.900\n{text}\n" for n, text in enumerate(["So.", "One thing: we are late.", "Yes."])
    )
    with pytest.raises(NoSpeakers):
        read(tmp_path, "a.vtt", "\n".join(["WEBVTT\n", *cues]))


def test_an_accent_is_the_same_however_it_is_stored(tmp_path):
    turns = read(tmp_path, "a.stm", "caf\xe9 1 Jos\xe9 0 1 a\ncaf\xe9 1 Jose\u0301 1 2 b\nbar 1 Ann 0 1 c")
    assert [turn.speaker for turn in TurnIndex(turns, "a.stm").entries("cafe\u0301.wav")] == ["Jos\xe9"] * 2


def test_table_times(tmp_path):
    text = "Speaker;Start (s);End time\nAnn;0,944;1,901\nBob;0:01:02,5;1.200,250\n"
    assert read(tmp_path, "a.csv", text) == [Turn(0.944, 1.901, "Ann"), Turn(62.5, 1200.25, "Bob")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.rttm", "\nSPEAKER a 1 x 1 <NA> <NA> A <NA> <NA>", "line 2: 'x' is not a time"),
        ("a.rttm", "SPEAKER a 1 5 -1 <NA> <NA> A <NA> <NA>", "line 1: the turn ends at 4 s, before it starts"),
        ("a.rttm", "SPEAKER a 1 5 1", "line 1: expected SPEAKER"),
        ("a.rttm", "", "no speaker turns"),
        ("a.stm", "a 1 Ann Lee 0 1 hi", "line 1: 'Lee' is not a time"),
        ("a.csv", "speaker;start;end\nA;1,500;2,500", "line 2: the time '1,500' is ambiguous"),
        ("a.csv", "speaker,start,end\nA,1,", "line 2: '' is not a time"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nhello", "names no speaker"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> soon\nA: hello", "line 3: 'soon' is not a time"),
        ("a.TextGrid", "hello", "not a TextGrid"),
        ("a.TextGrid", GRID + '1\n"IntervalTier" "A" 0 9 2\n0 1 "a"', "line 9: the TextGrid is cut short"),
        ("a.TextGrid", GRID + '1\n"IntervalTier" "A" 0 9 1\n0 1 "a"\n1 2 "b"', "more intervals or tiers follow"),
        ("a.rttm", "SPEAKER a 1 0 1 <NA> Ann <NA> <NA>", "line 1: expected SPEAKER"),
        ("a.stm", "a 1 Speaker 1 1.5 2.5 hi\na 1 Speaker 2 3 5 hi", "line 1: is the speaker 'Speaker' or 'Speaker 1'"),
        ("a.stm", "team call 1 2 0.0 1.5 hi", "line 1: is the speaker"),
        ("a.srt", "1\n00:00:01,000 -> 00:00:02,000\nAnn: hi", "line 2: expected start --> end"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nAnn: hi\n\n2\nBob: hi\n", "line 5: expected start --> end"),
        ("a.txt", "0.5\t1.5\tAnn\n2.5\tBob", "line 2: 'Bob' is not a time"),
        ("a.txt", "0.5\t0.5\tIntro", "no region labels"),
        ("a.txt", "Buy milk", "line 1: expected start, end and speaker"),
        ("a.json", '{"segments": [\n{"start"', "line 2: not valid JSON"),
        ("a.json", '{"diarization": [{"start": 0, "speaker": "A"}]}', 'segment 1: expected "start", "end"'),
        ("a.json", '[{"start": NaN, "end": 1, "speaker": "A"}]', "segment 1: 'nan' is not a time"),
        ("a.json", '{"segments": [{"start": 0, "end": 1, "text": "hi"}]}', "--diarize"),
        ("a.json", '{"title": "x"}', 'no "segments"'),
        ("a.eaf", "<ANNOTATION_DOCUMENT>\n<TIER", "line 2: not valid XML"),
        ("a.eaf", "<ANNOTATION_DOCUMENT/>", "no speaker turns"),
        ("a.docx", "", "not an annotation file"),
    ],
)
def test_malformed_files_are_named(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


def test_one_recording_of_several():
    turns = [Turn(0, 1, "A", recording="ES2002"), Turn(1, 2, "B", recording="ES2002a")]
    assert TurnIndex(turns, "all.rttm").entries("x/es2002a.Mix-Headset.wav") == turns[1:]
    assert TurnIndex(turns[:1], "all.rttm").entries("renamed.wav") == turns[:1]
    with pytest.raises(ValueError, match="covers 2 recordings"):
        TurnIndex(turns, "all.rttm").entries("other.wav")


def test_writers(tmp_path):
    turns = [Turn(3599.9996, 3601.25, "Ann Lee", "a\n\nb --> c"), Turn(0, 1, "Bob")]
    write_rttm(tmp_path / "a.rttm", turns, "my talk")
    assert read_annotation(tmp_path / "a.rttm") == [Turn(0, 1, "Bob"), Turn(3600, 3601.25, "Ann_Lee")]
    write_srt(tmp_path / "a.srt", turns)
    assert (tmp_path / "a.srt").read_text("utf-8") == "1\n01:00:00,000 --> 01:00:01,250\nAnn Lee: a b → c\n\n"
