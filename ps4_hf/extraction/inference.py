"""A model on its device, in one precision, running clips of any lengths in padded batches."""

import copy
import logging
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .. import audio
from ..audio import Samples
from ..backends.choice import choose_backend, prepared_for_inference
from ..backends.plain import WINDOW
from ..backends.precision import running_in
from ..backends.views import replacing
from ..model.cues import EncodedSpeaker
from ..model.features import at_peak
from ..model.network import PS4Network
from ..model.padding import pad_rows
from ..pretrained import VOICES_FOLDER
from ..teachers.speaker import SpeakerEncoder
from .level import matching_gain

logger = logging.getLogger(__name__)

LEAST_FILL = 0.6  # the shortest row of a batch has this share of the longest
ENCODER_SAMPLES = 8 * WINDOW  # the most in an encoder's batch
PROBE_SECONDS = 0.5  # of each bundled voice, to measure the network's gain

Result = TypeVar("Result")

_usual_gains: WeakKeyDictionary[PS4Network, tuple[object, float]] = WeakKeyDictionary()  # with the weights' versions


class Inference:
    """Clips go in at any level, and are brought to peak 1. Make a new one if the model's weights change.

    Args:
        batch_size: The most clips in one pass, instead of as many as suit the device.
    """

    def __init__(self, model: PS4Network, precision: str = "auto", batch_size: int | None = None) -> None:
        self.original, self.batch_size = model, batch_size
        self.model, self.dtype = prepared_for_inference(model, precision)
        self.backend = choose_backend(self.model, self.dtype)
        self.batch_samples = batch_size * WINDOW if batch_size else self.backend.batch_samples()
        # The encoder's activations are unbounded, and could leave float16's range.
        self.encoder_dtype = torch.float32 if self.dtype == torch.float16 else self.dtype

    def separate(self, mixtures: Sequence[Samples], speakers: Sequence[EncodedSpeaker]) -> list[Samples]:
        """The network's raw output for each mixture and its speaker."""

        def run(rows: list[int]) -> list[Samples]:
            batch, lengths = _padded([mixtures[row] for row in rows], self.model.device, self.model.config.n_fft)
            speaker = EncodedSpeaker.join([speakers[row] for row in rows])
            outputs = self.backend(batch, speaker, lengths).float().numpy(force=True)
            return [output[: len(mixtures[row])] for row, output in zip(rows, outputs, strict=True)]

        return self._in_batches(run, mixtures, self.batch_samples)

    def enroll(self, enrollments: Sequence[Samples]) -> list[EncodedSpeaker]:
        """Each enrollment as `separate` takes it."""

        def run(rows: list[int]) -> list[EncodedSpeaker]:
            batch, lengths = _padded([enrollments[row] for row in rows], self.model.device)
            with running_in(self.encoder_dtype, self.model.device):
                return self.model.encode_speaker(batch, lengths).rows()

        return self._in_batches(run, enrollments, min(self.batch_samples, ENCODER_SAMPLES))

    def embed(self, clips: Sequence[Samples], encoder: SpeakerEncoder | None = None) -> np.ndarray:
        """[clips, embedding], by the model's own speaker encoder unless another is given."""
        device = next(encoder.parameters()).device if encoder else self.model.device

        def run(rows: list[int]) -> list[Tensor]:
            batch, lengths = _padded([clips[row] for row in rows], device)
            if encoder:
                return list(encoder(batch, lengths))
            with running_in(self.encoder_dtype, device):
                return list(self._embedder.encode_speaker(batch, lengths).embedding.float())

        return torch.stack(self._in_batches(run, clips, min(self.batch_samples, ENCODER_SAMPLES))).numpy(force=True)

    @cached_property
    def _embedder(self) -> PS4Network:
        """A view of the model without a TF map, whose `encode_speaker` doesn't compute the spectra for one."""
        view = replacing(self.model)
        view.config = copy.copy(self.model.config)
        view.config.input_channels = [name for name in view.config.input_channels if name != "tf_map"]
        return view

    @cached_property
    def usual_gain(self) -> float:
        """The gain that the output needs when a voice is alone. Training doesn't fix it, so it is measured.

        It is kept with the model until its weights or the precision change.
        """
        weights = self.original.separator.parameters()
        version = self.dtype, [(weight.data_ptr(), weight.is_inference() or weight._version) for weight in weights]
        known_version, gain = _usual_gains.get(self.original, (None, 0.0))
        if known_version != version:
            gain = self._measure_gain()
            _usual_gains[self.original] = version, gain
        return gain

    def _measure_gain(self) -> float:
        voices = [audio.read(path, end=3) for path in sorted(VOICES_FOLDER.glob("*/enrollment.flac"))]
        probes = [voice[-round(PROBE_SECONDS * audio.SAMPLE_RATE) :] for voice in voices]
        outputs = self.separate(probes, self.enroll(voices))
        if not np.isfinite(outputs).all():  # which the caller will find, and report with its recording
            return 0.0
        gains = [matching_gain(output, x / np.abs(x).max()) for output, x in zip(outputs, probes, strict=True)]
        return float(np.mean(gains))

    def _in_batches(
        self, run: Callable[[list[int]], list[Result]], clips: Sequence[Samples], most_samples: int
    ) -> list[Result]:
        """`run` on batches of the clips' indices, and its results in the clips' order."""
        results: dict[int, Result] = {}
        waiting = similar_lengths([len(clip) for clip in clips], most_samples, self.batch_size)
        while waiting:
            rows = waiting.pop()
            try:
                with torch.inference_mode():
                    results.update(zip(rows, run(rows), strict=True))
            except torch.OutOfMemoryError as error:  # another program may have taken some since it was measured
                if len(rows) == 1:
                    raise OSError(f"{self.model.device} has too little free memory for one clip") from error
                logger.info("A batch of %d clips didn't fit in memory, and is halved", len(rows))
                waiting += [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
        return [results[row] for row in range(len(clips))]


def similar_lengths(lengths: Sequence[int], most_samples: int, most_rows: int | None = None) -> list[list[int]]:
    """The indices in batches, each with its longest row first, and with at most `most_samples` once it is padded."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        batch = batches[-1] if batches else []
        width = lengths[batch[0]] if batch else 0
        has_room = (len(batch) + 1) * width <= most_samples and len(batch) != most_rows
        if batch and has_room and lengths[index] >= LEAST_FILL * width:
            batch.append(index)
        else:
            batches.append([index])
    return batches


def separate(model: PS4Network, mixture: Samples, enrollment: Samples, precision: str) -> Samples:
    """See `PS4Extractor.separate`."""
    inference, clips = Inference(model, precision), list(np.atleast_2d(mixture))
    (speaker,) = inference.enroll([np.ravel(enrollment)])
    return np.reshape(inference.separate(clips, [speaker] * len(clips)), np.shape(mixture))


def _padded(clips: Sequence[Any], device: torch.device, shortest: int = 0) -> tuple[Tensor, list[int]]:
    """At peak 1, and in float32: NumPy's usual float64 doesn't exist on MPS. Zeros fill a clip up to `shortest`."""
    rows = [torch.from_numpy(np.array(clip, np.float32)) for clip in clips]
    batch, lengths = pad_rows([F.pad(row, (0, max(0, shortest - len(row)))) for row in rows], device)
    return at_peak(batch), lengths
