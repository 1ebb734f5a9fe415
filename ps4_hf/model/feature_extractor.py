"""From clips to the padded batch that the network takes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BatchFeature, SequenceFeatureExtractor
from transformers.utils import logging

from .features import SAMPLE_RATE, at_peak, peaks
from .padding import pad_rows
from .standalone import AUTO_MAP, SavedWithCode, save_code

logger = logging.get_logger(__name__)

CPU = torch.device("cpu")


class PS4FeatureExtractor(SavedWithCode, SequenceFeatureExtractor):
    """Brings each mixture and enrollment to peak 1, as the network expects, and pads them with zeros on the right.

    A clip is mono at 16 kHz: an array, a tensor or a list of samples, or the value of a `datasets` audio column.
    """

    model_input_names = ["mixture", "enrollment", "mixture_lengths", "enrollment_lengths"]  # noqa: RUF012

    def __init__(
        self, feature_size: int = 1, sampling_rate: int = SAMPLE_RATE, padding_value: float = 0.0, **settings: Any
    ) -> None:
        super().__init__(feature_size, sampling_rate, padding_value, **settings)
        _check_rate(self.sampling_rate, "the feature extractor")
        self.auto_map = {"AutoFeatureExtractor": AUTO_MAP["AutoFeatureExtractor"]}

    def __call__(
        self,
        mixture: Any,
        enrollment: Any = None,
        labels: Any = None,
        sampling_rate: int | None = None,
        **options: Any,
    ) -> BatchFeature:
        """The arguments of the network's `forward`, always as a batch.

        Args:
            mixture: A clip, or several as a list or as [batch, samples]. A list of rows goes to `pad`, so that this
                object can be given as a collator.
            enrollment: A clip of the target alone for each mixture.
            labels: The target's clean voice in each mixture, as long as that. It is scaled with its mixture.
            sampling_rate: The clips' rate. Nothing is resampled, so any other than 16000 is an error.
            options: `return_tensors` ("pt" or, by default, "np") and `pad_to_multiple_of`.
        """
        _check_rate(sampling_rate, "the audio")
        mixtures = _as_batch(mixture)
        if isinstance(mixtures[0], Mapping) and "mixture" in mixtures[0]:
            return self.pad(mixtures, **options)
        if sampling_rate is None and not _has_rate(mixtures[0]):
            logger.warning_once("Pass `sampling_rate`, so that audio at another rate than 16000 Hz can be refused.")
        rows = [{"mixture": clip} for clip in mixtures]
        for name, value in {"enrollment": enrollment, "labels": labels}.items():
            if value is None:
                continue
            clips = _as_batch(value)
            if len(clips) != len(rows):
                raise ValueError(f"there are {len(rows)} mixtures, but `{name}` has {len(clips)}; each must be mono")
            for row, clip in zip(rows, clips, strict=True):
                row[name] = clip
        return self.pad(rows, **{"return_tensors": "np"} | options)

    def pad(self, processed_features: Any, *unused: Any, **options: Any) -> BatchFeature:
        """Collate rows with a `mixture`, an `enrollment` and perhaps `labels`. `Trainer` calls this.

        Rows may be raw, or may come from an earlier call: `mixture_lengths` and `enrollment_lengths` then undo its
        padding. The options are `return_tensors` ("pt" by default) and `pad_to_multiple_of`.
        """
        return_tensors = options.pop("return_tensors", "pt") or "np"
        multiple = options.pop("pad_to_multiple_of", None) or 1
        padding = options.pop("padding", True)
        if padding not in (True, "longest") or unused or any(options.values()):
            raise ValueError("clips are padded to the longest, and never cut; the only choice is `pad_to_multiple_of`")
        rows = _as_rows(processed_features)
        mixture, lengths = pad_rows(_column(rows, "mixture", "mixture_lengths"), CPU, multiple)
        batch = {"mixture": at_peak(mixture), "mixture_lengths": torch.tensor(lengths)}
        if "labels" in rows[0]:
            labels, label_lengths = pad_rows(_column(rows, "labels", "mixture_lengths"), CPU, multiple)
            if label_lengths != lengths:
                raise ValueError(f"the labels have {label_lengths} samples, but their mixtures have {lengths}")
            batch["labels"] = labels / peaks(mixture)
        if "enrollment" in rows[0]:
            enrollment, lengths = pad_rows(_column(rows, "enrollment", "enrollment_lengths"), CPU, multiple)
            if not enrollment.any(1).all():
                raise ValueError("an enrollment is silent, but must hold the target's voice")
            batch["enrollment"] = at_peak(enrollment)
            batch["enrollment_lengths"] = torch.tensor(lengths)
        return BatchFeature(batch, tensor_type=return_tensors)

    def save_pretrained(self, save_directory: str | os.PathLike[str], push_to_hub: bool = False, **options: Any) -> Any:
        save_code(save_directory)
        return super().save_pretrained(save_directory, push_to_hub, **options)


def _check_rate(rate: int | None, owner: str) -> None:
    if rate is not None and rate != SAMPLE_RATE:
        raise ValueError(f"{owner} has a sampling rate of {rate} Hz, but the model needs {SAMPLE_RATE} Hz; resample it")


def _has_rate(clip: Any) -> bool:
    """Whether a clip is the value of an audio column: a dictionary, or a decoder that can be indexed like one."""
    return isinstance(clip, Mapping) or hasattr(clip, "get_all_samples")


def _as_batch(value: Any) -> list[Any]:
    """One clip or several, as a list of clips."""
    if _has_rate(value) or isinstance(value, str | bytes | os.PathLike):
        return [value]
    if len(value) == 0:
        raise ValueError("the audio is empty")
    is_sample = isinstance(value[0], float | int) or getattr(value[0], "ndim", None) == 0
    return [value] if is_sample else list(value)


def _as_rows(batch: Any) -> Sequence[Mapping[str, Any]]:
    """Rows as they are, or the rows of a dictionary of columns."""
    if not isinstance(batch, Mapping):
        return batch
    return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]


def _column(rows: Sequence[Mapping[str, Any]], name: str, lengths_name: str) -> list[Tensor]:
    """Each row's clip of this name, without the padding of an earlier call."""
    clips = []
    for index, row in enumerate(rows):
        if name not in row:
            raise ValueError(f"row {index} of the batch has no `{name}`, only {list(row)}")
        _check_rate(row.get("sampling_rate"), f"row {index} of the batch")
        samples = _samples(row[name], f"`{name}` in row {index} of the batch")
        if lengths_name in row:
            samples = samples[: int(torch.as_tensor(row[lengths_name]))]
        clips.append(samples)
    return clips


def _samples(clip: Any, owner: str) -> Tensor:
    """A checked clip as float32 [samples]."""
    if isinstance(clip, str | bytes | os.PathLike) or (isinstance(clip, Mapping) and "array" not in clip):
        raise ValueError(f"{owner} is a file; read it first, and give its samples")
    if _has_rate(clip):
        _check_rate(clip["sampling_rate"], owner)
        clip = clip["array"]
    samples = clip.to(CPU, torch.float32) if isinstance(clip, Tensor) else torch.from_numpy(np.array(clip, np.float32))
    if samples.squeeze().ndim != 1 or samples.numel() == 0:
        raise ValueError(f"{owner} has the shape {tuple(samples.shape)}, but must be mono: [samples]")
    if not samples.isfinite().all():
        raise ValueError(f"{owner} has samples that are NaN or infinite")
    return samples.squeeze()
