"""A corpus to try training on, made from the bundled synthesized voices. It is far too small to teach anything."""

from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

from .. import audio
from ..audio import SAMPLE_RATE
from ..evaluation.signals import at_peak
from ..io.tables import read_table
from ..pretrained import VOICES_FOLDER
from .rows import Clip, Row

DEMO = "demo"
MIXTURE_SAMPLES = 152_000  # 9.5 s, which DNSMOS scores in one window
STARTS = ((0.5, 2.5), (3.0, 1.0))  # of the two voices, in seconds: a mixture for each


def demo_rows(folder: Path) -> list[Row]:
    """Write the mixtures to `folder`. Each pairing of two sentences is a recording, and both voices are targets."""
    voices = defaultdict(list)
    for _, entry in read_table(VOICES_FOLDER / "index.tsv", ("path", "speaker", "transcript")):
        voices[entry["speaker"]].append((VOICES_FOLDER / entry["path"], entry["transcript"]))
    rows = []
    for (recording, sentences), starts in product(enumerate(product(*voices.values())), STARTS):
        path, mixture = folder / f"{recording}_{starts[0]}.wav", np.zeros(MIXTURE_SAMPLES, np.float32)
        for clips, (spoken, text), start in zip(voices.values(), sentences, starts, strict=True):
            voice = at_peak(audio.read(spoken))
            mixture[round(start * SAMPLE_RATE) :][: len(voice)] += voice
            enrollment = Clip.whole(next(other for other, _ in clips if other != spoken))
            segments = [(start, start + len(voice) / SAMPLE_RATE)]
            rows.append(Row(DEMO, str(recording), Clip(str(path), MIXTURE_SAMPLES), enrollment, "en", text, segments))
        audio.write(path, at_peak(mixture))
    return rows
