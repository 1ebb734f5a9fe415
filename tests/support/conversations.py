"""Conversations of the two bundled voices, and the models that find their speakers."""

import numpy as np
import pytest
import torch
from scipy import signal

from ps4_hf.annotations import timeline
from ps4_hf.annotations.timeline import Turn
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.speakers.speech import Segment
from ps4_hf.teachers.segmentation import Segmentation
from ps4_hf.teachers.speaker import SpeakerEncoder

from .models import voice


@pytest.fixture(scope="session")
def segmentation():
    return Segmentation.from_pretrained()


@pytest.fixture(scope="session")
def embed(campplus_file):
    encoder = SpeakerEncoder.from_pretrained(campplus_file)

    def embed(clips):
        with torch.inference_mode():
            return np.concatenate([encoder(torch.from_numpy(clip / np.abs(clip).max())[None]) for clip in clips])

    return embed


def conversation(*script):
    """A recording and its turns, from (name, start) for each sentence. A third item is a gain in dB."""
    turns, clips = [], []
    for name, start, *gain in script:
        clip = voice(name)
        clips.append(0.05 * clip / clip.std() * 10 ** (sum(gain) / 20))
        turns.append(Turn(start, start + len(clip) / SAMPLE_RATE, name))
    samples = round((max(turn.end for turn in turns) + 0.5) * SAMPLE_RATE)
    recording = 3e-4 * np.random.default_rng(0).standard_normal(samples, np.float32)
    for turn, clip in zip(turns, clips, strict=True):
        recording[round(turn.start * SAMPLE_RATE) :][: len(clip)] += clip
    return recording, turns


def elsewhere(clip, seed=0):
    """The clip in a room whose echoes fall by 60 dB in 0.4 s, with noise 20 dB down, through a small microphone."""
    rng = np.random.default_rng(seed)
    length = round(0.4 * SAMPLE_RATE)
    response = rng.standard_normal(length) * np.logspace(0, -3, length)
    response[0] = 1.25 * np.linalg.norm(response)  # the direct sound
    wet = signal.fftconvolve(clip, response)[: len(clip)]
    noisy = wet / wet.std() + 0.1 * rng.standard_normal(len(wet))
    band = rng.uniform(120, 450), rng.uniform(3000, 7000)
    heard = signal.sosfilt(signal.butter(4, band, "bandpass", fs=SAMPLE_RATE, output="sos"), noisy)
    return (clip.std() * heard).astype(np.float32)


def solo_segment(span, local_speaker, embedding):
    return Segment(*span, str(local_speaker), solo=[span], sure=[span], doubt=0.0, embedding=embedding)


def covered(spans, by):
    """The share of `spans` that lies in `by`."""
    return 1 - timeline.length(timeline.subtract(spans, by)) / timeline.length(spans)
