"""How fast `ps4 corpus build` is, how much memory it takes, and how its mixtures compare with the release's.

    python benchmarks/corpus.py [--hours 1 10] [--annotations FOLDER]

The audio is noise: the builder's work depends only on the annotations. FOLDER holds real sessions' annotations as
ami/ (the manual annotations, unpacked), aishell4/stm/ and alimeeting/rttm/.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.meetings import built_rows, conversation, write_annotation, write_audio

from ps4_hf.annotations import read_annotation

RECORDINGS = 2


def build(source: Path, output: Path, *options: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and the largest process's peak memory in MB, for the whole command."""
    command = [sys.executable, "-m", "ps4_hf", "corpus", "build", source, "--name", "Talks", "-o", output, *options]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"the build of {source} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def speed(scratch: Path, hours: float) -> None:
    seconds = hours * 3600 / RECORDINGS
    for index in range(RECORDINGS):
        write_audio(scratch / f"source/{index}.wav", seconds, seed=index)
        write_annotation(scratch / f"source/{index}.csv", conversation(seconds, seed=index))
    wall, cpu, memory = build(scratch / "source", scratch / "corpus")
    again, _, _ = build(scratch / "source", scratch / "corpus")
    print(
        f"{hours:g} h in {RECORDINGS} recordings: {len(built_rows(scratch / 'corpus')):,} rows in {wall:.1f} s "
        f"({hours * 3600 / wall:,.0f}x real time; {hours * 3600 / cpu:,.0f}x per CPU second), {memory:.0f} MB; "
        f"run again, {again:.1f} s"
    )


def real_sessions(scratch: Path, annotations: Path) -> None:
    shutil.copytree(annotations / "ami", scratch / "AMI/manual", copy_function=shutil.copyfile)
    for path in (annotations / "ami/rttm").iterdir():
        write_audio(scratch / f"AMI/{path.stem}.Array1-01.wav", max(turn.end for turn in read_annotation(path)) + 30)
    for name, folder in [("AISHELL-4", "aishell4/stm"), ("AliMeeting", "alimeeting/rttm")]:
        for path in (annotations / folder).iterdir():
            write_audio(scratch / name / f"{path.stem}.wav", max(turn.end for turn in read_annotation(path)) + 1)
            shutil.copyfile(path, scratch / name / path.name)
    print("| Corpus | Options | Mixtures | Minutes | Mean length (s) | Mean overlap | Rows per mixture | CPU (s) |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in ("AISHELL-4", "AliMeeting", "AMI"):
        for options in (["--max-run", "30"], [], ["--rule", "overlaps", "--no-transcripts"]):
            form = ["--format", "ami" if name == "AMI" else "folder", "--overwrite"]
            _, cpu, _ = build(scratch / name, scratch / "corpus", *form, *options)
            rows = built_rows(scratch / "corpus")
            mixtures = {row["mixture_utterance"]: row for row in rows}.values()
            seconds, ratio = (sum(float(row[c]) for row in mixtures) for c in ("mixture_duration", "mixture_ratio"))
            count = len(mixtures)
            print(
                f"| {name} | {' '.join(options) or 'none'} | {count} | {seconds / 60:.0f} | {seconds / count:.1f} "
                f"| {ratio / count:.2f} | {len(rows) / count:.1f} | {cpu:.1f} |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=float, nargs="*", default=[1, 10])
    parser.add_argument("--annotations", type=Path)
    arguments = parser.parse_args()
    for hours in arguments.hours:
        with tempfile.TemporaryDirectory() as scratch:
            speed(Path(scratch), hours)
    if arguments.annotations:
        with tempfile.TemporaryDirectory() as scratch:
            real_sessions(Path(scratch), arguments.annotations)
