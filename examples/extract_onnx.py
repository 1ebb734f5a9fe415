"""Extract a voice with NumPy and ONNX Runtime alone.

    ps4 export -o ps4.onnx
    python extract_onnx.py ps4.onnx meeting.wav alice.wav voice.wav

The audio is 16-bit WAV at 16 kHz, such as `ffmpeg -i meeting.m4a -ar 16000 -ac 1 meeting.wav` writes.
"""

import argparse
import math
import os
import wave
from pathlib import Path

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to Microsoft
import onnxruntime

RATE = 16_000
WINDOW, OVERLAP = 30 * RATE, RATE  # PS4 was trained on up to 30 s, and memory grows with the length


def read(path: Path) -> np.ndarray:
    try:
        with wave.open(str(path)) as file:
            rate, width, channels = file.getframerate(), file.getsampwidth(), file.getnchannels()
            data = file.readframes(file.getnframes())
            stated = file.getnframes() * width * channels
    except (wave.Error, EOFError) as error:
        raise ValueError(f"{path}: not a plain 16-bit WAV file") from error
    if (rate, width) != (RATE, 2):
        raise ValueError(f"{path}: it has {8 * width} bits at {rate} Hz, and needs 16 bits at {RATE} Hz")
    if not data or len(data) < stated:
        raise ValueError(f"{path}: the file is empty or truncated")
    return np.frombuffer(data, "<i2").reshape(-1, channels).mean(1, dtype=np.float32) / 32768


def write(path: Path, samples: np.ndarray) -> None:
    samples = samples / max(1, np.abs(samples).max())
    with path.open("xb") as new, wave.open(new, "wb") as file:
        file.setparams((1, 2, RATE, len(samples), "NONE", ""))
        file.writeframes((samples * 32767).round().astype("<i2").tobytes())


def extract(session: onnxruntime.InferenceSession, recording: np.ndarray, enrollment: np.ndarray) -> np.ndarray:
    def separate(mixture: np.ndarray) -> np.ndarray:
        (voice,) = session.run(["voice"], {"mixture": mixture[None], "enrollment": enrollment[None]})
        return voice[0] * np.abs(mixture).max()  # the graph brings its inputs to peak 1

    # The network's gain is arbitrary. The loudest part of the enrollment, where the voice is alone, shows it.
    loudest = np.abs(enrollment).argmax()
    probe = enrollment[max(0, loudest - RATE) : loudest + RATE]
    gain = np.linalg.norm(probe) / np.linalg.norm(separate(probe))

    voice, fade = np.zeros_like(recording), np.linspace(0, 1, OVERLAP, dtype=np.float32)
    count = max(1, math.ceil((len(recording) - OVERLAP) / (WINDOW - OVERLAP)))
    edges = np.linspace(0, len(recording) - OVERLAP, count + 1).round().astype(int)  # windows of equal length
    for start, end in zip(edges[:-1], edges[1:] + OVERLAP, strict=True):
        part = gain * separate(recording[start:end])
        if start:
            part[:OVERLAP] = fade * part[:OVERLAP] + (1 - fade) * voice[start : start + OVERLAP]
        voice[start:end] = part
    return voice


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "recording", "enrollment", "output"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    try:
        if arguments.output.exists():
            raise ValueError(f"{arguments.output}: it exists already")
        recording, enrollment = read(arguments.recording), read(arguments.enrollment)[:WINDOW]
        if len(enrollment) < RATE / 2 or not enrollment.any():
            raise ValueError(f"{arguments.enrollment}: an enrollment needs 0.5 s of speech or more")
        session = onnxruntime.InferenceSession(arguments.model.read_bytes())
        write(arguments.output, extract(session, recording, enrollment))
    except (ValueError, OSError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
