"""The model in training: how it is built, run on a batch and saved."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

import torch
from huggingface_hub.errors import StrictDataclassError
from torch import Tensor, nn
from torch.nn import functional as F

from ..backends.choice import choose_backend
from ..backends.plain import Mode
from ..extraction.extractor import PS4Extractor
from ..io.extras import require
from ..io.provenance import location
from ..model.config import PS4Config
from ..model.cues import EncodedSpeaker
from ..model.padding import Lengths
from .arguments import TrainingArguments
from .batches import Batch, SimulatedBatch
from .objective import Objective
from .parsing import check_keys
from .rows import Clip
from .supervised import level_loss, separation_loss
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


class Learner(nn.Module):
    """The model with what only training needs, so that Accelerate sees one module."""

    def __init__(self, model: PS4Extractor, args: TrainingArguments, dtype: torch.dtype, voices: int = 0) -> None:
        super().__init__()
        config = model.config
        self.model, self.dtype, self.weights = model, dtype, args.weights()
        self.trains_encoder = not config.freeze_speaker_encoder
        if args.speaker_id_weight and not (self.trains_encoder and config.speaker_cue == "embedding"):
            raise ValueError("speaker_id_weight needs an embedding to train: {freeze_speaker_encoder: false}")
        self.classifier = nn.Linear(config.speaker_embedding_size, voices) if args.speaker_id_weight else None
        self.mode: Mode = "recompute" if args.activation_checkpointing else "store"
        self.save_model = _add_lora(model, args) if args.lora_rank else model.save_pretrained
        self._speakers: dict[Clip, EncodedSpeaker] = {}

    def forward(self, batch: Batch | SimulatedBatch, objective: Objective, tally: Tally) -> Tensor:
        """Tally the batch's losses, and return a number whose gradient is that of their weighted sum."""
        if isinstance(batch, SimulatedBatch):
            return self._simulated(batch, tally)
        waveform = self.extract(batch, tally)
        return (waveform * objective(batch, waveform, tally)).sum()

    def extract(self, batch: Batch, tally: Tally) -> Tensor:
        """The raw output for real rows."""
        self.model.speaker_encoder.eval()  # a few enrollments of one meeting would give its norms poor statistics
        waveform = self._separate(batch.mixture, self._speakers_of(batch), batch.lengths)
        _tally_gain(waveform, batch.mixture, tally)
        return waveform

    def _separate(self, mixture: Tensor, speaker: EncodedSpeaker, lengths: Lengths = None) -> Tensor:
        backend = choose_backend(self.model, self.dtype, self.mode if torch.is_grad_enabled() else "infer")
        return backend(mixture, speaker, lengths)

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

    def _simulated(self, batch: SimulatedBatch, tally: Tally) -> Tensor:
        self.model.speaker_encoder.train(self.trains_encoder)
        speaker, losses = self.model.encode_speaker(batch.enrollment), {}
        if self.classifier:
            losses["speaker_id"] = F.cross_entropy(self.classifier(speaker.embedding), batch.voice)
        if not batch.encoder_only:
            waveform = self._separate(batch.mixture, speaker)
            losses["si_sdr"] = separation_loss(waveform, batch.mixture, batch.target)
            if "level" in self.weights:
                losses["level"] = level_loss(waveform, batch.mixture, batch.target)
            _tally_gain(waveform, batch.mixture, tally)
        for name, loss in losses.items():
            tally.add(name, loss)
        return torch.stack([self.weights[name] * loss for name, loss in losses.items()]).sum()

    def learned(self) -> dict[str, Tensor]:
        """All that training changes. The rest comes from the starting model."""
        tensors = [*((key, p) for key, p in self.named_parameters() if p.requires_grad), *self.named_buffers()]
        return {key: tensor.detach() for key, tensor in tensors}


def _tally_gain(waveform: Tensor, mixture: Tensor, tally: Tally) -> None:
    """No loss ties the output's level to the mixture's, and the VAD loss rewards loudness, so it is worth watching."""
    output, reference = (x.detach().norm(dim=1) + 1e-8 for x in (waveform, mixture))
    tally.add("gain_db", 20 * (output / reference).log10())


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
