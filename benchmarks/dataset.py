"""How long `ps4_hf.load_dataset` takes to load a folder of REAL-PS4's size, and to give its rows with their audio.

    python benchmarks/dataset.py [--scale 1 10] [--rows 1000]

The tables, labels and number of files are the release's. Mixtures last 16 s and enrollments 8 s. They are links to a
few files, so the disk's speed is left out. CPU time includes the loader's workers.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import datasets
from support.corpora import COLUMNS, write_csv
from support.meetings import write_audio
from torch.utils.data import DataLoader

from ps4_hf import load_dataset

# Mixtures, enrollments and rows, from the dataset's card.
SIZES = {
    "AISHELL-4": (1083, 4295, 11465),
    "AliMeeting": (3332, 1760, 33148),
    "AMI": (1550, 2020, 14933),
    "CHiME6": (1091, 517, 12225),
}
BATCH = 8
TEXT = "and then we would have to think about what the remote control is going to look like " * 2


def write_subset(root: Path, mixtures: int, enrollments: int, count: int) -> None:
    rows, labels = [], {}
    for index in range(count):
        at, speaker = index * mixtures // count, f"{index // 5 % 2:03}-F"
        mixture = f"{root.name}_20200622_M_R002S07C01_mixture_{at}.00_{at + 16}.00"
        enrollment = f"{root.name}_20200622_M_R002S07C01_005-F_{index % enrollments}.00_{index % enrollments + 8}.00"
        numbers = [round(0.2 + index / count / 2, 6), round(at / mixtures, 6), 8.0, 7.9, 16.0]
        cells = [mixture, enrollment, root.name, "en", 3, speaker, "F", *numbers, f"{at} {TEXT}"]
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
        labels[mixture, speaker] = {"mixture_utterance": mixture, "speaker": speaker, "segments": [[0.5, 4], [6, 15.2]]}
    write_csv(root / f"TRAIN/{root.name}_meta.csv", COLUMNS, rows)
    (root / "TRAIN/target_activity_segments.jsonl").write_text("\n".join(map(json.dumps, labels.values())))
    for folder, column, seconds in zip(("mixtures", "enrolment_speakers"), COLUMNS, (16, 8), strict=False):
        clip = write_audio(root / f"{folder}.wav", seconds)
        (root / folder).mkdir()
        for name in {row[column] for row in rows}:
            (root / folder / f"{name}.wav").hardlink_to(clip)


@contextmanager
def timed(title: str, rows: int | None = None):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    rates = f"; {rows / wall:,.0f} rows a second, {rows / cpu:,.0f} a CPU second" if rows else ""
    print(f"  {title}: {wall:.2f} s ({cpu:.2f} s of CPU){rates}")


def measure(scratch: Path, scale: int, count: int) -> None:
    for subset, sizes in SIZES.items():
        write_subset(scratch / "corpus" / subset, *(scale * size for size in sizes))
    options = {"path": scratch / "corpus", "split": "train", "cache_dir": scratch / "cache"}
    print(f"{scale * sum(rows for *_, rows in SIZES.values()):,} rows")
    for attempt in ("first", "second"):
        with timed(f"{attempt} load"):
            rows = load_dataset(**options)
    print(f"  cache: {sum(path.stat().st_size for path in (scratch / 'cache').rglob('*')) / 1e6:.0f} MB")
    with timed("first load with num_proc=2"):
        load_dataset(**options | {"cache_dir": scratch / "other-cache"}, num_proc=2)
    with timed("opening a stream"):
        stream = load_dataset(**options, streaming=True)
    ways = {
        "in order": rows,
        "shuffled": rows.shuffle(seed=0),
        "streaming": stream,
        "shuffled DataLoader": DataLoader(rows, BATCH, shuffle=True, collate_fn=samples),
        "the same with two workers": DataLoader(rows, BATCH, shuffle=True, collate_fn=samples, num_workers=2),
    }
    for title, source in ways.items():
        with timed(title, count):
            for _ in islice(source, count // BATCH if isinstance(source, DataLoader) else count):
                pass


def samples(rows: list[dict]) -> list:
    return [row[column]["array"] for row in rows for column in ("mixture", "enrollment")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=int, nargs="+", default=[1], help="multiples of the release's size")
    parser.add_argument("--rows", type=int, default=1000, help="how many to read in each way")
    arguments = parser.parse_args()
    datasets.disable_progress_bars()
    for scale in arguments.scale:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), scale, arguments.rows)
