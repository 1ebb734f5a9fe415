"""The `.pt` checkpoints of PS4, WeSep and the REAL-TSE baselines, in our names."""

import logging
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor

from ..audio import SAMPLE_RATE
from ..model import features
from ..model.config import PS4Config
from ..pretrained import RELEASED_FILE

logger = logging.getLogger(__name__)

FILE_NAMES = (RELEASED_FILE, "avg_model.pt")  # PS4's, and WeSep's and the baselines'
SETTINGS_NAME = "config.yaml"

# Applied in order. The first group brings the baselines' names to PS4's, and the rest bring PS4's to ours.
RENAMES = (
    (r"^module\.", ""),
    (r"^sep_model\.(subband_norm\.|band_masker\.)?", ""),
    (r"^spk_ft\.((spkemb|context)\.)?encoder\.", ""),  # stored twice
    (r"^(spk_ft\.\w+\.fusionLayer|separator\.separation\.0)\.fc\.linear", "separator.fusions.0.gain"),
    (r"^spk_ft\.context\.attenFuse\.Linear", "separator.fusions.0.bands"),
    (r"^spk_ft\.context\.attenFuse\.multihead_attn", "separator.fusions.0.attention"),
    (r"^BN\.(\d+)\.0", r"separator.inputs.\1.norm"),
    (r"^BN\.(\d+)\.1", r"separator.inputs.\1.proj"),
    (r"\.band_rnn\.", ".time."),
    (r"\.band_comm\.", ".band."),
    (r"^mask\.(\d+)\.0", r"separator.masks.\1.norm"),
    (r"^mask\.(\d+)\.1", r"separator.masks.\1.hidden.0"),
    (r"^mask\.(\d+)\.3", r"separator.masks.\1.hidden.1"),
    (r"^mask\.(\d+)\.5", r"separator.masks.\1.out"),
    (r"^spk_model\.layer1", "speaker_encoder.stem"),
    (r"^spk_model\.layer2", "speaker_encoder.blocks.0"),
    (r"^spk_model\.layer3", "speaker_encoder.blocks.1"),
    (r"^spk_model\.layer4", "speaker_encoder.blocks.2"),
    (r"se_res2block\.0", "first"),
    (r"se_res2block\.1\.convs\.(\d)", r"groups.\1.conv"),
    (r"se_res2block\.1\.bns\.(\d)", r"groups.\1.norm"),
    (r"se_res2block\.2", "last"),
    (r"se_res2block\.3\.linear1", "squeeze"),
    (r"se_res2block\.3\.linear2", "excite"),
    (r"^spk_model\.conv", "speaker_encoder.join"),
    (r"^spk_model\.pool\.linear1", "speaker_encoder.attention_in"),
    (r"^spk_model\.pool\.linear2", "speaker_encoder.attention_out"),
    (r"^spk_model\.linear", "speaker_encoder.embedding"),
    (r"^spk_model\.", "speaker_encoder."),
    (r"\.bn\.", ".norm."),
)

# Settings under `model_args.tse_model` that tensor shapes may not reveal, and the only values that we compute.
SUPPORTED_SETTINGS = {
    "sr": str(SAMPLE_RATE),
    "stride": "128",
    "spk_fuse_type": "multiply",
    "separator.sr": str(SAMPLE_RATE),
    "separator.stride": "128",
    "separator.causal": "false",
    "speaker.features.listen.enabled": "false",
    "speaker.features.usef.enabled": "false",
    "speaker.features.tfmap.type": "spec",
    "speaker.features.context.fusion": "multiply",
    "speaker.features.spkemb.fusion": "multiply",
    "speaker.speaker_model.fbank.frame_shift": "10",
    "speaker.speaker_model.fbank.frame_length": "25",
}


def read_tensors(path: Path) -> Any:
    """The content of a `torch.save` file, provided that it is only tensors and numbers: no code is ever run."""
    # Trainers leave NumPy scalars, such as a loss. NumPy 1 kept the function that rebuilds them in another module.
    scalar = np.float64(0).__reduce__()[0]
    dtypes = [type(np.dtype(kind)) for kind in "fdil"]
    allowed: list[Any] = [np.dtype, *dtypes, scalar, (scalar, "numpy.core.multiarray.scalar")]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, zipfile.BadZipFile) as error:
        cause = "it holds Python objects, which are never loaded" if "GLOBAL" in str(error) else "it is damaged"
        raise ValueError(f"{path}: not a checkpoint of plain tensors: {cause}") from error


def read_released(path: Path) -> tuple[PS4Config, dict[str, Tensor]]:
    """A released checkpoint's configuration and tensors. A `config.yaml` beside it is read too."""
    released = _unwrap(read_tensors(path), path)
    baseline = any("sep_model." in key for key in released)
    state: dict[str, Tensor] = {}
    for key, tensor in released.items():
        name = _rename(key, first_block=0 if baseline else 1)
        if name.startswith("separator.") and tensor.ndim == 3:  # their 1x1 convolutions are our linear layers
            tensor = tensor.squeeze(2)
        if name in state and not torch.equal(state[name], tensor):
            raise ValueError(f"{path}: {key} differs from its other copy; two speaker encoders are not supported")
        state[name] = tensor
    first_lstm = "separator.blocks.0.time.rnn.weight_ih_l0"
    if first_lstm in state and f"{first_lstm}_reverse" not in state:
        raise ValueError(f"{path}: this is a causal variant, which is not supported; use the non-causal model")
    settings = _read_settings(path.with_name(SETTINGS_NAME))
    if baseline:
        config = _baseline_config(state, settings, path)
    else:
        config = PS4Config()
        _drop_front_end(state, config, path)
    # Averaging checkpoints turns the batch counters into floats.
    return config, {key: value.long() if key.endswith("_tracked") else value for key, value in state.items()}


def _unwrap(content: Any, path: Path) -> Mapping[str, Tensor]:
    """The weights from PS4's container or from WeSep's, or a bare state dict."""
    match content:
        case {"model": state} | {"models": [state, *_]}:
            content = state
    is_named = isinstance(content, Mapping) and all(isinstance(key, str) for key in content)
    if not is_named or not all(isinstance(value, Tensor) for value in content.values()):
        raise ValueError(f"{path}: no weights were found under 'model' or 'models'")
    return content


def _rename(key: str, first_block: int) -> str:
    for pattern, replacement in RENAMES:
        key = re.sub(pattern, replacement, key)
    return re.sub(r"^separator\.separation\.(\d+)", lambda m: f"separator.blocks.{int(m[1]) - first_block}", key)


def _read_settings(path: Path) -> dict[str, str]:
    """WeSep's model settings as dotted names and lower-case text, checked against what we support."""
    if not path.is_file():
        return {}
    try:
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)  # text only: it constructs no objects
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: not valid YAML: {error}") from error

    def flatten(node: Any, prefix: str) -> dict[str, str]:
        if not isinstance(node, dict):
            return {prefix.removeprefix(".model_args.tse_model."): str(node).lower()}
        return {name: text for key, child in node.items() for name, text in flatten(child, f"{prefix}.{key}").items()}

    settings = flatten(content, "")
    for name, supported in SUPPORTED_SETTINGS.items():
        section = name.rpartition(".")[0]
        unused = settings.get(f"{section}.enabled") == "false"
        if settings.get(name, supported) != supported and not unused:
            raise ValueError(f"{path}: {name} is {settings[name]}, which is not supported; it must be {supported}")
    return settings


def _baseline_config(state: Mapping[str, Tensor], settings: Mapping[str, str], path: Path) -> PS4Config:
    config = PS4Config(speaker_features="kaldi", block_norm_eps=1e-5)
    if len(state.get("separator.inputs.0.norm.weight", ())) == 3 * config.band_widths[0]:
        config.input_channels = ["real", "imag", "tf_map"]
    if "separator.fusions.0.attention.in_proj_weight" in state:
        config.speaker_cue = "context"
        heads = settings.get("speaker.features.context.num_heads")
        if heads:
            config.context_heads = int(heads)
        else:
            logger.warning("%s: no %s gives num_heads, so the recipe's 2 are assumed", path, SETTINGS_NAME)
    return config


def _drop_front_end(state: dict[str, Tensor], config: PS4Config, path: Path) -> None:
    """PS4 stores the constants of its enrollment features. We compute them, and check that they are the same."""
    constants = {
        "preEmphasis.flipped_filter": torch.tensor([[[-features.PRE_EMPHASIS, 1.0]]]),
        "spk_encoder.spectrogram.window": torch.hamming_window(config.n_fft),
        "spk_encoder.mel_scale.fb": features.mel_filters(config.n_fft // 2 + 1, config.speaker_mels, False),
    }
    for key, ours in constants.items():
        theirs = state.pop(key, None)
        if theirs is None:
            raise ValueError(f"{path}: not a PS4 checkpoint: {key} is missing")
        if theirs.shape != ours.shape or not torch.allclose(theirs.float(), ours, atol=1e-3):
            raise ValueError(f"{path}: {key} differs from PS4's, and other enrollment features are not supported")
