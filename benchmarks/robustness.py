"""How a model holds up away from dry, fully overlapped pairs, on unseen speakers in measured rooms and recorded noise.

    python benchmarks/robustness.py DATA [--model mini] [--pairs 50]

DATA holds `speech/` (as for quality.py), `rooms/`, `noise/`, and `meetings/ami/` with RTTM files. Every condition has
the same voices. The reference is the target as it reaches the microphone: with its echoes, and without noise.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from harness import reverberated
from quality import decibels, draw, held_out_clips, load
from scipy import signal

from ps4_hf import audio
from ps4_hf.annotations import read_annotation, timeline
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.model.measures import si_sdr

LONGEST = 6 * SAMPLE_RATE
SNR_DB = 10
TELEPHONE = signal.butter(4, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")


def conditions(target, other, third, enrollment, here, there, noise):
    """By name: the target's part of the mixture, the rest of it, and the enrollment."""
    half = np.zeros(len(target) // 2, np.float32)
    wet, wet_other = reverberated(target, here), reverberated(other, here)
    seated, elsewhere = reverberated(enrollment, here), reverberated(enrollment, there)

    def noise_for(speech):
        own = np.resize(noise, len(speech))
        return own * speech.std() / own.std() * 10 ** (-SNR_DB / 20)

    noisy = wet_other + noise_for(wet + wet_other)
    return {
        "Dry and fully overlapped": (target, other, enrollment),
        "Half of each voice overlapped": (np.r_[target, half], np.r_[half, other], enrollment),
        "Three speakers": (target, other + third, enrollment),
        "The target 10 dB quieter": (target / 10**0.5, other, enrollment),
        f"Noise {SNR_DB} dB below the speech": (target, other + noise_for(target + other), enrollment),
        "Reverberation": (wet, wet_other, seated),
        "Reverberation and noise": (wet, noisy, seated + noise_for(seated)),
        "Reverberation and noise, enrolled in another room": (wet, noisy, elsewhere),
        "Dry, enrolled in another room": (target, other, elsewhere),
        "Dry, enrolled by telephone": (target, other, signal.sosfilt(TELEPHONE, enrollment).astype(np.float32)),
    }


def meetings(model, folder):
    """Each person is enrolled by up to 4 s of their first solo speech. The rest of the solo speech is measured."""
    levels = defaultdict(list)
    for path in audio.find(folder):
        recording = audio.read(path)
        solos = timeline.solo(read_annotation(path.with_suffix(".rttm")))
        frames = {name: timeline.to_frames(spans, len(recording), SAMPLE_RATE) for name, spans in solos.items()}
        for own in frames.values():
            enrolled, later = np.split(np.flatnonzero(own), [min(4 * SAMPLE_RATE, own.sum() // 2)])
            if len(enrolled) < 1.5 * SAMPLE_RATE:
                continue
            voice = model.extract(recording, recording[enrolled], mute=False)
            others = np.flatnonzero(np.any(list(frames.values()), axis=0) & ~own)
            for kind, samples in {"the target": later, "other people": others}.items():
                if len(samples) >= SAMPLE_RATE:
                    levels[kind].append(decibels(voice[samples], recording[samples]))
    for kind, own in levels.items():
        print(f"Real meetings without muting, the median level of {kind}: {np.median(own):+.1f} dB ({len(own)} cases)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--pairs", type=int, default=50)
    args = parser.parse_args()
    model, clips, rng = load(args.model), held_out_clips(args.data / "speech"), np.random.default_rng(2)
    rooms, noises = ([audio.read(path) for path in audio.find(args.data / name)] for name in ("rooms", "noise"))
    gains, absent = defaultdict(list), []
    for _ in range(args.pairs):
        _, drawn = draw(clips, rng, 3)
        length = min(LONGEST, *(len(speech) for speech, _ in drawn))
        voices = [0.03 * speech[:length] / speech[:length].std() for speech, _ in drawn]
        # A listed room has one measured seat, so both voices share it: only the voices tell them apart.
        here, there = (rooms[index] for index in rng.choice(len(rooms), 2, replace=False))
        noise = noises[rng.integers(len(noises))]
        for first in (0, 1):
            cases = conditions(voices[first], voices[1 - first], voices[2], drawn[first][1], here, there, noise)
            for name, (target, rest, enrollment) in cases.items():
                both = np.stack([target + rest, model.extract(target + rest, enrollment)])
                gains[name].append(si_sdr(torch.from_numpy(both), torch.from_numpy(target)).diff().item())
            strangers = voices[1 - first] + voices[2]
            absent.append(decibels(model.extract(strangers, drawn[first][1]), strangers))
    print(f"| Condition, {2 * args.pairs} cases each | Gain | Made worse |\n|---|--:|--:|")
    for name, own in gains.items():
        error = 1.96 * np.reshape(own, (-1, 2)).mean(1).std() / np.sqrt(args.pairs)
        print(f"| {name} | {np.mean(own):.1f} ± {error:.1f} dB | {np.mean(np.array(own) < 0):.0%} |")
    down = np.mean(np.array(absent) <= -20)
    print(f"The target absent, two others talking: median {np.median(absent):.1f} dB, and 20 dB down in {down:.0%}")
    meetings(model, args.data / "meetings" / "ami")


if __name__ == "__main__":
    main()
