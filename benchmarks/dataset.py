"""How long `ps4_hf.load_dataset` takes on a folder of REAL-PS4's size, and how large its cache is.

    python benchmarks/dataset.py [--scale 1 10]

The tables, labels and number of files are the release's. The audio files are empty, as a load opens none.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import datasets
from corpora import COLUMNS, write_csv

from ps4_hf import load_dataset

# Mixtures, enrollments and rows, from the dataset's card.
SIZES = {
    "AISHELL-4": (1083, 4295, 11465),
    "AliMeeting": (3332, 1760, 33148),
    "AMI": (1550, 2020, 14933),
    "CHiME6": (1091, 517, 12225),
}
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
    for folder, column in zip(("mixtures", "enrolment_speakers"), COLUMNS, strict=False):
        (root / folder).mkdir()
        for name in {row[column] for row in rows}:
            (root / folder / f"{name}.wav").touch()


def measure(scratch: Path, scale: int) -> None:
    for subset, sizes in SIZES.items():
        write_subset(scratch / "corpus" / subset, *(scale * size for size in sizes))
    for attempt in ("first", "second"):
        wall, cpu = time.perf_counter(), time.process_time()
        rows = load_dataset(scratch / "corpus", split="train", cache_dir=scratch / "cache")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{len(rows):,} rows, {attempt} load: {wall:.2f} s ({cpu:.2f} s of CPU)")
    print(f"cache: {sum(path.stat().st_size for path in (scratch / 'cache').rglob('*')) / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=int, nargs="+", default=[1], help="multiples of the release's size")
    datasets.disable_progress_bars()
    for scale in parser.parse_args().scale:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), scale)
