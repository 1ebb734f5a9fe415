"""`ps4` as a user runs it: start-up, and time and peak memory from a minute to three hours.

python benchmarks/command.py [--model mini] [--minutes 1 180]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ps4_hf import audio
from ps4_hf.pretrained import VOICES_FOLDER

PS4 = Path(sys.executable).with_name("ps4")
PERIOD = 5 * audio.SAMPLE_RATE


def run(*arguments):
    """Seconds and peak MB."""
    start = time.perf_counter()
    process = subprocess.Popen([PS4, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"ps4 {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**10


def snr(path, start, target):
    """Over half a minute, level included."""
    error = audio.read(path, start=start, end=start + 30) - np.tile(target, 6)
    return 10 * np.log10(np.mean(target**2) / np.mean(error**2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--minutes", type=int, nargs="+", default=[1, 180])
    parser.add_argument("--files", type=int, default=200)
    args = parser.parse_args()
    print(f"ps4 --help: {min(run('--help')[0] for _ in range(5)):.2f} s")
    target, other = (audio.read(VOICES_FOLDER / name / "speech.flac")[:PERIOD] / 2 for name in ("john", "ljspeech"))
    options = "--enroll", VOICES_FOLDER / "john" / "enrollment.flac", "--model", args.model, "--overwrite"
    with tempfile.TemporaryDirectory() as folder:
        recording, voice = Path(folder, "recording.flac"), Path(folder, "voice.wav")
        for minutes in args.minutes:
            with audio.writer(recording, subtype="PCM_16") as append:
                for _ in range(minutes * 12):
                    append(target + other)
            seconds, peak = run("extract", recording, *options, "-o", voice)
            first, last = (snr(voice, start, target) for start in (0, minutes * 60 - 30))
            print(
                f"{minutes} min: {seconds:.1f} s ({minutes * 60 / seconds:.0f}x real time), {peak:.0f} MB; "
                f"SNR {first:.1f} dB at the start, {last:.1f} dB at the end"
            )
        for index in range(args.files):
            audio.write(Path(folder, "clips", f"{index}.wav"), (target + other)[: 2 * audio.SAMPLE_RATE + 100 * index])
        seconds, peak = run("extract", Path(folder, "clips"), *options)
        print(f"{args.files} files of 2 s and more: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
