"""`extract`: level, windows, enrollments, diarizations and what is skipped."""

import io
import threading

import numpy as np
import pytest
import soundfile
import soxr
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import (
    KINDS,
    RATE,
    agreement,
    constant_mask_model,
    level_db,
    reference_module,
    tiny_model,
    using_threads,
)

from ps4_hf import Options, PS4Extractor, extract_tracks
from ps4_hf.annotations import timeline
from ps4_hf.annotations.timeline import Turn
from ps4_hf.extraction import enrollment, level, recording, targets, tracks
from ps4_hf.extraction.inference import Inference, similar_lengths
from ps4_hf.extraction.recording import Recording
from ps4_hf.extraction.targets import Request
from ps4_hf.model.measures import si_sdr


def sdr(estimate, reference):
    return float(si_sdr(torch.from_numpy(estimate), torch.from_numpy(reference)))


def hush(seconds, scale=0.0):
    return (scale * np.random.default_rng(0).standard_normal(round(seconds * RATE))).astype(np.float32)


@pytest.fixture
def heard(monkeypatch):
    """The seconds of each clip that the network is given."""
    seconds, separate = [], Inference.separate

    def spy(self, mixtures, speakers):
        seconds.extend(len(mixture) / RATE for mixture in mixtures)
        return separate(self, mixtures, speakers)

    monkeypatch.setattr(Inference, "usual_gain", 0.0)
    monkeypatch.setattr(Inference, "separate", spy)
    return seconds


def enrolled(clips, signal=None):
    opened = None if signal is None else Recording(signal, Options())
    return np.concatenate(list(enrollment.read_enrollment(clips, opened).values()))


@pytest.mark.parametrize("who", [0, 1])
def test_mini_returns_the_enrolled_voice_at_its_own_level(mini, pair, who):
    sources, enrollments = pair
    voice = mini.extract(sum(sources), enrollments[who])
    assert (voice.dtype, voice.shape) == (np.float32, sources[0].shape)
    assert sdr(voice, sources[who]) - sdr(sum(sources), sources[who]) > 6
    assert abs(level_db(voice, sources[who])) < 1.5


def test_int8_separates_as_well_as_float32(mini, pair):
    sources, enrollments = pair
    exact, rounded = (mini.extract(sum(sources), enrollments[0], precision=name) for name in ("float32", "int8"))
    assert 25 < agreement(rounded, exact) < 80
    assert sdr(rounded, sources[0]) > sdr(exact, sources[0]) - 0.3


def test_one_window_is_the_authors_result_up_to_gain(shared, released_ps4, released_state, vectors):
    mixture, clip = vectors["meeting.mixture"][:24000], vectors["meeting.enrollment"]
    with torch.no_grad():
        baseline = reference_module(shared, "baseline").Baseline(released_state("ps4"))
        expected = baseline(mixture / mixture.abs().max(), clip / clip.abs().max())
    assert sdr(PS4Extractor.from_pretrained(released_ps4).extract(mixture, clip), expected.numpy()) > 35


@pytest.mark.parametrize("mask", [1, -1, 0.003, 40, 0.02j, 3 + 4j])
def test_level_and_rest_ignore_the_networks_gain_and_phase(mask, pair):
    (source, _), (clip, _) = pair
    (track,) = extract_tracks(constant_mask_model(mask), source, clip, mute=False, rest=True).values()
    assert abs(level_db(track.audio, source)) < 0.2
    assert level_db(track.rest, source) < -30


@pytest.mark.parametrize("quieter_db", [0, 10])
def test_another_voice_does_not_inflate_the_level(pair, quieter_db):
    target = pair[0][0] * 10 ** (-quieter_db / 20)
    voice = level.at_own_level(7 * target, target + pair[0][1], usual_gain=0)
    assert abs(level_db(voice, target)) < 1


@pytest.mark.parametrize("network_gain", [0.01, 1, 30])
def test_faint_residue_is_not_scaled_up(pair, network_gain):
    stranger = pair[0][1]
    residue = 0.03 * network_gain * stranger / np.abs(stranger).max()
    voice = level.at_own_level(residue, stranger, usual_gain=1 / network_gain)
    assert level_db(voice, stranger) == pytest.approx(20 * np.log10(0.03), abs=0.1)


@pytest.mark.parametrize("scale", [1e-3, 1e-6])
def test_quiet_equals_loud(mini, pair, scale):
    mixture, clip = sum(pair[0]), pair[1][0]
    quiet = mini.extract(mixture * scale, clip * scale, precision="float32")
    assert agreement(quiet / scale, mini.extract(mixture, clip, precision="float32")) > 60


@pytest.mark.parametrize("samples", [1, 100, 3 * RATE, 70 * RATE])
def test_silence_gives_silence(mini, pair, samples, heard):
    assert np.array_equal(mini.extract(np.zeros(samples), pair[1][0]), np.zeros(samples))
    assert not heard


@pytest.mark.parametrize("samples", [2, 300, 769])
def test_very_short_recordings(mini, pair, samples):
    voice = mini.extract(sum(pair[0])[RATE : RATE + samples], pair[1][0])
    assert len(voice) == samples and np.isfinite(voice).all() and voice.any()


def test_nothing_clips(pair):
    clipped = np.clip(30 * pair[0][0], -1, 1)
    (track,) = extract_tracks(constant_mask_model(1j), clipped, pair[1][0], mute=False, rest=True).values()
    assert 0.9 < np.abs(track.audio).max() < 1


@settings(max_examples=15)
@given(st.integers(1, 12 * RATE))
def test_windows_join_into_the_recording(samples):
    signal = np.random.default_rng(samples).standard_normal(samples).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "WINDOW", 3 * RATE)
        windows, joiner = list(Recording(signal, Options()).windows()), recording.Joiner()
    assert all(np.array_equal(w.samples, signal[w.start :][: len(w.samples)]) for w in windows)
    assert all(min(samples, 2 * RATE) <= len(w.samples) <= 3 * RATE for w in windows)
    assert np.array_equal(np.concatenate([joiner.push(w.samples, w.last) for w in windows]), signal)


def test_a_long_recording_is_as_good_at_every_moment(mini, pair):
    sources, enrollments = pair
    repeats = mini.extract(np.tile(sum(sources), 17), enrollments[0]).reshape(17, -1)
    scores, levels = [sdr(one, sources[0]) for one in repeats], [level_db(one, sources[0]) for one in repeats]
    assert min(scores) > np.median(scores) - 1.5 > 4
    assert np.ptp(levels) < 1


@pytest.mark.parametrize("variant", ["ps4", "bsrnn_tfmap", "mini"])
def test_recordings_windows_and_speakers_share_batches_and_keep_their_results(pair, monkeypatch, variant):
    monkeypatch.setattr(recording, "WINDOW", 3 * RATE)
    model, rows, people = tiny_model(**KINDS[variant]), [], dict(zip("ab", pair[1], strict=True))
    mixtures = [np.resize(sum(pair[0]), samples) for samples in (7 * RATE, 40_001, 35_000)]
    settings = {"precision": "float32", "mute": False}
    alone = [{name: model.extract(x, one, batch_size=1, **settings) for name, one in people.items()} for x in mixtures]
    model.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    results = tracks.extract_many(model, [Request(mixture, people) for mixture in mixtures], Options(**settings))
    for result, expected in zip(results, alone, strict=True):
        assert all(agreement(track.audio, expected[name]) > 70 for name, track in result.tracks().items())
    assert rows == [2 * (3 + 1 + 1)]


@given(st.lists(st.integers(1, 50), max_size=40), st.integers(1, 200), st.none() | st.integers(1, 5))
def test_batches_hold_every_clip_once_with_little_padding(lengths, most_samples, most_rows):
    batches = similar_lengths(lengths, most_samples, most_rows)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for own in ([lengths[index] for index in batch] for batch in batches if len(batch) > 1):
        assert len(own) * max(own) <= most_samples and len(own) <= (most_rows or 40) and min(own) > max(own) / 2


def test_a_bad_recording_spoils_no_other_in_its_batch(pair):
    good, late_nan = sum(pair[0]), np.r_[np.zeros(70 * RATE), np.nan]
    requests = [Request(one, pair[1][0]) for one in (good, b"not audio", late_nan, good)]
    results = tracks.extract_many(tiny_model(), requests, Options(mute=False, precision="float32"), wants_speech=False)
    first = next(results).tracks()["target"].audio
    for cause in ("not an audio", "NaN"):
        with pytest.raises(ValueError, match=cause):
            next(results).tracks()
    assert agreement(next(results).tracks()["target"].audio, first) > 70


def test_the_gain_is_measured_again_when_the_weights_change(pair):
    model = constant_mask_model(40)
    for mask in (40, 0.01):
        model.load_state_dict(constant_mask_model(mask).state_dict())
        assert abs(level_db(model.extract(pair[0][0], pair[1][0], mute=False), pair[0][0])) < 0.2


@pytest.mark.parametrize(("repeats", "training", "threaded"), [(12, False, True), (12, True, True), (1, False, False)])
def test_a_light_model_gives_each_window_a_thread(pair, repeats, training, threaded):
    model, threads = tiny_model(freeze_speaker_encoder=False).train(training), set()
    inputs = np.resize(sum(pair[0]), round(repeats * len(pair[0][0]))), pair[1][0]
    with using_threads(1):
        (single,) = extract_tracks(model, *inputs, precision="float32", rest=True).values()
    model.register_forward_pre_hook(lambda *_: threads.add(threading.current_thread()))
    with using_threads(3):
        (shared,) = extract_tracks(model, *inputs, precision="float32", rest=True).values()
    assert (threading.current_thread() not in threads) == threaded
    assert min(agreement(shared.audio, single.audio), agreement(shared.rest, single.rest)) > 70
    assert shared.speech == single.speech and model.speaker_encoder.training == training


@pytest.mark.parametrize(("rate", "frames"), [(44100, 100_001), (8000, 20_001), (48000, 1_500_002)])
def test_the_inputs_rate_on_request(pair, rate, frames):
    source = soxr.resample(np.tile(pair[0][0], 6), RATE, rate)[:frames]
    clip = soxr.resample(pair[1][0], RATE, rate)
    voice = constant_mask_model(1).extract(
        source, clip, sampling_rate=rate, enrollment_sampling_rate=rate, keep_rate=True, mute=False
    )
    assert len(voice) == frames
    assert agreement(voice, source) > 25


def test_only_true_silence_is_skipped(pair, heard):
    loud, quiet = pair[0][0], pair[0][1] / 3000
    signal = np.concatenate([loud, hush(70), quiet, hush(20)])
    voice = constant_mask_model(1).extract(signal, pair[1][0], mute=False, precision="float32")
    assert sum(heard) == 2 * 5.5 + 1  # two windows share a second
    assert agreement(voice[: len(loud)], loud) > 30
    assert agreement(voice[len(loud) + 70 * RATE :][: len(quiet)], quiet) > 30


@pytest.mark.parametrize("whom", [{}, {"mute": False}, {"diarization": [(0, 44, "lj")], "speaker": "lj"}])
def test_hum_and_a_loud_beep_cost_no_speech(pair, whom):
    speech, time = np.tile(pair[0][0], 8) / 10, np.arange(44 * RATE) / RATE
    signal = (speech + 0.02 * np.sin(2 * np.pi * 50 * time) + 0.9 * np.sin(6283 * time) * (time < 0.5)).astype("f4")
    (track,) = extract_tracks(constant_mask_model(1), signal, pair[1][0], precision="float32", **whom).values()
    assert agreement(track.audio[RATE:], signal[RATE:]) > 40
    assert timeline.length(track.speech) > 38


def test_an_offset_changes_nothing(mini, pair):
    mixture, clip = sum(pair[0]) / 20, pair[1][0] / 20
    plain, above, below = (mini.extract(mixture + dc, clip + dc, precision="float32") for dc in (0, 0.3, -0.01))
    assert agreement(above, below) > 50
    assert agreement(above, plain) > 35  # which keeps the sound's own slight mean


@pytest.mark.parametrize(("keep_rate", "sign", "seconds"), [(True, 1, 5), (True, -1, 35), (False, 1, 5)])
def test_the_rest_keeps_channels_and_band_and_adds_up(mini, pair, keep_rate, sign, seconds):
    her, him = (soxr.resample(np.resize(source, seconds * RATE), RATE, 44100) for source in pair[0])
    hiss = 0.02 * np.sin(2 * np.pi * 12000 / 44100 * np.arange(len(her)), dtype=np.float32)
    stereo = np.stack([her + him / 2 + hiss, sign * (her / 2 + him + hiss)], axis=1)
    sound = {"array": stereo, "sampling_rate": 44100}
    (track,) = extract_tracks(mini, sound, pair[1][0], rest=True, keep_rate=keep_rate, mute=False).values()
    expected, hers = (x if keep_rate else soxr.resample(x, 44100, RATE) for x in (stereo, her))
    assert track.rest.shape == expected.shape
    assert agreement(track.rest @ [0.5, sign / 2] + track.audio, expected @ [0.5, sign / 2]) > 40
    remaining = hers @ track.rest / (hers @ expected)
    assert (np.abs(remaining) < 0.4).all(), "she has left both channels, and hasn't come back inverted"


def test_a_channel_is_counted_from_one(pair):
    stereo, model = np.stack(pair[0]), constant_mask_model(1)
    (track,) = extract_tracks(model, stereo, "0-3", channel=2, rest=True, precision="float32").values()
    assert agreement(track.audio, stereo[1]) > 40 and level_db(track.rest[:, 1], stereo[1]) < -40
    for wrong, cause in [
        ({"channel": 3}, "no channel 3; it has 2"),
        ({"channel": 0}, "from 1"),
        ({"track": 2}, "has 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.extract(stereo, "0-3", **wrong)


def test_an_enrollment_array_has_a_rate_of_its_own(mini, pair, caplog):
    mixture, clip = soxr.resample(sum(pair[0]), RATE, 48000), pair[1][0]
    expected = mini.extract({"array": mixture, "sampling_rate": 48000}, clip)
    assert np.array_equal(mini.extract(mixture, clip, sampling_rate=48000, enrollment_sampling_rate=RATE), expected)
    assert "enrollment_sampling_rate" not in caplog.text
    mini.extract(mixture, clip, sampling_rate=48000)
    assert "taken to be at 48000 Hz too; state its own rate as enrollment_sampling_rate" in caplog.text


@pytest.mark.parametrize("repeats", [1, 7])
def test_a_broken_model_is_an_error(pair, repeats):
    with pytest.raises(ValueError, match="not finite"), using_threads(2):
        constant_mask_model(float("nan")).extract(np.tile(pair[0][0], repeats), pair[1][0])


@pytest.mark.parametrize(
    "spelling",
    ["62-64.5", "1:02-1:04.5", "0:01:02 - 0:01:04,500", "62s\u201364.5s", "1m2s to 1m4.5s", (62, 64.5), [62, 64.5]],
)
def test_a_span_of_the_recording(pair, spelling):
    signal = np.concatenate([hush(61), pair[0][0]])
    expected = signal[62 * RATE : round(64.5 * RATE)]
    assert agreement(enrolled(spelling, signal), expected / np.abs(expected).max()) > 50


def test_a_file_object_serves_as_recording_and_enrollment(pair):
    file, model = io.BytesIO(), tiny_model()
    soundfile.write(file, pair[0][0], RATE, "FLOAT", format="WAV")
    file.seek(0)
    assert np.array_equal(model.extract(file, "1-3"), model.extract(pair[0][0], pair[0][0][RATE : 3 * RATE]))


def test_several_clips_and_spans_are_all_heard(pair):
    (source, _), (clip, _) = pair
    joined = enrolled([clip / 100, "0-2"], source)
    assert len(joined) == len(clip) + 2 * RATE
    assert np.abs(joined[: len(clip)]).max() == np.abs(joined[len(clip) :]).max() == 1


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("seconds", [3, 100])
def test_silence_in_an_enrollment_is_ignored(pair, noise, seconds):
    clip = pair[1][0]
    padded = np.concatenate([hush(seconds, noise), clip, hush(5, noise)])
    kept = enrolled(padded) * np.abs(clip).max()
    assert abs(len(kept) - len(clip)) < 0.3 * RATE
    assert abs(level_db(kept, clip)) < 0.01


def test_only_the_start_of_a_long_enrollment_is_read(pair):
    endless = np.concatenate([np.tile(pair[1][0], 10), [np.nan]])
    assert len(enrolled(endless)) == enrollment.MAX_SECONDS * RATE


def test_bad_enrollments(pair):
    source, clip = pair[0][0], pair[1][0]
    dither = np.random.default_rng(0).integers(-1, 2, 3 * RATE).astype(np.int16)
    for bad, cause in [
        (hush(3), "enrollment: the enrollment is silent"),
        (hush(3) + 0.2, "silent"),
        (dither, "silent"),
        (clip[RATE : RATE + 4000], "too short"),
        (np.concatenate([hush(3), clip[RATE : RATE + 4000], hush(3)]), "too short"),
        (np.r_[hush(3), 1, hush(3)], "too short"),
        ("4-2", "end after it starts"),
        ("70-80", "it ends at 0:05.5, so the enrollment 1:10-1:20 is not within it"),
        ("0:03-12:15", "it ends at 0:05.5"),
        ([], "empty"),
        (None, "give an enrollment"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tiny_model().extract(source, bad)


@pytest.fixture(scope="module")
def meeting(pair):
    """Each speaker alone and then, after a long pause, both at once: their tracks, and the turns."""
    sources, enrollments = pair
    voices, turns = np.zeros((2, 50 * RATE), np.float32), []
    for who, name in enumerate(["LJ Speech", "john"]):
        for start, clip in [(8 * who, enrollments[who] / 2), (40, sources[who])]:
            voices[who, start * RATE :][: len(clip)] = clip
            turns.append(Turn(start, start + len(clip) / RATE, name))
    return voices, turns


def test_everyone_gets_a_track_and_only_their_turns_are_computed(mini, meeting, heard):
    voices, turns = meeting
    result = extract_tracks(mini, voices.sum(0), diarization=turns, rest=True)
    assert list(result) == ["LJ Speech", "john"]
    assert sum(heard) < sum(turn.duration + 2 * targets.MARGIN for turn in turns) + 0.01
    both = slice(40 * RATE, 46 * RATE)
    for who, (name, track) in enumerate(result.items()):
        assert sdr(track.audio[both], voices[who, both]) > 6
        assert sdr(track.rest[both], voices[1 - who, both]) > 4
        assert not track.audio[8 * (1 - who) * RATE :][: 6 * RATE].any()
        expected = timeline.activity(turns)[name]
        assert timeline.length(timeline.subtract(expected, track.speech)) < 1.5
        assert timeline.length(timeline.subtract(track.speech, expected)) < 0.3


def test_the_edges_of_turns_are_protected(meeting):
    voices, turns = meeting
    tight = [Turn(turn.start + 0.2, turn.end - 0.2, turn.speaker) for turn in turns]
    voice = constant_mask_model(1).extract(voices[0], diarization=tight, speaker="lj_speech")
    assert agreement(voice, voices[0]) > 35


def test_the_enrollment_comes_from_solo_stretches():
    turns = [Turn(0, 10, "a"), Turn(4, 5, "b"), Turn(20, 20.3, "a"), Turn(30, 38, "a"), Turn(90, 99, "a")]
    assert np.allclose(enrollment.solo_spans(turns, "a", seconds=60), [(0, 2.2), (5.2, 10), (30, 38)])
    assert enrollment.solo_spans(turns, "b", seconds=60) == []


def test_diarization_mistakes_are_explained(meeting):
    mixture, turns = meeting[0].sum(0), meeting[1]
    for arguments, cause in [
        ({"diarization": turns, "speaker": "mary"}, "no speaker 'mary'; it has LJ Speech, john"),
        ({"diarization": turns}, "name the `speaker`"),
        ({"diarization": [(0, 9000, "john")], "speaker": "john"}, "don't fit"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tiny_model().extract(mixture, **arguments)
