"""Each interface as users call it: start-up, a 2 s clip, many short files and a long recording.

python benchmarks/interfaces.py [--model mini] [--minutes 60] [--files 500] [--full command] [--only page onnx]

Every interface gets a tenth of the sizes, and those named by --full get all of them too. The long recording is a stereo
M4A at 48 kHz, except for ONNX, whose example takes only WAV. The command's times include its start-up.
"""

import argparse
import contextlib
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np

PS4 = [sys.executable, "-m", "ps4_hf"]
SCRIPT = Path(__file__).resolve()
EXAMPLE = SCRIPT.parents[1] / "examples" / "extract_onnx.py"
INTERFACES = ("python", "command", "pipeline", "page", "onnx")
RATE, PHONE_RATE = 16_000, 48_000
PERIOD = 5.12  # seconds after which the long recording repeats: whole AAC frames, so that it is encoded only once
SEPARATE_PROCESS = "--child"  # how this script runs a library interface, away from its own imports and memory


def write_inputs(folder, minutes, files):
    """Two voices at once, in each form. Returns one period of the voice that is enrolled."""
    import av
    import soxr

    from ps4_hf import audio
    from ps4_hf.pretrained import VOICES_FOLDER

    target, other = (audio.read(VOICES_FOLDER / name / "speech.flac", end=PERIOD) / 2 for name in ("john", "ljspeech"))
    mixture, periods = target + other, max(1, round(minutes * 60 / PERIOD))
    audio.write(folder / "enrollment.wav", audio.read(VOICES_FOLDER / "john" / "enrollment.flac"), subtype="PCM_16")
    audio.write(folder / "clip.wav", mixture[: 2 * RATE], subtype="PCM_16")
    for index in range(files):  # each of another length
        audio.write(folder / "files" / f"{index}.wav", mixture[index : 2 * RATE + 2 * index], subtype="PCM_16")
    with audio.writer(folder / "long.wav", subtype="PCM_16") as append:
        for _ in range(periods):
            append(mixture)
    with av.open(str(folder / "long.m4a"), "w") as container:
        track, length = container.add_stream("aac", rate=PHONE_RATE, layout="stereo"), round(PERIOD * PHONE_RATE)
        frame = av.AudioFrame.from_ndarray(np.tile(soxr.resample(mixture, RATE, PHONE_RATE), (2, 3)), "fltp", "stereo")
        frame.rate, frame.pts, frame.time_base = PHONE_RATE, 0, Fraction(1, PHONE_RATE)
        middle = [bytes(packet) for packet in track.encode(frame) if length <= packet.pts < 2 * length]
        for index, data in enumerate(middle * periods):
            packet, samples = av.Packet(data), length // len(middle)
            packet.stream, packet.time_base, packet.duration = track, frame.time_base, samples
            packet.pts = packet.dts = index * samples
            container.mux(packet)
    return target


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def workloads(extract, long="long.m4a"):
    """The seconds that `extract(recording, output)` takes for the clip, the files and the long recording."""
    files = list(Path("files").iterdir())
    return [
        timed(extract, Path("clip.wav"), Path("out/clip.wav")),
        sum(timed(extract, path, Path("out", path.name)) for path in files),
        timed(extract, Path(long), Path("out/long.wav")),
    ]


def peak_of(process):
    """Wait for a process, and return its peak memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    if status and os.waitstatus_to_exitcode(status) != 143:  # the page is asked to end
        sys.exit(f"{' '.join(process.args)} failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def started(*command):
    """A process, the first line that it prints, and the seconds until then."""
    start, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline(), time.perf_counter() - start


def command(model):
    peaks = []

    def extract(source):
        arguments = ["extract", source, "--enroll", "enrollment.wav", "--model", model, "-o", "out"]
        peaks.append(peak_of(subprocess.Popen([*PS4, *arguments], stdout=subprocess.DEVNULL)))

    return [None, *(timed(extract, source) for source in ("clip.wav", "files", "long.m4a"))], max(peaks)


def page(model):
    from huggingface_hub.utils import httpx

    process, line, start_up = started(*PS4, "serve", "--model", model)
    try:
        with httpx.Client(base_url=line.split()[1], trust_env=False, timeout=None) as client:

            def extract(recording, output):
                meeting = f"meetings/{client.put('meetings', content=recording.read_bytes()).json()}"
                while not client.get(f"{meeting}/state").json()["seconds"]:
                    time.sleep(0.01)
                client.delete(f"{meeting}/job")  # it has gone on to find everyone
                client.put(f"{meeting}/person?clip=enrollment.wav", content=Path("enrollment.wav").read_bytes())
                while client.get(f"{meeting}/job").json()["running"]:
                    time.sleep(0.01)
                marked = next(one for one in client.get(f"{meeting}/state").json()["speakers"] if one["origin"])
                output.write_bytes(client.get(f"{meeting}/speakers/{marked['id']}").content)

            times = workloads(extract)
    finally:
        process.terminate()
    return [start_up, *times], peak_of(process)


def library(interface, model):
    if interface == "onnx":
        subprocess.run([*PS4, "export", "--model", model, "-o", "model.onnx", "--overwrite"], check=True, stdout=2)
    process, _, start_up = started(sys.executable, str(SCRIPT), SEPARATE_PROCESS, interface, model)
    times = process.stdout.read()
    peak = peak_of(process)
    return [start_up, *json.loads(times)], peak


def child(interface, name):
    if interface == "onnx":
        example = argparse.Namespace(**runpy.run_path(str(EXAMPLE)))
        session = example.onnxruntime.InferenceSession("model.onnx")

        def extract(recording, output):
            example.write(output, example.extract(session, *map(example.read, (recording, Path("enrollment.wav")))))
    else:
        from ps4_hf import PS4Extractor, audio, pipeline

        model = PS4Extractor.from_pretrained(name) if interface == "python" else pipeline(model=name)

        def extract(recording, output):
            arguments = recording, "enrollment.wav"
            audio.write(output, model.extract(*arguments) if interface == "python" else model(*arguments)["audio"])

    print("ready", flush=True)
    print(json.dumps(workloads(extract, "long.wav" if interface == "onnx" else "long.m4a")))


def snr(target):
    """Of the long recording's last period, level included. It shows drift, and work left undone."""
    from ps4_hf import audio

    voice = audio.read("out/long.wav", start=audio.duration("long.wav") - PERIOD)
    return 10 * np.log10(np.sum(target**2) / np.sum((voice - target) ** 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--files", type=int, default=500)
    parser.add_argument("--full", nargs="*", choices=INTERFACES, default=["command"])
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=INTERFACES)
    args = parser.parse_args()
    model = os.path.abspath(args.model) if os.path.exists(args.model) else args.model

    quietly = partial(subprocess.run, capture_output=True)
    for arguments in ("--help", "extract missing.wav --enroll 0:00-0:05"):
        print(f"`ps4 {arguments}`: {min(timed(quietly, [*PS4, *arguments.split()]) for _ in range(3)):.2f} s\n")
    print("| Interface | Start-up | 2 s clip | Files of 2 s | Long recording | Peak memory | SNR at its end |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for share, interfaces in [(0.1, args.only), (1, [name for name in args.only if name in args.full])]:
        if not interfaces:
            continue
        minutes, files = args.minutes * share, max(1, round(args.files * share))
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            target = write_inputs(Path(), minutes, files)
            for name in interfaces:
                os.mkdir("out")
                times, peak = {"command": command, "page": page}.get(name, partial(library, name))(model)
                start_up, clip, many, long = ("" if seconds is None else f"{seconds:.1f} s" for seconds in times)
                cells = name, start_up, clip, f"{files}: {many}", f"{minutes:g} min: {long}", f"{peak:,.0f} MB"
                print("|", " | ".join(cells), f"| {snr(target):.1f} dB |", flush=True)
                shutil.rmtree("out")


if __name__ == "__main__":
    if sys.argv[1:2] == [SEPARATE_PROCESS]:
        child(*sys.argv[2:])
    else:
        main()
