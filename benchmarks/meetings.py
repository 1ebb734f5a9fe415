"""Builds the corpora of the ablation study in docs/ablation.md, with `ps4 corpus build`.

    python benchmarks/meetings.py DATA -o runs/meetings

DATA holds `speech/`, `rooms/` and `noise/`, each with an index.tsv, and `meetings/ami/`. The subset Simulated has
far-field meetings of four readers. Its validation split shares no speaker, site or noise with its training split, and
only that split keeps the clean targets. The subset AMI is cut from the real excerpts.
"""

import argparse
import shutil
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import reverberated, trimmed
from scipy import signal

from ps4_hf import audio, load_dataset
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.data import layout
from ps4_hf.io.tables import read_table, write_table

SIZES = {"train": (60, 6, 2), "test": (15, 2, 1)}  # meetings; exchanges in each; each person's turns alone
PEOPLE = 4
EXCHANGE, PAUSE = 5.0, 0.6  # seconds; in an exchange one person starts, and another cuts in and ends it
SHORT, LONG = (2.8, 4.6), (4.7, 9.0)  # seconds of an utterance in an exchange, and of one that is spoken alone
LONGEST_RT60, LEAST_DIRECT_DB, LEVEL_DB, SNR_DB = 0.7, -7, 2.5, (15, 25)
DIRECT = 40  # samples on each side of a response's peak


def readers(folder, split):
    """Each LibriSpeech reader's short and long utterances, with their words as Whisper would write them."""
    found = defaultdict(lambda: ([], []))
    for _, row in read_table(folder / "index.tsv", ["path"]):
        wanted = row["split"] == split and row["origin"].startswith("LibriSpeech")
        if wanted and SHORT[0] < float(row["seconds"]) < LONG[1] and len(row["transcript"].split()) >= 5:
            clip = trimmed(folder / row["path"])
            for own, (least, most) in zip(found[row["speaker"]], (SHORT, LONG), strict=True):
                if least <= len(clip) / SAMPLE_RATE <= most:
                    own.append((clip, row["transcript"].capitalize() + "."))
    return {name: own for name, own in sorted(found.items()) if len(own[0]) >= 2 and len(own[1]) >= 2}


def places(data, split):
    """Every third site, and every third noise, is kept for the test."""

    def own(items):
        return [item for index, item in enumerate(sorted(set(items))) if (index % 3 == 0) == (split == "test")]

    rooms = [
        row
        for _, row in read_table(data / "rooms/index.tsv", ["path"])
        if float(row["rt60_estimate"]) <= LONGEST_RT60 and float(row["drr_db_estimate"]) >= LEAST_DIRECT_DB
    ]
    sites = own(row["site"] for row in rooms)
    return [data / "rooms" / row["path"] for row in rooms if row["site"] in sites], own(audio.find(data / "noise"))


def seat(response, rng):
    """Another seat in a measured room: its direct sound, and its echoes at their own level in new phases."""
    response = response[max(0, np.abs(response).argmax() - DIRECT) :]
    cut = 2 * DIRECT
    spectrum = signal.stft(response[cut:], nperseg=128)[2]
    tail = signal.istft(spectrum * np.exp(2j * np.pi * rng.random(spectrum.shape)), nperseg=128)[1]
    tail *= np.linalg.norm(response[cut:]) / np.linalg.norm(tail)
    return np.concatenate([response[:cut] * 10 ** (rng.normal(0, 2) / 20), tail])


def meeting(voices, exchanges, solos, response, noise, rng):
    """The recording, each person's part of it, and the turns."""
    script, now = [], PAUSE
    for name, (_, long) in voices.items():
        for index in rng.choice(len(long), solos, replace=False):
            script.append((name, now, *long[index]))
            now = round(now + len(long[index][0]) / SAMPLE_RATE + PAUSE, 2)
    for pair in np.concatenate([rng.permutation(list(voices)) for _ in range(exchanges // 2)]).reshape(-1, 2):
        first, second = (voices[name][0][rng.integers(len(voices[name][0]))] for name in pair)
        script += [(pair[0], now, *first), (pair[1], now + EXCHANGE - len(second[0]) / SAMPLE_RATE, *second)]
        now = round(now + EXCHANGE + PAUSE, 2)
    parts = {name: np.zeros(round(now * SAMPLE_RATE), np.float32) for name in voices}
    for name, start, clip, _ in script:
        parts[name][round(start * SAMPLE_RATE) :][: len(clip)] = 0.03 * clip / clip.std()
    for name, part in parts.items():
        parts[name] = reverberated(part, seat(response, rng)) * 10 ** (rng.uniform(-LEVEL_DB, LEVEL_DB) / 20)
    noise = np.resize(noise, round(now * SAMPLE_RATE))
    recording = sum(parts.values()) + noise * 0.03 / noise.std() * 10 ** (-rng.uniform(*SNR_DB) / 20)
    turns = [
        {"speaker": name, "start": f"{start:.2f}", "end": f"{start + len(clip) / SAMPLE_RATE:.2f}", "text": text}
        for name, start, clip, text in script
    ]
    return recording, parts, turns


def build(source, name, output, options):
    subprocess.run(
        [sys.executable, "-m", "ps4_hf", "corpus", "build", source, "--name", name, "-o", output, *options], check=True
    )


def simulated(data, scratch, output):
    rng, read, clean = np.random.default_rng(0), cache(audio.read), {}
    for split, (count, *plan) in SIZES.items():
        people, (rooms, noises) = readers(data / "speech", split), places(data, split)
        print(f"{split}: {len(people)} readers, {len(rooms)} responses, {len(noises)} noises", flush=True)
        for number in range(count):
            voices = {name: people[name] for name in map(str, rng.choice(list(people), PEOPLE, replace=False))}
            room, noise = read(rooms[number % len(rooms)]), read(noises[number % len(noises)])
            recording, parts, turns = meeting(voices, *plan, room, noise, rng)
            audio.write(scratch / f"{split}{number}.wav", recording.astype(np.float32))
            write_table(scratch / f"{split}{number}.csv", list(turns[0]), turns)
            if split == "test":
                clean[f"{split}{number}"] = parts
    held = [f"--hold-out={name}" for name in clean]
    build(scratch, "Simulated", output, ["--min-overlap=0.5", "--min-duration=4", "--min-enrollment=4", *held])
    folder = output / layout.built_part("Simulated", held_out=True).path("targets")
    for row in load_dataset(output, "Simulated", split="validation").remove_columns(list(layout.AUDIO)):
        recording, start, end = layout.parse_mixture(row["mixture_utterance"])
        part = clean[recording.removeprefix("Simulated_")][row["speaker"]]
        target = part[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)].astype(np.float32)
        audio.write(folder / f"{row['mixture_utterance']}-{row['speaker']}.wav", target)


def real(data, scratch, output):
    for path in audio.find(data / "meetings/ami"):
        for suffix, copy in ((".flac", ".flac"), (".turns.tsv", ".tsv"), (".words.tsv", ".words.tsv")):
            shutil.copyfile(path.with_suffix(suffix), scratch / (path.stem + copy))
    rules = ["--min-overlap=1", "--min-duration=3", "--max-duration=11", "--min-enrollment=1.5", "--enrollments=1"]
    build(scratch, "AMI", output, rules)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", "-o", type=Path, required=True)
    args = parser.parse_args()
    for make in (simulated, real):
        with TemporaryDirectory() as scratch:
            make(args.data, Path(scratch), args.output)


if __name__ == "__main__":
    main()
