"""The demo: two synthesized voices, mixed and then taken apart by the bundled model, and a conversation of them."""

from pathlib import Path

import numpy as np
import torch

from .. import audio
from ..annotations.timeline import Span
from ..audio.pictures import spectrograms
from ..extraction.extractor import PS4Extractor
from ..io.files import atomic
from ..model.measures import si_sdr
from ..pretrained import VOICES_FOLDER

VOICES = ("ljspeech", "john")
MIXTURE, PICTURE = "mixture.wav", "spectrograms.png"
FILES = (MIXTURE, *(f"{name}{kind}.wav" for name in VOICES for kind in (".enrollment", "")), PICTURE)
CONVERSATION = "conversation.wav"
# Who says which clip, after a pause of how many seconds. The last cuts in.
SCRIPT = (("ljspeech", "enrollment", 0.0), ("john", "speech", 0.4), ("ljspeech", "speech", -2.0))


def run_demo(model: PS4Extractor, folder: Path) -> dict[str, tuple[float, float]]:
    """Write `FILES` into a folder, and return each voice's SI-SDR in dB before and after extraction."""
    clean = [audio.read(VOICES_FOLDER / name / "speech.flac") for name in VOICES]
    sources = np.stack([clip[: min(map(len, clean))] / clip.std() for clip in clean])
    sources *= 0.9 / np.abs(sources.sum(0)).max()
    mixture = sources.sum(0)
    audio.write(folder / MIXTURE, mixture)
    panels, scores = {"Before: both voices at once": mixture}, {}
    for name, source in zip(VOICES, sources, strict=True):
        enrollment = audio.read(VOICES_FOLDER / name / "enrollment.flac")
        voice = model.extract(mixture, enrollment, mute=False)  # muting needs a model from the Hub
        audio.write(folder / f"{name}.enrollment.wav", enrollment)
        audio.write(folder / f"{name}.wav", voice)
        before, after = si_sdr(torch.from_numpy(np.stack([mixture, voice])), torch.from_numpy(source)).tolist()
        panels[f"After: {name} alone ({after - before:+.1f} dB)"], scores[name] = voice, (before, after)
    with atomic(folder / PICTURE) as partial:
        spectrograms(panels).savefig(partial, format="png")
    return scores


def conversation() -> tuple[audio.Samples, dict[str, list[Span]]]:
    """`SCRIPT` as one recording, and when each voice talks in it."""
    recording = np.zeros(0, np.float32)
    spans: dict[str, list[Span]] = {name: [] for name in VOICES}
    for name, kind, pause in SCRIPT:
        clip = audio.read(VOICES_FOLDER / name / f"{kind}.flac")
        start = len(recording) + round(pause * audio.SAMPLE_RATE)
        recording = np.pad(recording, (0, start + len(clip) - len(recording)))
        recording[start:] += clip / clip.std()
        spans[name].append((start / audio.SAMPLE_RATE, len(recording) / audio.SAMPLE_RATE))
    return 0.9 * recording / np.abs(recording).max(), spans


def track_file(speaker: str) -> str:
    return f"conversation.voice.{speaker}.wav"
