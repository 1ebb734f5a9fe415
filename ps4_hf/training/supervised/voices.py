"""The speech that scenes are made of: who talks in each, and which stretches of their clips."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

from ... import audio
from ...audio import SAMPLE_RATE, Samples

SPEED_UNIT = 16
SPEEDS = (14, 15, 16, 17, 18)  # in sixteenths; each speed of a speaker counts as another voice
CACHE_BYTES = 4 << 30  # 37 hours of decoded clips; further ones are decoded whenever they are drawn
SILENCE_DB = -30.0  # below a clip's loudest 20 ms
PITCH_HERTZ, PITCH_FRAME, PITCH_SECONDS = (60, 400), 640, 6
SIMILAR_SHARE = 0.04  # a voice's similar ones are this share of all voices: the nearest in pitch


class Voices:
    """Voice number `speaker * len(SPEEDS) + speed` is a speaker at one of the speeds."""

    def __init__(self, groups: Sequence[Sequence[Sequence[Path]]]) -> None:
        """`groups` holds each speaker's clips. Speakers are paired within their group, such as one meeting."""
        self.clips = [clips for group in groups for clips in group]
        self.groups = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        # The square root lets rare speakers be heard without wearing out their few clips.
        self.weights = np.sqrt([sum(map(audio.duration, paths)) for paths in self.clips])
        self.log_pitches = np.empty(0)  # of each voice
        self._decoded: dict[Path, np.ndarray] = {}
        self._decoded_bytes = 0

    def __len__(self) -> int:
        return len(self.clips) * len(SPEEDS)

    def draw(self, rng: np.random.Generator, similar: bool) -> list[int]:
        """The voices of a pair and of a bystander. Where there are only two speakers, the bystander is one of them."""
        odds = self.weights * (self.groups == rng.choice(self.groups))
        first = _draw_voice(odds, rng)
        odds[first // len(SPEEDS)] = 0
        second = self._similar_to(first, rng) if similar else _draw_voice(odds, rng)
        odds = self.weights.copy()
        if len(odds) > 2:
            odds[[first // len(SPEEDS), second // len(SPEEDS)]] = 0
        return [first, second, _draw_voice(odds, rng)]

    def excerpts(self, voice: int, sizes: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
        """One or two excerpts that share no clip, each as long as `at_speed` needs to make its size."""
        speaker, speed = divmod(voice, len(SPEEDS))
        paths = self.clips[speaker]
        halves = np.array_split(rng.permutation(len(paths)), 2)
        excerpts = []
        for size, half in zip(sizes, halves, strict=False):
            needed = size * SPEEDS[speed] // SPEED_UNIT
            pieces: list[np.ndarray] = []
            for index in half:
                pieces.append(self._read(paths[index]))
                if sum(map(len, pieces)) >= needed:
                    break
            excerpts.append(_stretch_of(np.concatenate(pieces), needed, rng))
        return excerpts

    def measure_pitches(self) -> None:
        """From the beginning of each speaker's first clip. Drawing similar voices needs this."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pitches = list(pool.map(lambda paths: median_pitch(audio.read(paths[0], end=PITCH_SECONDS)), self.clips))
        self.log_pitches = np.log(np.outer(pitches, SPEEDS) / SPEED_UNIT).ravel()

    def _similar_to(self, voice: int, rng: np.random.Generator) -> int:
        distances = np.abs(self.log_pitches - self.log_pitches[voice])
        distances.reshape(-1, len(SPEEDS))[voice // len(SPEEDS)] = np.inf
        count = max(1, round(SIMILAR_SHARE * len(self)))
        return int(rng.choice(np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])))

    def _read(self, path: Path) -> np.ndarray:
        if path in self._decoded:
            return self._decoded[path]
        clip = trimmed(path)
        clip = (clip / np.abs(clip).max()).astype(np.float16)
        if self._decoded_bytes < CACHE_BYTES:
            self._decoded[path] = clip
            self._decoded_bytes += clip.nbytes
        return clip


def at_speed(excerpts: Sequence[np.ndarray], size: int, device: torch.device) -> Tensor:
    """The spectra, [excerpts, bins], of excerpts that are sped up or slowed down to last `size` samples."""
    bins = size // 2 + 1
    spectra: dict[int, Tensor] = {}
    for length in set(map(len, excerpts)):
        rows = [row for row, excerpt in enumerate(excerpts) if len(excerpt) == length]
        batch = torch.from_numpy(np.stack([excerpts[row] for row in rows])).to(device, non_blocking=True)
        spectrum = torch.fft.rfft(batch.float())[:, :bins]
        spectra.update(zip(rows, F.pad(spectrum, (0, bins - spectrum.shape[1])), strict=True))
    return torch.stack([spectra[row] for row in range(len(excerpts))])


def median_pitch(clip: Samples) -> float:
    """In hertz, by autocorrelation, over the quarter of the frames that are loudest at their period."""
    frames = sliding_window_view(np.pad(clip, (0, PITCH_FRAME)), PITCH_FRAME)[:: PITCH_FRAME // 2]
    correlations = np.fft.irfft(np.abs(np.fft.rfft(frames, 2 * PITCH_FRAME)) ** 2)
    shortest, longest = SAMPLE_RATE // PITCH_HERTZ[1], SAMPLE_RATE // PITCH_HERTZ[0]
    periods = shortest + correlations[:, shortest:longest].argmax(1)
    strengths = correlations[np.arange(len(frames)), periods]
    return SAMPLE_RATE / float(np.median(periods[strengths >= np.quantile(strengths, 0.75)]))


def _draw_voice(odds: np.ndarray, rng: np.random.Generator) -> int:
    speaker = rng.choice(len(odds), p=odds / odds.sum())
    return int(speaker * len(SPEEDS) + rng.integers(len(SPEEDS)))


def _stretch_of(speech: np.ndarray, samples: int, rng: np.random.Generator) -> np.ndarray:
    """From a random start. Speech that is too short is repeated."""
    if len(speech) < samples:
        return np.resize(np.roll(speech, rng.integers(len(speech))), samples)
    start = rng.integers(len(speech) - samples + 1)
    return speech[start : start + samples]


def trimmed(path: Path) -> Samples:
    """A clip without its leading and trailing silence."""
    clip, frame = audio.read(path), SAMPLE_RATE // 50
    energy = np.add.reduceat(clip**2, np.arange(0, len(clip), frame))
    if not energy.any():
        raise ValueError(f"{path}: the clip is silent")
    loud = np.flatnonzero(energy >= energy.max() * 10 ** (SILENCE_DB / 10))
    return clip[loud[0] * frame : (loud[-1] + 1) * frame]
