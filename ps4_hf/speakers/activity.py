"""Who talks in each frame, from the segmentation model's overlapping windows.

Each window's three local speakers are put in the order that best continues the windows before it, and the windows are
averaged. A local speaker is then one person for some seconds, but after a silence it may be someone else.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ..audio import SAMPLE_RATE, Samples
from ..teachers.segmentation import CLASSES, HOP, Segmentation

LOCAL_SPEAKERS = 3
FRAME_SECONDS = HOP / SAMPLE_RATE
WINDOW, STEP = 592, 148  # frames: 10 s and 2.5 s
SECTION = 32 * STEP  # frames that are finished at a time
WINDOWS_AT_ONCE = 256  # bounds the memory for many short recordings
# [classes, local speakers]: who talks in each class.
TALKS = np.array([[local in talking for local in range(LOCAL_SPEAKERS)] for talking in CLASSES], np.float32)
# For each order of the local speakers, where each class goes.
ORDERS = np.array(
    [
        [CLASSES.index(tuple(sorted(order[local] for local in talking))) for talking in CLASSES]
        for order in permutations(range(LOCAL_SPEAKERS))
    ]
)
TAPER = np.hamming(WINDOW).astype(np.float32)[:, None]  # the model is least sure at a window's ends


@dataclass(frozen=True)
class Section:
    """A stretch of a recording. Its last frame may reach past the last sample."""

    first: int  # frame of the recording
    samples: Samples
    probabilities: np.ndarray  # [frames, classes]


def sections(blocks: Iterable[Samples], segmentation: Segmentation) -> Iterator[Section]:
    """A recording of any length, in order. The result doesn't depend on how it is cut into blocks."""
    needed = (SECTION + WINDOW - STEP) * HOP  # by the windows that start in a section
    held: list[Samples] = []
    count, first, carried = 0, 0, np.zeros((0, len(CLASSES)), np.float32)
    for block in blocks:
        held.append(block)
        count += len(block)
        while count > needed:
            samples = np.concatenate(held) if len(held) > 1 else held[0]
            sums = _summed(segmentation.probabilities(np.stack(_windows(samples[:needed]))), needed, carried)
            yield _section(first, samples[: SECTION * HOP], sums[:SECTION])
            held = [samples[SECTION * HOP :]]
            carried = sums[SECTION:]
            count -= SECTION * HOP
            first += SECTION
    if count:
        samples = np.concatenate(held)
        sums = _summed(segmentation.probabilities(np.stack(_windows(samples))), count, carried)
        yield _section(first, samples, sums)


def whole_sections(recordings: Sequence[Samples], segmentation: Segmentation) -> list[Section]:
    """One section for each of many short recordings, whose windows share batches."""
    windows = [_windows(samples) for samples in recordings]
    flat = [window for own in windows for window in own]
    batches = (np.stack(flat[start : start + WINDOWS_AT_ONCE]) for start in range(0, len(flat), WINDOWS_AT_ONCE))
    results = (result for batch in batches for result in segmentation.probabilities(batch))
    nothing = np.zeros((0, len(CLASSES)), np.float32)
    return [
        _section(0, samples, _summed([next(results) for _ in own], len(samples), nothing))
        for samples, own in zip(recordings, windows, strict=True)
    ]


def _starts(samples: int) -> list[int]:
    """The windows' first frames. The last window ends with the samples."""
    last = max(0, _frames(samples) - WINDOW)
    return [*range(0, last, STEP), last] if samples else []


def _frames(samples: int) -> int:
    return math.ceil(samples / HOP)


def _windows(samples: Samples) -> list[Samples]:
    """A short window is repeated, since silence after it would shift the model's norms."""
    windows = (samples[start * HOP :][: WINDOW * HOP].astype(np.float32, copy=False) for start in _starts(len(samples)))
    return [window if len(window) == WINDOW * HOP else np.resize(window, WINDOW * HOP) for window in windows]


def _summed(windows: Iterable[np.ndarray], samples: int, carried: np.ndarray) -> np.ndarray:
    """The windows' tapered probabilities, added to those `carried` over from earlier windows."""
    sums = np.zeros((max(_frames(samples), WINDOW), len(CLASSES)), np.float32)
    sums[: len(carried)] = carried
    for start, window in zip(_starts(samples), windows, strict=True):
        so_far = sums[start : start + WINDOW]
        agreement = np.einsum("fl,ofl->o", so_far @ TALKS, window[:, ORDERS].swapaxes(0, 1) @ TALKS)
        so_far += TAPER * window[:, ORDERS[agreement.argmax()]]
    return sums[: _frames(samples)]


def _section(first: int, samples: Samples, sums: np.ndarray) -> Section:
    return Section(first, samples, sums / sums.sum(1, keepdims=True))
