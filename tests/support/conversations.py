"""Conversations of the two bundled voices, and the models that find their speakers."""

import numpy as np
import pytest
import torch

from ps4_hf.annotations import timeline
from ps4_hf.annotations.timeline import Turn
from ps4_hf.audio import SAMPLE_RATE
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


def covered(spans, by):
    """The share of `spans` that lies in `by`."""
    return 1 - timeline.length(timeline.subtract(spans, by)) / timeline.length(spans)
