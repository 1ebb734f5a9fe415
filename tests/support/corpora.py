"""Small corpora in the layouts of REAL-PS4 and REAL-T, written as their authors do and with none of the package's code.

    rows = write_real_ps4(folder, ["AMI", "AISHELL-4"])   # splits={"TRAIN": 3, "VALIDATION": 1}: recordings in each
    rows = write_real_t(folder, ["AMI", "DipCo"])         # folder/DEV

Each recording gives one mixture with two targets, and each target has `enrollments` clips. The rows come back in the
tables' order, with the 13 columns, `segments`, `split`, and the paths `mixture` and `enrollment`. Voices are hums,
unless `voice(speaker_number, samples, seed)` supplies others.
"""

import csv
import json
from pathlib import Path

import numpy as np
import soundfile

RATE = 16_000
COLUMNS = (  # noqa: SIM905
    "mixture_utterance enrolment_speakers_utterance source language total_number_of_speaker speaker gender "
    "speaker_ratio mixture_ratio enrolment_speakers_duration mixture_overlap_duration mixture_duration "
    "ground_truth_transcript"
).split()
SPEAKERS = ("005", "012-F")  # a careless reader turns the first into a number
TEXTS = {"en": ("we could meet again on friday", "None"), "zh": ("今天我们讨论小区的环境", "好的没有问题")}


def hum(speaker, samples, seed):
    time = np.arange(samples) / RATE
    pitch = 110 + 90 * speaker + seed % 17
    voiced = sum(np.sin(2 * np.pi * pitch * harmonic * time) / harmonic for harmonic in (1, 2, 3))
    return voiced * (0.6 + 0.4 * np.sin(19 * time + seed)) + 0.01 * np.random.default_rng(seed).normal(size=samples)


def write_wav(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.95 * samples / np.abs(samples).max(), RATE, "PCM_16")
    return path


def write_csv(path, columns, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def write_part(root, split, subset, prefix, recordings, seconds=2.0, enrollments=2, voice=hum):
    language = "zh" if subset in ("AISHELL-4", "AliMeeting", "unseen_CN") else "en"
    spans = [[0.0, round(0.7 * seconds, 2)], [round(0.4 * seconds, 2), seconds]]
    samples, rows, records = round(seconds * RATE), [], {}
    for number in range(recordings):
        recording, start = f"{subset[:3]}{split[0]}_{number:02}", 10.0 + number
        seed = 10 * sum(f"{subset}{split}".encode()) + 100 * number
        mixture, mixed = f"{prefix}{recording}_mixture_{start:.2f}_{start + seconds:.2f}", np.zeros(samples)
        for index, (first, last) in enumerate(np.round(np.array(spans) * RATE).astype(int)):
            mixed[first:last] += voice(index, last - first, seed)
        mixture_path = write_wav(root / "mixtures" / f"{mixture}.wav", mixed)
        records[recording] = [
            {
                "overlap_info": {"overlap_start_time": start, "overlap_end_time": start + seconds},
                "overlap_segments": [
                    {"speaker": speaker, "start_time": start + first, "end_time": start + last}
                    for speaker, (first, last) in zip(SPEAKERS, spans, strict=True)
                ],
            }
        ]
        for index, speaker in enumerate(SPEAKERS):
            for clip in range(enrollments):
                at = 100.0 + 40 * clip
                enrollment = f"{prefix}{recording}_{speaker}_{at:.2f}_{at + seconds:.2f}"
                sound = voice(index, samples, seed + clip + 1)
                ratio = round((spans[index][1] - spans[index][0]) / seconds, 4)
                cells = [mixture, enrollment, subset, language, 2, speaker, "UF"[index], ratio, 0.3, seconds]
                cells += [round(0.3 * seconds, 2), seconds, TEXTS[language][index]]
                rows.append(
                    dict(zip(COLUMNS, cells, strict=True))
                    | {"segments": [spans[index]], "split": split.lower(), "mixture": mixture_path}
                    | {"enrollment": write_wav(root / "enrolment_speakers" / f"{enrollment}.wav", sound)}
                )
    write_csv(root / split / f"{subset}_meta.csv", COLUMNS, rows)
    (root / split / "json" / subset).mkdir(parents=True, exist_ok=True)
    (root / split / "json" / subset / "overlap_records.json").write_text(json.dumps(records))
    return rows


def write_mapping(root, folders):
    paths = sorted(path for folder in folders for path in (root / folder).iterdir())
    mapping = [{"utterance": path.stem, "path": f"/data/elsewhere/{path.parent.name}/{path.name}"} for path in paths]
    write_csv(root / "mapping.csv", ["utterance", "path"], mapping)


def write_real_ps4(folder, subsets=("AMI",), splits=None, **options):
    written = []
    for subset in subsets:
        root = Path(folder) / subset
        for split, recordings in (splits or {"TRAIN": 2}).items():
            rows = write_part(root, split, subset, f"{subset}_", recordings, **options)
            keys = ("mixture_utterance", "speaker", "mixture_duration", "segments", "source")
            lines = dict.fromkeys(json.dumps({key: row[key] for key in keys}) + "\n" for row in rows)
            (root / split / "target_activity_segments.jsonl").write_text("".join(lines))
            written += rows
        write_mapping(root, ["mixtures"])
    return written


def write_real_t(folder, subsets=("AMI",), split="DEV", recordings=2, **options):
    rows = [row for subset in subsets for row in write_part(Path(folder), split, subset, "", recordings, **options)]
    write_mapping(Path(folder), ["mixtures", "enrolment_speakers"])
    return rows
