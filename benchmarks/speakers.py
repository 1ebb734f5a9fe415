"""Measures the figures in docs/speakers.md."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from meetings import LEVEL_DB, SNR_DB, places, seat

from ps4_hf import audio
from ps4_hf.annotations.timeline import Turn
from ps4_hf.audio import SAMPLE_RATE, Samples
from ps4_hf.data.acoustics import reverberated
from ps4_hf.data.simulation import trimmed
from ps4_hf.io.tables import read_table, write_table

SPEECH_LEVEL = 0.03
OVERLAP_SHARE, OVERLAP_SECONDS, PAUSE_SECONDS = 0.4, (0.5, 4.0), (0.1, 1.0)  # at a change of speaker


@dataclass
class Meeting:
    recording: Samples
    turns: list[Turn]  # with their text
    parts: dict[str, Samples]  # each person alone, as they sound in the recording
    enrollments: dict[str, Samples]  # another utterance of each, without the room


def utterances(data, split):
    """Each LibriSpeech reader's transcribed files, for the readers who have three minutes of them."""
    found = defaultdict(list)
    for _, row in read_table(data / "speech/index.tsv", ["path"]):
        if row["split"] == split and row["origin"].startswith("LibriSpeech") and row["transcript"]:
            found[row["speaker"]].append(row)
    return {name: rows for name, rows in sorted(found.items()) if sum(float(row["seconds"]) for row in rows) > 180}


def simulate(data, number, split="test", seconds=600):
    """Meeting `number`, always the same: 2 + number % 5 readers, who talk unequal shares, in a measured room.

    A reader's utterances come again only when all have been used.
    """
    rng = np.random.default_rng([number, split == "test"])
    readers, (rooms, noises) = utterances(data, split), places(data, split)
    names = [str(name) for name in rng.choice(list(readers), 2 + number % 5, replace=False)]
    shares = rng.dirichlet(np.full(len(names), 3.0))
    scripts, enrollments = {}, {}
    for name in names:
        rows = [readers[name][index] for index in rng.permutation(len(readers[name]))]
        enrolled = min(rows, key=lambda row: abs(float(row["seconds"]) - 8))
        enrollments[name] = trimmed(data / "speech" / enrolled["path"])
        scripts[name] = cycle([row for row in rows if row is not enrolled])
    parts = {name: np.zeros(seconds * SAMPLE_RATE, np.float32) for name in names}
    turns = []
    while True:
        allowed = shares * [not turns or name != turns[-1].speaker for name in names]
        name = names[rng.choice(len(names), p=allowed / allowed.sum())]
        row = next(scripts[name])
        clip = trimmed(data / "speech" / row["path"])
        duration = len(clip) / SAMPLE_RATE
        start = rng.uniform(*PAUSE_SECONDS) + (turns[-1].end if turns else 0)
        if turns and rng.random() < OVERLAP_SHARE:
            start = turns[-1].end - min(rng.uniform(*OVERLAP_SECONDS), 0.5 * duration, 0.45 * turns[-1].duration)
        start = round(start, 2)
        if start + duration > seconds:
            break
        parts[name][round(start * SAMPLE_RATE) :][: len(clip)] = clip / clip.std()
        turns.append(Turn(start, round(start + duration, 2), name, row["transcript"].capitalize() + "."))
    room, noise = audio.read(rooms[number % len(rooms)]), audio.read(noises[number % len(noises)])
    for name, part in parts.items():
        gain = SPEECH_LEVEL * 10 ** (rng.uniform(-LEVEL_DB, LEVEL_DB) / 20)
        parts[name] = (gain * reverberated(part, seat(room, rng).astype(np.float32))).astype(np.float32)
    noise = np.resize(noise, seconds * SAMPLE_RATE) * SPEECH_LEVEL / noise.std() * 10 ** (-rng.uniform(*SNR_DB) / 20)
    return Meeting((sum(parts.values()) + noise).astype(np.float32), turns, parts, enrollments)


def save(meeting, path):
    """The recording as WAV, and its turns as CSV beside it."""
    audio.write(path.with_suffix(".wav"), meeting.recording)
    columns = ["speaker", "start", "end", "text"]
    write_table(
        path.with_suffix(".csv"), columns, [{key: getattr(turn, key) for key in columns} for turn in meeting.turns]
    )
