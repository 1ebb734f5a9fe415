"""What live extraction loses against `extract`, and how fast it runs, at several latencies.

    python benchmarks/live.py SPEECH_FOLDER [--model mini] [--pairs 20] [--latencies 0.25 0.5 1]

The mixtures are those of quality.py. Speed is measured once the window is full, in chunks of 20 ms.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from harness import describe
from quality import decibels, draw, held_out_clips, load

from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.extraction.live import CONTEXT_SECONDS
from ps4_hf.model.measures import si_sdr

CHUNK = SAMPLE_RATE // 50
TIMED_SECONDS = 10


def cases(folder, pairs):
    """A mixture, the clean voice and its enrollment, for each speaker of each pair."""
    clips, rng = held_out_clips(folder), np.random.default_rng(0)
    for _ in range(pairs):
        _, drawn = draw(clips, rng)
        length = min(len(speech) for speech, _ in drawn)
        sources = [0.03 * speech[:length] / speech[:length].std() for speech, _ in drawn]
        for source, (_, enrollment) in zip(sources, drawn, strict=True):
            yield sum(sources), source, enrollment


def gain(voice, mixture, source):
    before, after = si_sdr(torch.from_numpy(np.stack([mixture, voice])), torch.from_numpy(source))
    return float(after - before)


def live(model, mixture, enrollment, latency):
    stream = model.stream(enrollment, latency=latency)
    return np.concatenate([stream.push(mixture), stream.flush()])


def speed(model, mixture, enrollment, latency):
    """Times real time, by the clock and by CPU time."""
    stream = model.stream(enrollment, latency=latency)
    stream.push(np.resize(mixture, round((CONTEXT_SECONDS + latency) * SAMPLE_RATE)))
    chunks = np.resize(mixture, TIMED_SECONDS * SAMPLE_RATE).reshape(-1, CHUNK)
    clock, cpu = time.perf_counter(), time.process_time()
    for chunk in chunks:
        stream.push(chunk)
    return TIMED_SECONDS / (time.perf_counter() - clock), TIMED_SECONDS / (time.process_time() - cpu)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--latencies", type=float, nargs="+", default=[0.25, 0.5, 1.0])
    args = parser.parse_args()
    model = load(args.model).to(args.device)
    drawn = list(cases(args.speech, args.pairs))
    offline = [model.extract(mixture, enrollment) for mixture, _, enrollment in drawn]
    offline_gains = [gain(voice, mixture, source) for voice, (mixture, source, _) in zip(offline, drawn, strict=True)]
    print(f"{describe(args.device)}. Offline, SI-SDR gains {np.mean(offline_gains):.1f} dB in {len(drawn)} cases.")
    print("| Latency | Loss, 95 % interval | Level against offline, percentiles 5, 50, 95 | Speed | In CPU time |")
    for latency in args.latencies:
        gains, levels = [], []
        for (mixture, source, enrollment), whole in zip(drawn, offline, strict=True):
            voice = live(model, mixture, enrollment, latency)
            gains.append(gain(voice, mixture, source))
            levels.append(decibels(voice, whole))
        losses = np.subtract(offline_gains, gains).reshape(-1, 2).mean(1)  # the two cases of a pair aren't independent
        loss = f"{losses.mean():.1f} ± {1.96 * losses.std() / np.sqrt(args.pairs):.1f} dB"
        level = ", ".join(f"{value:+.1f}" for value in np.percentile(levels, [5, 50, 95]))
        mixture, _, enrollment = drawn[0]
        by_clock, by_cpu = speed(model, mixture, enrollment, latency)
        print(f"| {latency:g} s | {loss} | {level} dB | {by_clock:.1f}x | {by_cpu:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
