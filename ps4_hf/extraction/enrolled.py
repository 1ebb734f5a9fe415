"""An enrolled speaker that can be kept, and its file. Commands read one before they have imported PyTorch.

Version 1 of the file is a safetensors file of float32 arrays:

    embedding             [size], from the model's speaker encoder
    context               [frames, channels], the encoder's frames, if the model attends to them
    magnitudes            [frames, bins], the enrollment's spectra, if the model has a TF map
    verifier_embedding    [size], if a verifier was given

Its metadata has `format`, `version`, `speaker` (the other fields of `EnrolledSpeaker`, as JSON) and `checksum`.
"""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..io.files import atomic

SUFFIX = ".safetensors"
FORMAT, VERSION = "ps4-hf speaker", "1"


@dataclass(frozen=True, eq=False)
class EnrolledSpeaker:
    """What `PS4Extractor.enroll` returns. It stands wherever an enrollment does, and so does its file."""

    arrays: Mapping[str, np.ndarray] = field(repr=False)
    seconds: float  # of sound in the enrollment, which tells how far its embedding can be trusted
    encoder: Sequence[str]  # the fingerprints of the speaker encoder that made the arrays
    verifier: Sequence[str] = ()  # and those of the verifier

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.safetensors` file, whole or not at all."""
        if not is_speaker_file(path):
            raise ValueError(f"{path}: a saved speaker's name must end in {SUFFIX}")
        fields = json.dumps({"seconds": self.seconds, "encoder": self.encoder, "verifier": self.verifier})
        metadata = {"format": FORMAT, "version": VERSION, "speaker": fields, "checksum": _checksum(self.arrays, fields)}
        with atomic(Path(path).expanduser()) as partial:
            partial.write_bytes(save(dict(self.arrays), metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        path = Path(path).expanduser()
        path.open("rb").close()  # safetensors' own errors for a missing file or a folder don't always name it
        damaged = f"{path}: the saved speaker is truncated or damaged; enroll the person again"
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                _check_format(metadata, path)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ValueError(damaged) from error
        if metadata.get("checksum") != _checksum(arrays, metadata.get("speaker", "")):
            raise ValueError(damaged)
        return cls(arrays, **json.loads(metadata["speaker"]))


def is_speaker_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == SUFFIX


def _check_format(metadata: Mapping[str, str], path: Path) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError(f"{path}: this is not a saved speaker; make one with model.enroll(audio).save(path)")
    if metadata.get("version") != VERSION:
        version = metadata.get("version")
        raise ValueError(f"{path}: it has version {version} of the format, and this reads {VERSION}; upgrade ps4-hf")


def _checksum(arrays: Mapping[str, np.ndarray], fields: str) -> str:
    """A CRC-32 of the fields and the arrays. safetensors itself doesn't notice a changed value."""
    total = zlib.crc32(fields.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes(), total)
    return f"{total:08x}"
