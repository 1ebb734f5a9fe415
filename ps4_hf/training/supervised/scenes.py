"""Mixtures, clean targets and enrollments, simulated in batches on the training device.

A plain pair is dry, fully overlapped and about equally loud. A scene puts it in a noisy room, where the two may take
turns, differ in level and be joined by a bystander. Tensors are [scenes, voices, ...], with the bystander last.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ...model.features import SAMPLE_RATE, at_peak
from ..arguments import SupervisedArguments
from .acoustics import (
    EQ_HERTZ,
    RESPONSE_SAMPLES,
    Rooms,
    amplitude,
    at_unit_rms,
    band_levels,
    equalized,
    interpolated,
    narrow_microphone,
    reverberated,
    rms,
)
from .draws import Draws
from .voices import SPEED_UNIT, Voices, at_speed

PAIR_DB, SCENE_DB = (0, 4), (-8, 0)  # the ranges of a voice's level, and of what a scene adds to it
BYSTANDER_SHARE, BYSTANDER_DB = 0.15, (-12, -3)
TURN_SHARE, TALKING_SHARE = 0.5, (0.35, 0.95)  # of the scenes; and of a voice's time in them
TURN_SECONDS, FADE_SAMPLES = 1.5, SAMPLE_RATE // 25

# Most speakers have one microphone, and a model would learn to match that instead of the voice. So each voice gets a
# random equaliser, its enrollment another on top, and in some scenes all voices get the same long-term spectrum.
VOICE_EQ_DB, ENROLLMENT_EQ_DB = 3.0, 2.0
ONE_SPECTRUM_SHARE, MOST_CORRECTION_DB = 0.4, 12.0
ONE_SEAT_SHARE = 0.25  # of the scenes, in which not even the echoes tell the voices apart

# Enrollments are made in the same seats or elsewhere: otherwise a model takes new acoustics for a stranger.
SAME_SEAT_SHARE, SILENT_ROOM_SHARE = 0.55, 0.45  # of the scenes; and of the remaining ones


@dataclass(frozen=True)
class Scenes:
    mixture: Tensor  # [scenes, samples], at peak 1
    targets: Tensor  # [scenes, 2, samples], as they are in the mixture, echoes included; zeros for an absent voice
    enrollments: Tensor  # [scenes, 2, enrollment samples], at peak 1, from clips that are not in the mixture
    voices: Tensor  # [scenes, 2], their numbers in `Voices`


class Simulator:
    def __init__(self, voices: Voices, args: SupervisedArguments) -> None:
        self.voices, self.args = voices, args
        if args.similar_share:
            voices.measure_pitches()

    def __call__(self, draws: Draws, samples: int, enrollment_samples: int, solo: Sequence[bool]) -> Scenes:
        """The scenes of `draws.own`, which follow from the seed alone. In a `solo` one, the second voice is absent."""
        voices, speech, enrolled = self._read(draws, _transform_size(samples), _transform_size(enrollment_samples))
        is_solo = torch.tensor(solo).to(draws.device, non_blocking=True)[:, None, None]
        is_scene = draws.chance(self.args.scene_share, 1, 1) | is_solo
        speech, enrolled = _through_microphones(draws, speech, enrolled, is_scene)
        if self.args.narrowband_share:
            narrowed = enrolled * narrow_microphone(draws, 2, enrolled.shape[-1])
            enrolled = narrowed.where(draws.chance(self.args.narrowband_share, 1, 1), enrolled)

        rooms = Rooms.draw(draws, silent=~is_scene)
        seats = rooms.responses(draws, 3)
        seats = seats[:, :1].where(draws.chance(ONE_SEAT_SHARE, 1, 1), seats)
        dry = torch.fft.irfft(speech)
        gates = _turns(draws, samples, dry.shape[-1]).where(is_scene & draws.chance(TURN_SHARE, 1, 1), 1.0)
        wet = at_unit_rms(reverberated(dry * gates, seats)[..., :samples])
        sources = wet * rms(gates[..., RESPONSE_SAMPLES:][..., :samples]) * self._gains(draws, is_scene, is_solo)

        talk = sources.sum(1, keepdim=True)
        mixture = talk + rooms.background(draws, talk)
        peak = mixture.abs().amax(-1, keepdim=True).clamp(min=1e-8)
        enrollments = _enrollments(draws, torch.fft.irfft(enrolled), enrollment_samples, rooms, seats[:, :2], is_scene)
        return Scenes((mixture / peak)[:, 0], sources[:, :2] / peak, enrollments, voices[:, :2])

    def _read(self, draws: Draws, size: int, enrollment_size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each scene's three voices, the spectra of their speech, and those of the first two's enrollments."""

        def read(scene: int) -> tuple[list[int], list[np.ndarray], list[np.ndarray]]:
            rng = np.random.default_rng([*draws.seed, 1 + scene])  # NumPy would ignore a final 0
            voices = self.voices.draw(rng, similar=rng.random() < self.args.similar_share)
            first, second = (self.voices.excerpts(voice, [size, enrollment_size], rng) for voice in voices[:2])
            (third,) = self.voices.excerpts(voices[2], [size], rng)
            return voices, [first[0], second[0], third], [first[1], second[1]]

        def spectra(scenes: Sequence[list[np.ndarray]], size: int) -> Tensor:
            excerpts = [excerpt for scene in scenes for excerpt in scene]
            return at_speed(excerpts, size, draws.device).unflatten(0, (len(scenes), -1))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # for the clips that have to be decoded
            voices, speech, enrolled = zip(*pool.map(read, draws.own), strict=True)
        numbers = torch.tensor(voices).to(draws.device, non_blocking=True)
        return numbers, spectra(speech, size), spectra(enrolled, enrollment_size)

    def _gains(self, draws: Draws, is_scene: Tensor, is_solo: Tensor) -> Tensor:
        """Each voice's amplitude while it talks."""
        pair = amplitude(draws.uniform(PAIR_DB, 2, 1) + is_scene * draws.uniform(SCENE_DB, 2, 1))
        has_bystander = is_scene & draws.chance(BYSTANDER_SHARE * (len(self.voices.clips) > 2), 1, 1)
        bystander = amplitude(draws.uniform(BYSTANDER_DB, 1, 1)) * has_bystander
        return torch.cat([pair[:, :1], pair[:, 1:] * ~is_solo, bystander], dim=1)


def _transform_size(samples: int) -> int:
    """Room for the samples and the echoes before them, in a size that is quick to transform at every speed."""
    return SPEED_UNIT * next_fast_len(-(-(samples + RESPONSE_SAMPLES) // SPEED_UNIT), real=True)


def _through_microphones(draws: Draws, speech: Tensor, enrolled: Tensor, is_scene: Tensor) -> tuple[Tensor, Tensor]:
    """The two spectra, equalised."""
    own_db = VOICE_EQ_DB * draws.normal(3, len(EQ_HERTZ))
    levels = band_levels(speech)
    common = levels.mean(1, keepdim=True)
    one_spectrum = is_scene & draws.chance(ONE_SPECTRUM_SHARE, 1, 1)

    def gains_db(levels: Tensor) -> Tensor:
        correction = (common - levels).clamp(-MOST_CORRECTION_DB, MOST_CORRECTION_DB)
        return (correction + own_db[:, :1]).where(one_spectrum, own_db[:, : levels.shape[1]])

    enrollment_db = gains_db(band_levels(enrolled)) + ENROLLMENT_EQ_DB * draws.normal(2, len(EQ_HERTZ))
    return equalized(speech, gains_db(levels)), equalized(enrolled, enrollment_db)


def _turns(draws: Draws, samples: int, size: int) -> Tensor:
    """Gains of 0 and 1, with short fades, for the transform's `size`. Each voice talks in some of the `samples`."""
    urge = interpolated(draws.normal(3, 2 + round(size / SAMPLE_RATE / TURN_SECONDS)), size // FADE_SAMPLES)
    heard = urge[..., RESPONSE_SAMPLES // FADE_SAMPLES : (RESPONSE_SAMPLES + samples) // FADE_SAMPLES]
    rank = (draws.uniform(TALKING_SHARE, 3, 1) * heard.shape[-1]).long()
    threshold = heard.sort(descending=True).values.gather(-1, rank)
    return interpolated((urge >= threshold).float(), size)


def _enrollments(draws: Draws, dry: Tensor, samples: int, rooms: Rooms, seats: Tensor, is_scene: Tensor) -> Tensor:
    elsewhere = Rooms.draw(draws, silent=~is_scene | draws.chance(SILENT_ROOM_SHARE, 1, 1))
    same_seat = draws.chance(SAME_SEAT_SHARE, 1, 1)
    wet = reverberated(dry, seats.where(same_seat, elsewhere.responses(draws, 2)))[..., :samples]
    return at_peak(wet + rooms.where(same_seat, elsewhere).background(draws, wet))
