"""An `Audio` feature that needs neither torchcodec nor a system FFmpeg."""

import io
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import soundfile
import soxr
from datasets.features.features import register_feature

from .. import audio
from ..io import hub

# Neighbouring rows share their files, and each request counts against the Hub's rate limit.
_download = lru_cache(maxsize=64)(hub.download_url)


@dataclass
class Waveform(datasets.Audio):
    """Decodes to `{"path", "array", "sampling_rate"}`, with `array` as mono float32.

    Audio that `map` has read and left unchanged is stored as its path again, so caches hold no copy of it.
    `save_to_disk` and `push_to_hub` do copy it, into every row. Such a copy loads only after
    `from ps4_hf import load_dataset`, unless both columns were first cast to `datasets.Audio()`.
    """

    sampling_rate: int = audio.SAMPLE_RATE
    _type: str = field(default="Waveform", init=False, repr=False)

    def decode_example(self, value: dict[str, Any], token_per_repo_id: Mapping[str, hub.Token] | None = None) -> Any:
        if "array" in value:
            return value
        path, source = value["path"], value["bytes"]
        repo_id = hub.dataset_at(path) if source is None else None
        if repo_id:
            source = _download(path, (token_per_repo_id or {}).get(repo_id))
        samples = audio.read(path if source is None else source, role=path or "audio")
        if self.sampling_rate != audio.SAMPLE_RATE:
            samples = soxr.resample(samples, audio.SAMPLE_RATE, self.sampling_rate)
        return {"path": path, "array": samples, "sampling_rate": self.sampling_rate}

    def encode_example(self, value: Any) -> dict[str, Any]:
        if isinstance(value, str | os.PathLike):
            return {"bytes": None, "path": os.fspath(value)}
        if isinstance(value, bytes):
            return {"bytes": value, "path": None}
        if value.get("array") is None:
            return {"bytes": value.get("bytes"), "path": value.get("path")}
        samples, rate = np.asarray(value["array"], np.float32), value.get("sampling_rate") or self.sampling_rate
        stored = {"bytes": None, "path": value.get("path")}
        on_disk = rate == self.sampling_rate and os.path.isfile(stored["path"] or "")
        if on_disk and np.array_equal(samples, self.decode_example(stored)["array"]):
            return stored
        file = io.BytesIO()
        soundfile.write(file, samples.T, rate, "FLOAT", format="WAV")
        return {"bytes": file.getvalue(), "path": None}

    def cast_storage(self, storage: pa.Array) -> pa.StructArray:
        if pa.types.is_struct(storage.type) and "array" in storage.type.names:
            encoded = [self.encode_example(_decoded(item)) if item.is_valid else None for item in storage]
            storage = pa.array(encoded, self.pa_type)
        return super().cast_storage(storage)


def _decoded(item: pa.StructScalar) -> dict[str, Any]:
    value = {key: cell.as_py() for key, cell in item.items() if key != "array"}
    samples = item["array"]
    if samples.is_valid and pa.types.is_primitive(samples.type.value_type):
        return value | {"array": samples.values.to_numpy()}  # a Python list would take 50 times as long
    return value | {"array": samples.as_py()}


class StreamInfo(datasets.DatasetInfo):
    """A stream's description, which every stream that is made from it copies.

    `map` makes a stream forget its features, and `datasets` later infers them from some rows. It would take decoded
    audio for a plain record, which can't be interleaved or concatenated with audio.

    Don't give that `map` any `features`. If its stream comes first, `datasets` leaves the other's audio undecoded.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "features" and value is not None:
            value = datasets.Features({column: _as_audio(feature) for column, feature in value.items()})
        super().__setattr__(name, value)


def _as_audio(feature: Any) -> Any:
    is_decoded = isinstance(feature, dict) and feature.keys() - {"path"} == {"array", "sampling_rate"}
    return Waveform() if is_decoded else feature


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "'register_feature' is experimental")
    register_feature(Waveform, Waveform.__name__)
