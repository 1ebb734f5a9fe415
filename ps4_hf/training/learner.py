"""The model in training: how it is built, run on a batch and saved."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TypeAlias

import torch
from huggingface_hub.errors import StrictDataclassError
from torch import Tensor, nn

from ..backends.choice import choose_backend
from ..backends.plain import Mode
from ..backends.precision import has_fast_bfloat16
from ..extraction.extractor import PS4Extractor
from ..io.extras import require
from ..io.provenance import location
from ..model.config import PS4Config
from ..model.cues import EncodedSpeaker
from ..model.padding import Lengths
from .arguments import TrainingArguments
from .batches import Batch
from .parsing import check_keys
from .rows import Clip
from .tally import Tally

LORA_MODULES = r"separator\.blocks\.\d+\.(time|band)\.proj"
LORA_PARAMETERS = [f"rnn.weight_{source}_l0{way}" for source in ("ih", "hh") for way in ("", "_reverse")]


def load_model(args: TrainingArguments) -> PS4Extractor:
    """A new model, or a trained one whose speaker encoder is frozen unless `model_config` says otherwise."""
    check_keys(args.model_config, [one.name for one in fields(PS4Config)], "model_config key")
    try:
        if not args.model_name_or_path:
            return PS4Extractor(PS4Config(**args.model_config))
        settings = {"freeze_speaker_encoder": True} | args.model_config
        if args.lora_rank and settings != {"freeze_speaker_encoder": True}:
            raise ValueError("an adapter can't carry a model_config: remove it, or set lora_rank to 0")
        return PS4Extractor.from_pretrained(args.model_name_or_path, dtype=torch.float32, **settings)
    except StrictDataclassError as error:
        raise ValueError(f"model_config: {error}") from error


def unscaled_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """The precision for work that has no loss scaling, in a run whose separator uses `dtype`."""
    return torch.bfloat16 if dtype != torch.float32 and has_fast_bfloat16(device) else torch.float32


class Learner(nn.Module):
    """The model with what only training needs, so that Accelerate sees one module."""

    def __init__(
        self, model: PS4Extractor, args: TrainingArguments, dtype: torch.dtype, classifier: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.model, self.classifier, self.dtype = model, classifier, dtype
        self.trains_encoder = not model.config.freeze_speaker_encoder
        self.mode: Mode = "recompute" if args.activation_checkpointing else "store"
        self.save_model = _add_lora(model, args) if args.lora_rank else model.save_pretrained
        self._speakers: dict[Clip, EncodedSpeaker] = {}

    def forward(self, loss: "BatchLoss", tally: Tally) -> Tensor:
        """Processes share their gradients only for what is computed inside this call."""
        return loss(self, tally)

    def extract(self, batch: Batch, tally: Tally) -> Tensor:
        """The raw output for real rows."""
        self.model.speaker_encoder.eval()  # a few enrollments of one meeting would give its norms poor statistics
        return self.separate(batch.mixture, self._speakers_of(batch), tally, batch.lengths)

    def separate(self, mixture: Tensor, speaker: EncodedSpeaker, tally: Tally, lengths: Lengths = None) -> Tensor:
        """The raw output. Its level is tallied: no proxy loss ties it to the mixture's, and VAD rewards loudness."""
        backend = choose_backend(self.model, self.dtype, self.mode if torch.is_grad_enabled() else "infer")
        waveform = backend(mixture, speaker, lengths)
        output, reference = (x.detach().norm(dim=1) + 1e-8 for x in (waveform, mixture))
        tally.add("gain_db", 20 * (output / reference).log10())
        return waveform

    def _speakers_of(self, batch: Batch) -> EncodedSpeaker:
        """A frozen encoder's embedding is kept. It is computed alone, so that a resumed run finds the same numbers."""
        config = self.model.config
        if self.trains_encoder or config.speaker_cue == "context" or "tf_map" in config.input_channels:
            return self.model.encode_speaker(batch.enrollment, batch.enrollment_lengths)
        clips = [row.enrollment for row in batch.rows]
        for clip, padded in zip(clips, batch.enrollment, strict=True):
            if clip not in self._speakers:
                self._speakers[clip] = self.model.encode_speaker(padded[None, : clip.samples])
        return EncodedSpeaker.join([self._speakers[clip] for clip in clips])

    def learned(self) -> dict[str, Tensor]:
        """All that training changes. The rest comes from the starting model."""
        trained = {key: weight.detach() for key, weight in self.named_parameters() if weight.requires_grad}
        return trained | dict(self.named_buffers())


BatchLoss: TypeAlias = Callable[[Learner, Tally], Tensor]  # a task's loss on one batch


def _add_lora(model: PS4Extractor, args: TrainingArguments) -> Callable[[Path], None]:
    """Put adapters into the model and freeze the rest. Returns the function that saves them."""
    peft = require("peft", "train")
    config = peft.LoraConfig(
        r=args.lora_rank, lora_alpha=args.lora_alpha, target_modules=LORA_MODULES, target_parameters=LORA_PARAMETERS
    )
    model.name_or_path = location(str(model.name_or_path))  # the adapter must find a local base from any folder
    adapted = peft.get_peft_model(model, config)

    def save(folder: Path) -> None:
        adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink()  # peft's empty template

    return save
