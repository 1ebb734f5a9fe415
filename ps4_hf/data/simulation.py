"""Two-voice mixtures made on the fly from single speakers' clips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import fft, signal

from .. import audio
from ..audio import SAMPLE_RATE, Samples

SPEEDS = (0.88, 0.94, 1.0, 1.06, 1.12)  # each speed of a speaker counts as another voice
LEVEL_RANGE_DB = 4.0  # the two voices differ by up to this much
VOICE_EQ_DB = 3.0  # deviation of the equaliser that a voice shares with its enrollment
ENROLLMENT_EQ_DB = 2.0  # deviation of the enrollment's own, so that matching the microphone doesn't pay
EQ_HERTZ = (0, 150, 300, 600, 1200, 2400, 4800, 8000)
ROOM_SHARE = 0.6  # of the lone voices
RT60_SECONDS, DIRECT_DB, NOISE_DB = (0.1, 0.8), (-8, 12), (-40, -10)  # the ranges of their rooms
CACHED_CLIPS = 8192
SILENCE_DB = -30.0  # below a clip's loudest 20 ms


@dataclass(frozen=True)
class SimulatedPair:
    """One mixture, and both of its voices as targets."""

    mixture: Samples  # [samples], at peak 1
    targets: Samples  # [2, samples], summing to the mixture
    enrollments: Samples  # [2, enrollment samples], each at peak 1, from clips that are not in the mixture
    voices: tuple[int, int]  # class labels below `Simulator.num_voices`


class Simulator:
    """Draws fully overlapped pairs. A pair depends on its seed alone, so runs repeat and resume exactly."""

    def __init__(self, clips: Mapping[str, Sequence[Path]], seconds: float, enrollment_seconds: float) -> None:
        self.clips = list(clips.values())
        self.samples = round(seconds * SAMPLE_RATE)
        self.enrollment_samples = round(enrollment_seconds * SAMPLE_RATE)
        # The square root lets rare voices be heard without wearing out their few clips.
        weights = np.sqrt([sum(map(audio.duration, paths)) for paths in self.clips])
        self.probabilities = weights / weights.sum()
        self.num_voices = len(self.clips) * len(SPEEDS)

    def pair(self, seed: Sequence[int]) -> SimulatedPair:
        rng = np.random.default_rng(seed)
        targets, enrollments, voices = [], [], []
        for speaker in rng.choice(len(self.clips), 2, replace=False, p=self.probabilities):
            speed = int(rng.integers(len(SPEEDS)))
            spoken, enrolled = (self.clips[speaker][i] for i in rng.choice(len(self.clips[speaker]), 2, replace=False))
            shared_db = rng.normal(0, VOICE_EQ_DB, len(EQ_HERTZ))
            own_db = rng.normal(0, ENROLLMENT_EQ_DB, len(EQ_HERTZ))
            target = _excerpt(spoken, self.samples, SPEEDS[speed], shared_db, rng)
            enrollment = _excerpt(enrolled, self.enrollment_samples, SPEEDS[speed], shared_db + own_db, rng)
            level = 10 ** (rng.uniform(0, LEVEL_RANGE_DB) / 20)
            targets.append(target * level / (target.std() + 1e-8))
            enrollments.append(enrollment / (np.abs(enrollment).max() + 1e-8))
            voices.append(int(speaker) * len(SPEEDS) + speed)
        scaled = np.stack(targets) / (np.abs(targets[0] + targets[1]).max() + 1e-8)
        return SimulatedPair(scaled.sum(0), scaled, np.stack(enrollments), (voices[0], voices[1]))

    def solo(self, seed: Sequence[int]) -> SimulatedPair:
        """A pair of which only the first voice talks, so that the second's target is silence.

        Most are in a room, with or without the enrollments: otherwise a model takes any change of acoustics for a
        stranger, and all voices in one room for the same person.
        """
        pair, rng = self.pair(seed), np.random.default_rng([*seed, 1])
        clips = [pair.targets[0], *pair.enrollments]
        if rng.random() < ROOM_SHARE:
            inside = rng.choice([1, len(clips)])
            clips[:inside] = _in_a_room(clips[:inside], rng)
        voice, *enrollments = (clip / (np.abs(clip).max() + 1e-8) for clip in clips)
        return SimulatedPair(voice, np.stack([voice, np.zeros_like(voice)]), np.stack(enrollments), pair.voices)


def _in_a_room(clips: Sequence[Samples], rng: np.random.Generator) -> list[Samples]:
    """The clips at different places in one made-up room: a tail of decaying noise, and a steady background."""
    rt60, direct_db, noise_db = (rng.uniform(*bounds) for bounds in (RT60_SECONDS, DIRECT_DB, NOISE_DB))
    decay, rumble = np.logspace(0, -3, round(rt60 * SAMPLE_RATE)), rng.uniform(0, 0.99)
    heard = []
    for clip in clips:
        response = rng.standard_normal(len(decay)) * decay
        response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20)
        wet = signal.fftconvolve(clip, response)[: len(clip)]
        noise = signal.lfilter([1], [1, -rumble], rng.standard_normal(len(clip)))
        heard.append((wet + noise * wet.std() / noise.std() * 10 ** (noise_db / 20)).astype(np.float32))
    return heard


def _excerpt(path: Path, samples: int, speed: float, eq_db: np.ndarray, rng: np.random.Generator) -> Samples:
    """A random stretch of a clip, looped if it is short, with speed and equaliser applied in one transform."""
    clip, needed = _trimmed(path), round(samples * speed)
    start = rng.integers(len(clip) - needed + 1 if len(clip) >= needed else len(clip))
    spectrum = fft.rfft(clip.take(np.arange(start, start + needed), mode="wrap"))
    gains = 10 ** (np.interp(fft.rfftfreq(needed, 1 / SAMPLE_RATE), EQ_HERTZ, eq_db) / 20)
    return fft.irfft(spectrum * gains.astype(np.float32), samples)


@lru_cache(CACHED_CLIPS)
def _trimmed(path: Path) -> Samples:
    """A clip without its leading and trailing silence."""
    clip, frame = audio.read(path), SAMPLE_RATE // 50
    energy = np.add.reduceat(clip**2, np.arange(0, len(clip), frame))
    if not energy.any():
        raise ValueError(f"{path}: the clip is silent")
    loud = np.flatnonzero(energy >= energy.max() * 10 ** (SILENCE_DB / 10))
    return clip[loud[0] * frame : (loud[-1] + 1) * frame]
