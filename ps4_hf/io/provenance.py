"""What identifies a model, a file or a clip: in reports, cards, checkpoints and the store of finished work."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn

from ..pretrained import MINI, MINI_ID

DIGITS = 16  # of a SHA-256 in hexadecimal
WEIGHTS_SUFFIXES = (".safetensors", ".pt")


def digest(*parts: object) -> str:
    """Of anything that JSON can hold."""
    return bytes_digest([json.dumps(parts, default=str).encode()])


def bytes_digest(blocks: Iterable[bytes | memoryview]) -> str:
    total = hashlib.sha256()
    for block in blocks:
        total.update(block)
    return total.hexdigest()[:DIGITS]


def files_digest(paths: Iterable[Path]) -> str:
    return bytes_digest(path.read_bytes() for path in paths)


def weights_digest(model: nn.Module) -> str:
    """Of a model's tensors, in the order of their names."""
    state = model.state_dict()
    tensors = (state[name].cpu().contiguous().view(-1) for name in sorted(state))
    return bytes_digest(tensor.view(torch.uint8).numpy().data for tensor in tensors)


def is_bundled(source: str | os.PathLike[str]) -> bool:
    """Whether a name means the bundled model. A folder of that name wins if it holds weights, not just outputs."""
    if source == MINI:
        return not any(path.suffix in WEIGHTS_SUFFIXES for path in Path(MINI).glob("*"))
    return source == MINI_ID


def location(source: str | os.PathLike[str]) -> str:
    """A Hub id as it is, or a path from the root."""
    path = Path(source).expanduser()
    return os.path.abspath(path) if path.exists() and not is_bundled(source) else os.fspath(source)


def public_name(source: str | os.PathLike[str]) -> str:
    """A Hub id, or only the end of a path: reports and cards get shared, and the rest is nobody's business."""
    path = Path(location(source))
    return path.name if path.is_absolute() else os.fspath(source)
