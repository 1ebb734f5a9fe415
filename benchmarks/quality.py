"""How well a model separates unseen speakers, tells them apart, and stays silent for strangers.

    python benchmarks/quality.py SPEECH_FOLDER [--model mini] [--verifier ID] [--rooms DIR]

The folder's index needs `split` (the `test` speakers are used) and `gender`. Every enrollment is another utterance.
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
import torch
from scipy.signal import fftconvolve

from ps4_hf import PS4Extractor, audio
from ps4_hf.cli.errors import quiet_transformers
from ps4_hf.data.speech import speaker_clips
from ps4_hf.extraction.inference import Inference
from ps4_hf.io.tables import read_table
from ps4_hf.model.measures import si_sdr
from ps4_hf.teachers.speaker import SpeakerEncoder

SHORTEST, LONGEST = 3, 10  # seconds of an utterance
CLIPS_EACH = 10


def load(name):
    quiet_transformers()
    logging.getLogger("ps4_hf.extraction").setLevel(logging.ERROR)
    return PS4Extractor.from_pretrained(name)


def held_out_clips(folder):
    speech = speaker_clips(folder, "test")
    return {speaker: [p for p in paths if audio.duration(p) >= SHORTEST] for speaker, paths in speech.items()}


def draw(clips, rng, count=2):
    """Some speakers, and for each an utterance and an enrollment."""
    speakers = rng.choice(list(clips), count, replace=False)
    return speakers, [[audio.read(p, end=LONGEST) for p in rng.choice(clips[s], 2, replace=False)] for s in speakers]


def decibels(samples, reference):
    return 20 * np.log10((np.linalg.norm(samples) + 1e-20) / np.linalg.norm(reference))


def separation(model, clips, genders, pairs, options):
    rng, rows, busy, seconds = np.random.default_rng(0), [], 0.0, 0.0
    for _ in range(pairs):
        speakers, drawn = draw(clips, rng)
        length = min(len(speech) for speech, _ in drawn)
        sources = [0.03 * speech[:length] / speech[:length].std() for speech, _ in drawn]
        for source, (_, enrollment) in zip(sources, drawn, strict=True):
            start = time.perf_counter()
            voice = model.extract(sum(sources), enrollment, **options)
            busy, seconds = busy + time.perf_counter() - start, seconds + length / audio.SAMPLE_RATE
            before, after = si_sdr(torch.from_numpy(np.stack([sum(sources), voice])), torch.from_numpy(source))
            rows.append((after - before, genders[speakers[0]] == genders[speakers[1]], decibels(voice, source)))
    gains, same, levels = np.array(rows).T
    error = 1.96 * gains.reshape(-1, 2).mean(1).std() / np.sqrt(pairs)
    print(f"SI-SDR gain on fully overlapped 0 dB pairs: {gains.mean():.2f} +- {error:.2f} dB")
    for name, chosen in [("All", gains), ("Same gender", gains[same == 1]), ("Different genders", gains[same == 0])]:
        print(f"| {name} | {len(chosen)} | {chosen.mean():.1f} dB | {np.mean(chosen < 0):.0%} |")
    print(f"Level against the clean voice, percentiles 5, 50 and 95: {np.percentile(levels, [5, 50, 95]).round(1)} dB")
    print(f"{seconds / busy:.0f}x real time on these clips, enrollments included")


def verification(model, clips):
    """The speaker encoder's equal error rate over all pairs of 3 s clips, dry and through one random equaliser each."""
    rng = np.random.default_rng(3)
    chosen = [(speaker, path) for speaker, paths in clips.items() for path in rng.permutation(paths)[:CLIPS_EACH]]
    speakers = np.array([speaker for speaker, _ in chosen])
    dry = np.stack([audio.read(path)[: SHORTEST * audio.SAMPLE_RATE] for _, path in chosen])
    spectra = np.fft.rfft(dry)
    gains_db = [np.interp(np.linspace(0, 8, spectra.shape[1]), range(9), rng.normal(0, 6, 9)) for _ in dry]
    pairs = np.triu_indices(len(chosen), 1)
    same = (speakers[:, None] == speakers)[pairs]
    for name, waveforms in {"dry": dry, "equalised": np.fft.irfft(spectra * 10 ** (np.array(gains_db) / 20))}.items():
        embeddings = Inference(model).embed(list(waveforms))
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        ranked = same[np.argsort((embeddings @ embeddings.T)[pairs])]
        missed, accepted = np.cumsum(ranked) / ranked.sum(), 1 - np.cumsum(~ranked) / np.sum(~ranked)
        error = np.maximum(missed, accepted).min()
        print(f"The speaker encoder's equal error rate on {len(chosen)} {name} clips: {error:.1%}")


def muting(model, clips, rooms, cases, options):
    rng, levels = np.random.default_rng(1), {}
    for _ in range(cases):
        _, ((target, enrollment), (stranger, _)) = draw(clips, rng)
        recordings = {"stranger": stranger, "target": target}
        if rooms:
            recordings["target in a room"] = fftconvolve(target, audio.read(rng.choice(rooms)))[: len(target)]
        for name, recording in recordings.items():
            recording = 0.5 * recording / np.abs(recording).max()
            muted, unmuted = (model.extract(recording, enrollment, **options, mute=mute) for mute in (True, False))
            levels.setdefault(name, []).append([decibels(voice, recording) for voice in (muted, unmuted)])
    for name, own in levels.items():
        down, kept = np.mean(np.array(own) <= -20, axis=0), np.mean(np.abs(own) <= 3, axis=0)
        print(f"{name} alone: 20 dB down in {down[0]:.0%}, within 3 dB in {kept[0]:.0%}", end="")
        print(f" (without muting: {down[1]:.0%} and {kept[1]:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--muting", type=int, default=100)
    parser.add_argument("--verifier")
    parser.add_argument("--rooms", type=Path, help="impulse responses, to try a target whose enrollment is dry")
    args = parser.parse_args()
    model, clips = load(args.model), held_out_clips(args.speech)
    options = {"verifier": args.verifier and SpeakerEncoder.from_pretrained(args.verifier)}
    genders = {row["speaker"]: row["gender"] for _, row in read_table(args.speech / "index.tsv", ["gender"])}
    if args.pairs:
        separation(model, clips, genders, args.pairs, options)
    verification(model, clips)
    if args.muting:
        muting(model, clips, args.rooms and audio.find(args.rooms), args.muting, options)


if __name__ == "__main__":
    main()
