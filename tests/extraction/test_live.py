"""`model.stream`, and one model in several threads."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
import torch
from support.models import (
    ENROLLMENT,
    KINDS,
    RATE,
    agreement,
    constant_mask_model,
    level_db,
    noise,
    tiny_model,
    two_voices,
    using_threads,
    voice,
)

from ps4_hf import PS4Extractor, audio
from ps4_hf.model.measures import si_sdr

MIXTURE = two_voices(1.3)[1]
CLIP = voice("john", "enrollment")[:RATE]


@pytest.fixture(scope="module")
def tiny():
    return tiny_model()


@pytest.fixture(scope="module")
def transparent():
    """It returns its input, at a gain of its own."""
    return constant_mask_model(0.3 + 0j)


def start(model, **options):
    return model.stream(CLIP, enrollment_sampling_rate=RATE, **{"precision": "float32", **options})


def through(stream, *chunks):
    return np.concatenate([*map(stream.push, chunks), stream.flush()])


def score(estimate, clean):
    return float(si_sdr(torch.from_numpy(estimate), torch.from_numpy(clean)))


def test_mini_is_nearly_as_good_and_as_loud_as_offline(mini, pair):
    (clean, other), (enrollment, _) = pair
    offline = mini.extract(clean + other, enrollment, mute=False)
    live = through(mini.stream(enrollment), clean + other)
    assert live.dtype == np.float32 and live.shape == offline.shape
    assert score(live, clean) > score(offline, clean) - 2 > 4
    for second in range(5):
        part = slice(second * RATE, (second + 1) * RATE)
        assert abs(level_db(live[part], offline[part])) < 1.5


@pytest.mark.parametrize("kind", KINDS)
def test_the_cuts_do_not_matter(kind):
    stream = start(tiny_model(**KINDS[kind]), sampling_rate=22050, precision="auto")
    mixture = soxr.resample(MIXTURE, RATE, 22050)
    cuts = np.sort([0, 1, 2, 11024, 11025, 11025, 11026, *np.random.default_rng(0).integers(len(mixture), size=40)])
    whole = through(stream, mixture)
    assert whole.any()
    np.testing.assert_array_equal(through(stream, *np.split(mixture, cuts)), whole)


@pytest.mark.parametrize(
    ("rate", "latency", "keep_rate"),
    [(16000, 1, False), (8000, 0.5, False), (44100, 0.75, False), (44100, 1, True), (11027, 0.9, False)],
)
def test_the_voice_is_in_time_and_has_no_seams(transparent, rate, latency, keep_rate):
    """Two tones that fade by 40 dB, so that each window has another peak, for longer than a window."""
    times = np.arange(round(4.7 * rate)) / rate
    tones = (0.4 * (np.sin(2000 * times) + np.sin(19000 * times)) * np.exp(-times)).astype(np.float32)
    stream = start(transparent, sampling_rate=rate, latency=latency, keep_rate=keep_rate)
    parts, returned = [], 0
    for pushed in range(50, len(tones) + 50, 50):
        parts.append(stream.push(tones[pushed - 50 : pushed]))
        returned += len(parts[-1])
        assert returned / stream.sampling_rate >= pushed / rate - latency
    result = np.concatenate([*parts, stream.flush()])
    expected = tones if keep_rate else audio.read(tones, rate)
    assert result.shape == expected.shape
    for start_sample in range(200, len(result) - 400, 200):
        part = slice(start_sample, start_sample + 200)
        assert agreement(result[part], expected[part]) > 45


def test_every_form_of_chunk_gives_the_same(tiny):
    integers = (MIXTURE[:3000] * 32767).astype(np.int16)
    floats = integers / 32768
    stereo, cuts = np.stack([floats, floats], axis=1), [0, 1, 3, 20, 2999]
    forms = {
        "int16": np.split(integers, cuts),
        "int32": np.split(integers.astype(np.int32) << 16, cuts),
        "single samples": list(floats),
        "tensors": torch.tensor(floats, requires_grad=True).split(700),
        "frames first": np.split(stereo, cuts),
        "channels first": np.split(stereo.T, [20, 21, 23, 23], axis=1),
        "one row": np.split(floats[None], [20, 21], axis=1),
        "inverted": np.split(stereo * [1, -1], cuts),
    }
    expected = through(start(tiny), floats)
    for name, chunks in forms.items():
        assert agreement(through(start(tiny), *chunks), expected) > 100, name
    assert agreement(through(start(tiny, channels_first=True), *np.split(stereo.T, cuts, axis=1)), expected) > 100
    assert agreement(through(start(tiny, channel=2), stereo * [np.nan, 1]), expected) > 100


def test_a_saved_speaker_serves_as_the_enrollment(tiny, tmp_path):
    tiny.enroll(CLIP, precision="float32").save(tmp_path / "john.safetensors")
    stream = tiny.stream(tmp_path / "john.safetensors", precision="float32")
    np.testing.assert_array_equal(through(stream, MIXTURE), through(start(tiny), MIXTURE))


def test_a_buffer_that_the_caller_reuses(tiny):
    stream, buffer, parts = start(tiny), np.empty(1600, np.float32), []
    for chunk in MIXTURE.reshape(-1, 1600):
        buffer[:] = chunk
        parts.append(stream.push(buffer))
    np.testing.assert_array_equal(np.concatenate([*parts, stream.flush()]), through(stream, MIXTURE))


@pytest.mark.parametrize(("frames", "samples"), [(0, 0), (1, 0), (2, 1), (300, 100)])
def test_hardly_any_input(tiny, frames, samples):
    assert through(start(tiny, sampling_rate=48000), noise(frames, 6)).shape == (samples,)


def test_silence_and_faint_noise_are_not_blown_up(mini):
    hiss = 1e-3 * noise(2 * RATE).numpy()
    result = through(mini.stream(ENROLLMENT), np.zeros(2 * RATE), hiss)
    assert not result[:RATE].any()
    assert level_db(result, hiss) < 0


def test_a_bad_chunk_is_refused_and_leaves_no_trace(tiny):
    stream = start(tiny)
    expected = through(stream, MIXTURE)
    first = stream.push(MIXTURE[:9000])
    for chunk, cause in [
        (np.r_[MIXTURE, np.nan], "NaN or infinite"),
        (MIXTURE * 32768, "give floats from -1 to 1"),
        (np.zeros((100, 2)), "has 2 channels, but those before it had 1"),
        (np.zeros((2, 2, 2)), "one or two dimensions"),
        (MIXTURE.tobytes(), "np.frombuffer"),
    ]:
        with pytest.raises(ValueError, match=cause):
            stream.push(chunk)
    np.testing.assert_array_equal(np.concatenate([first, through(stream, MIXTURE[9000:])]), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"latency": 0}, "must be 0.1 to 20 seconds"),
        ({"latency": 500}, "must be 0.1 to 20 seconds"),
        ({"sampling_rate": 48}, "sampling_rate is 48"),
        ({"rest": True}, "takes no `rest`"),
        ({"enrollment": "0:01-0:05"}, "needs a recording"),
    ],
)
def test_what_a_stream_cannot_do(tiny, options, cause):
    with pytest.raises(ValueError, match=cause):
        tiny.stream(**{"enrollment": CLIP, **options})


def test_memory_does_not_grow(tiny):
    """Silence takes the same way through the buffers, and spares the network."""
    stream, second, sizes = start(tiny, latency=4), np.zeros(RATE, np.float32), []
    tracemalloc.start()
    try:
        for seconds in (20, 200):
            for _ in range(seconds):
                stream.push(second)
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] < sizes[0] + 2 * second.nbytes


def test_threads_share_a_model(pair):
    (first, second), enrollments = pair
    mixture = (first + second)[: 2 * RATE]
    jobs = [
        lambda model: through(model.stream(enrollments[0]), *mixture.reshape(10, -1)),
        lambda model: through(model.stream(enrollments[1], precision="float32"), *mixture.reshape(10, -1)),
        lambda model: model.extract(mixture, enrollments[0], mute=False, precision="float32"),
        lambda model: model.extract(mixture, enrollments[1], mute=False),
    ]
    model = PS4Extractor.from_pretrained("mini")  # a new one, which has nothing measured or cached yet
    with using_threads(1):
        with ThreadPoolExecutor(len(jobs)) as pool:
            together = list(pool.map(lambda job: job(model), jobs))
        for job, result in zip(jobs, together, strict=True):
            np.testing.assert_array_equal(result, job(model))
