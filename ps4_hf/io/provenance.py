"""What identifies a model, a file or a clip: in reports, cards, checkpoints and the store of finished work."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn

from ..pretrained import MINI

DIGITS = 16  # of a SHA-256 in hexadecimal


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
    tensors = (tensor.detach().cpu().contiguous().view(-1) for _, tensor in sorted(model.state_dict().items()))
    return bytes_digest(tensor.view(torch.uint8).numpy().data for tensor in tensors)


def location(source: str | os.PathLike[str]) -> str:
    """A Hub id as it is, or a path from the root."""
    path = Path(source).expanduser()
    is_bundled = source == MINI and not (path / "config.json").exists()  # its outputs' folder has that name too
    return os.path.abspath(path) if path.exists() and not is_bundled else os.fspath(source)


def public_name(source: str | os.PathLike[str]) -> str:
    """A Hub id, or only the end of a path: reports and cards get shared, and the rest is nobody's business."""
    path = Path(location(source))
    return path.name if path.is_absolute() else os.fspath(source)
