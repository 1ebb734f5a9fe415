"""What Whisper hears, in which language, and when its words are said."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from support.models import RATE, voice
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

from ps4_hf import audio
from ps4_hf.annotations import read_annotation, timeline
from ps4_hf.extraction.options import Options
from ps4_hf.extraction.recording import Recording
from ps4_hf.extraction.tracks import Track
from ps4_hf.extraction.transcription import Transcriber, Voice
from ps4_hf.extraction.transcription.alignment import first_frames
from ps4_hf.extraction.transcription.passages import passages
from ps4_hf.extraction.transcription.recognition import Text, Word, looped
from ps4_hf.extraction.transcription.words import is_believable, sentences, without_leaks

JOHN = "I measured the kitchen again this morning, and the new table will only just fit through the door."


@pytest.fixture(scope="module")
def transcribe():
    return Transcriber("openai/whisper-tiny")


def track(seconds, *clips):
    """Clips at their starts, with those as its speech."""
    samples, speech = np.zeros(seconds * RATE, np.float32), []
    for start, clip in clips:
        samples[round(start * RATE) :][: len(clip)] = clip
        speech.append((start, start + len(clip) / RATE))
    return Track(samples, RATE, speech=speech)


def text_of(turns, speaker=None):
    return " ".join(turn.text for turn in turns if speaker in (None, turn.speaker))


def plain(text):
    return "".join(letter for letter in text.lower() if letter.isalnum() or letter == " ")


def test_a_conversation_is_in_order_with_timed_words(transcribe):
    tracks = {
        "john": track(100, (3, voice("john")), (90, voice("john", "enrollment"))),
        "ann": track(100, (1, voice("ljspeech"))),
        "nobody": track(100),
    }
    reports = []
    turns = transcribe.conversation(tracks, progress=lambda *report: reports.append(report))
    assert turns[0].speaker == "ann" and "tomorrow" in turns[0].text
    assert plain(text_of(turns, "john")).startswith(plain(JOHN) + " when the rain")
    for turn in turns:
        assert " ".join(word.text for word in turn.words) == turn.text
        assert all(before.end <= word.start for before, word in pairwise(turn.words))
        assert timeline.length(timeline.subtract([turn.span], tracks[turn.speaker].speech)) < 0.01
    assert len(reports) > 20 and {stage for stage, _ in reports} == {"Transcribing"}


def test_progress_can_cancel(transcribe):
    def cancel(*_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        transcribe.conversation({"john": track(7, (0, voice("john")))}, progress=cancel)


def test_word_times_match_ami(transcribe, shared):
    path = shared / "data/meetings/ami/EN2004a.flac"
    truth = read_annotation(path.with_suffix(".words.tsv"))
    words = [word for turn in transcribe(path, [(8, 30)]) for word in turn.words]
    errors = [
        min(abs(true.end - word.end) for true in same)
        for word in words
        if (same := [true for true in truth if plain(true.text) == plain(word.text)])
    ]
    # transformers' own word times are off by 0.11 s and 0.26 s here.
    assert len(errors) > 25 and np.median(errors) < 0.15 and np.quantile(errors, 0.9) < 0.35


@given(st.integers(1, 12), st.integers(1, 30), st.integers(0, 1000))
def test_time_warping_matches_transformers(tokens, frames, seed):
    scores = np.random.default_rng(seed).standard_normal((tokens, frames))
    rows, columns = _dynamic_time_warping(-scores)
    assert first_frames(scores) == [columns[rows == row][0] for row in range(tokens)]


@pytest.mark.parametrize(("gain", "beep"), [(1e-4, 0), (30_000, 0), (0.003, 1)])
def test_loudness_loses_no_speech(transcribe, gain, beep):
    samples = np.concatenate([gain * voice("john"), np.zeros(RATE // 5), beep * np.sin(np.arange(RATE // 10) / 3)])
    words = plain(text_of(transcribe(samples.astype(np.float32), [(0, 7)]))).split()
    assert Levenshtein.distance(words, plain(JOHN).split()) <= 2 * beep


def test_scraps_of_noise_get_no_sentence(transcribe):
    rng = np.random.default_rng(0)
    backwards = voice("john")[::-1]
    scraps = [0.01 * rng.standard_normal(RATE // 2), backwards[RATE : RATE + RATE // 3], np.sin(np.arange(RATE) / 20)]
    turns = transcribe.conversation({str(n): track(3, (1, scrap)) for n, scrap in enumerate(scraps)})
    assert all(len(turn.words) <= 2 for turn in turns)


def test_a_short_word_is_kept(transcribe, shared):
    assert plain(text_of(transcribe(shared / "data/meetings/ami/EN2002b.flac", [(16.5, 17.0)]))) in ("okay", "ok")


def test_each_speaker_has_one_language(transcribe, monkeypatch):
    """Bob's first passage sounds Welsh, Chen talks Chinese, and all that Di says is one word."""
    sounds = iter(["cy", "en", "en", "en", "en", "zh", "zh", "de"])
    written = []
    monkeypatch.setattr(transcribe, "batch_size", 1)
    monkeypatch.setattr(transcribe.whisper, "encode", lambda clips: clips)
    monkeypatch.setattr(transcribe.whisper, "languages", lambda _: [{next(sounds): 1.0}])
    monkeypatch.setattr(transcribe.whisper, "texts", lambda _, codes, __: written.extend(codes) or [Text([], 30.0)])
    noise = np.random.default_rng(0).standard_normal(100 * RATE, np.float32)
    speech = {
        "Di": [(0, 1)],
        "Bob": [(0, 28), (30, 58), (60, 88)],
        "Ann": [(0, 28), (30, 58)],
        "Chen": [(0, 20), (30, 50)],
    }
    transcript = transcribe.transcribe({name: Voice(noise, spans) for name, spans in speech.items()})
    assert transcript.languages == {"Ann": "en", "Bob": "en", "Chen": "zh", "Di": "en"}
    assert written.count("cy") == 1 and written[-1] == "en" and len(written) > 8


def test_english_and_mandarin_in_one_meeting(transcribe, shared):
    rows = [line.split("\t") for line in (shared / "data/speech/index.tsv").read_text().splitlines()]
    rows = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    mandarin = [
        audio.read(shared / "data/speech" / row["path"]) for row in [r for r in rows if r["language"] == "zh"][:5]
    ]
    tracks = {"li": track(70, (0, np.concatenate(mandarin)[: 28 * RATE]))}
    tracks["john"] = track(40, *((7 * n, voice("john", kind)) for n, kind in enumerate(["speech", "enrollment"])))
    turns = transcribe.conversation(tracks)
    words = [word.text for turn in turns if turn.speaker == "li" for word in turn.words]
    assert "kitchen" in text_of(turns, "john")
    assert len(words) > 20 and sum("\u4e00" <= word[0] <= "\u9fff" for word in words) > 0.9 * len(words)


def spoken(text, start=0.0, log_probability=-0.1):
    return [
        Word(start + n / 4, start + (n + 1) / 4, f" {word}", log_probability) for n, word in enumerate(text.split())
    ]


def test_sentences_need_time_and_confidence_but_short_words_do_not():
    assert is_believable(spoken("Yeah.", log_probability=-3), 0.4) and is_believable(spoken("Are they suing him?"), 1.3)
    assert not is_believable(spoken("I'm not forcing you.", log_probability=-1.9), 1.3)
    assert not is_believable(spoken("Thank you so much for watching."), 0.5)


def test_words_that_leak_into_another_track_are_written_once():
    ann = spoken("Yeah, we need to talk") + spoken("we need more", 9)
    bob = spoken("Yeah. He need to talk. Fine.", 0.1, -0.6) + spoken("we need more", 20, -0.6)
    kept = {name: "".join(word.text for word in own) for name, own in without_leaks({"bob": bob, "ann": ann}).items()}
    assert kept == {"ann": " Yeah, we need to talk we need more", "bob": " Yeah. He Fine. we need more"}


def test_turns_end_with_sentences_and_pauses():
    words = spoken("Ask Mrs. Lee, or J. Smith. Why? So") + spoken("then", 5) + spoken("...", 9)
    assert [turn.text for turn in sentences(words, "a")] == ["Ask Mrs. Lee, or J. Smith.", "Why?", "So", "then"]


@pytest.mark.parametrize(("first", "lengths"), [(Text([], 8.0), [20, 12]), (Text([], None), [20, 10, 9])])
def test_what_whisper_leaves_undone_is_heard_again(transcribe, monkeypatch, first, lengths):
    heard, answers = [], iter([first])
    monkeypatch.setattr(transcribe, "language", "en")
    monkeypatch.setattr(transcribe.whisper, "encode", lambda clips: heard.extend(map(len, clips)) or clips)
    monkeypatch.setattr(transcribe.whisper, "texts", lambda clips, *_: [next(answers, Text([], 30.0)) for _ in clips])
    transcribe(np.random.default_rng(0).standard_normal(30 * RATE, np.float32), [(0, 9.8), (15, 23.6)])
    assert [round(length / RATE) for length in heard] == lengths


def test_a_loop_is_cut_to_one_round_but_people_may_repeat():
    assert looped([1, 2, *[3, 4] * 9]) == 16 and looped([9, *list(range(20)) * 3]) == 40
    assert not looped([1, *[3, 4] * 5]) and not looped(list(range(20)) * 2) and not looped([])


@given(st.lists(st.tuples(st.integers(0, 130), st.sampled_from([0.1, 2, 29.6, 45, 70])), max_size=6))
def test_passages_hold_all_speech_once(spans):
    ramp = np.arange(1, 1 + 120 * RATE, dtype=np.float32) / 2**21
    speech = [(start, start + length) for start, length in spans]
    found = list(passages("a", Voice(ramp, speech), None))
    pieces = [piece for passage in found for piece in passage.pieces]
    assert all(len(passage.samples()) <= 30 * RATE for passage in found)
    assert all(np.array_equal(piece.samples, ramp[piece.start :][: len(piece.samples)]) for piece in pieces)
    assert all(before.span[1] <= piece.span[0] for before, piece in pairwise(pieces))
    assert not timeline.subtract(timeline.clip(speech, 0, 120), [piece.span for piece in pieces])


def test_a_long_turn_is_cut_in_a_pause():
    noise = np.random.default_rng(0).standard_normal(40 * RATE, np.float32)
    noise[round(24.2 * RATE) : round(24.6 * RATE)] *= 0.1
    first, _ = passages("a", Voice(noise, [(0, 40)]), None)
    assert 24.2 < first.seconds < 24.6


def test_the_recording_is_heard_where_a_speaker_is_alone():
    own, recorded = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 10 * RATE)).astype(np.float32)
    (passage,) = passages("a", Voice(own, [(0, 10)], alone=[(0, 4), (6, 10)]), Recording(recorded, Options()))
    for source, start, end in [(recorded, 0, 3), (own, 4, 6), (recorded, 7, 10)]:
        assert np.allclose(passage.samples()[start * RATE : end * RATE], source[start * RATE : end * RATE], atol=1e-6)


def test_a_long_file_is_read_once_in_flat_memory(tmp_path, monkeypatch):
    with audio.writer(tmp_path / "long.wav") as append:
        for _ in range(200):
            append(voice("john"))
    opened, stream = [], audio.stream
    monkeypatch.setattr(audio, "stream", lambda *source: opened.append(source) or stream(*source))
    tracemalloc.start()
    seconds = sum(one.seconds for one in passages("a", Voice(tmp_path / "long.wav", [(0, 500), (900, 1000)]), None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seconds == pytest.approx(600.6) and len(opened) == 1 and peak < 20e6  # the track has 70 MB


def test_an_english_only_model_in_float32():
    english = Transcriber("openai/whisper-tiny.en", precision="float32")
    assert english.whisper.model.dtype == torch.float32
    assert plain(text_of(english(voice("john"), [(0, 6)]))) == plain(JOHN)
    with pytest.raises(ValueError, match="doesn't know the language 'de'"):
        Transcriber("openai/whisper-tiny.en", "de")
