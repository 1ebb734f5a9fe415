"""Spectrograms, for the demo."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from . import SAMPLE_RATE, Samples

FRAME = 512  # samples
MAX_COLUMNS = 1500  # frames drawn, however long the audio
RANGE_DB = 70


def spectrograms(panels: Mapping[str, Samples]) -> Figure:
    """A titled panel for each clip, on one colour scale so that their levels compare."""
    images = {title: _decibels(samples) for title, samples in panels.items()}
    top = max(-100, *(image.max() for image in images.values()))
    figure = Figure(figsize=(10, 2.1 * len(panels)), layout="constrained")
    for index, (title, image) in enumerate(images.items(), 1):
        axes = figure.add_subplot(len(panels), 1, index, ylabel="kHz")
        extent = (0, len(panels[title]) / SAMPLE_RATE, 0, SAMPLE_RATE / 2000)
        axes.imshow(image, "magma", vmin=top - RANGE_DB, vmax=top, extent=extent, origin="lower", aspect="auto")
        axes.set_title(title, loc="left", parse_math=False)
    figure.supxlabel("seconds", fontsize="medium")
    return figure


def _decibels(samples: Samples) -> np.ndarray:
    padded = np.pad(samples, FRAME // 2) if len(samples) < FRAME else samples  # hours of audio aren't copied
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)
    spectrum = np.fft.rfft(frames[:: max(FRAME // 4, len(frames) // MAX_COLUMNS)] * np.hanning(FRAME))
    return 20 * np.log10(np.abs(spectrum).T + 1e-12)
