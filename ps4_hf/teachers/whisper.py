"""Any Whisper as a differentiable judge of how well a waveform says a transcript."""

import os
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from ..annotations.languages import language_code
from ..audio import SAMPLE_RATE
from ..backends.precision import running_in
from ..model.features import power, stft
from ..model.padding import Lengths, row_lengths
from .frozen import Frozen
from .loading import load_strictly, opened

DEFAULT_SOURCE = "openai/whisper-large-v3"
MULTILINGUAL_VOCABULARY = 51_865  # the English-only models have one token fewer
IGNORED = -100
ROLE = "Whisper model"


class Whisper(Frozen):
    """Teacher-forced cross-entropy.

    Args:
        dtype: Of the matrix products. Norms and the residual stream stay in float32, which keeps the gradient closer.
        trim: Run the encoder on each row and a second of silence, not on 30 s. That is faster, and a different loss.

    Set `recompute` to run the encoder's layers again in the backward pass, instead of keeping their activations.
    """

    mel_filters: Tensor
    recompute = False

    def __init__(
        self,
        model: WhisperForConditionalGeneration,
        processor: WhisperProcessor,
        dtype: torch.dtype = torch.float32,
        trim: bool = False,
    ) -> None:
        super().__init__()
        for module in model.modules():
            if isinstance(module, nn.LayerNorm | nn.Embedding):
                module.float()
            elif isinstance(module, nn.Linear | nn.Conv1d):
                module.to(dtype)
        self.model, self.dtype, self.trim = model, dtype, trim
        self.tokenizer, self.extractor = processor.tokenizer, processor.feature_extractor
        self.max_samples: int = self.extractor.n_samples
        self.max_tokens: int = model.config.max_target_positions + 1  # the end token is never an input
        self.register_buffer("mel_filters", torch.from_numpy(self.extractor.mel_filters).float())
        self._special_ids = self.tokenizer.get_added_vocab()
        self.freeze()

    @classmethod
    def from_pretrained(
        cls, source: str | os.PathLike[str] = DEFAULT_SOURCE, dtype: torch.dtype = torch.float32, trim: bool = False
    ) -> Self:
        config = opened(source, ROLE, AutoConfig.from_pretrained)
        if config.model_type != "whisper":
            raise ValueError(f"{source} is a {config.model_type} model, not a Whisper")
        model = load_strictly(WhisperForConditionalGeneration, source, ROLE)
        return cls(model, opened(source, ROLE, WhisperProcessor.from_pretrained), dtype, trim)

    def prompt(self, language: str) -> list[int]:
        """The tokens before the text. `language` is a code such as "zh", or an English name."""
        code = language_code(language)
        if self.model.config.vocab_size < MULTILINGUAL_VOCABULARY:
            if code != "en":
                raise ValueError(f"this Whisper knows only English, but a row's language is {language!r}")
            names = ["startoftranscript", "notimestamps"]
        elif code in LANGUAGES and f"<|{code}|>" in self._special_ids:
            names = ["startoftranscript", code, "transcribe", "notimestamps"]
        else:
            raise ValueError(f"this Whisper doesn't know the language {language!r}: use a code such as 'en' or 'zh'")
        return [self._special_ids[f"<|{name}|>"] for name in names]

    def tokenize(self, transcript: str, language: str) -> list[int]:
        """Prompt, text and end. Text that spells a special token stays text."""
        backend = self.tokenizer.backend_tokenizer  # `split_special_tokens` would still let timestamps through
        words = backend.pre_tokenizer.pre_tokenize_str(transcript)
        text = [token.id for word, _ in words for token in backend.model.tokenize(word)]
        return [*self.prompt(language), *text, self.tokenizer.eos_token_id]

    def log_mel(self, waveform: Tensor, samples: int | None = None) -> Tensor:
        """[batch, samples], padded to 30 s or to `samples`, to the feature extractor's [batch, mels, frames]."""
        waveform = F.pad(waveform, (0, (samples or self.max_samples) - waveform.shape[1]))
        energies = power(stft(waveform, self.extractor.n_fft, self.extractor.hop_length)[:, :-1])
        with torch.autocast(waveform.device.type, enabled=False):
            logs = (energies @ self.mel_filters.to(energies)).clamp(min=1e-10).log10().mT
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def forward(self, waveform: Tensor, tokens: Sequence[Sequence[int]], lengths: Lengths = None) -> Tensor:
        """[batch, samples] and each row's `tokenize` to [batch]: the mean over the row's tokens after the first."""
        counts = row_lengths(waveform, lengths)
        if len(tokens) != len(counts):
            raise ValueError(f"there are {len(counts)} waveforms, but {len(tokens)} transcripts")
        if max(counts) > self.max_samples or max(map(len, tokens)) > self.max_tokens:
            raise ValueError(f"Whisper takes at most {self.max_samples // SAMPLE_RATE} s and {self.max_tokens} tokens")
        rows = [row[:count] for row, count in zip(waveform, counts, strict=True)]
        if not self.trim:
            return self._cross_entropy(self.log_mel(pad_sequence(rows, batch_first=True)), tokens)
        spectra = (self.log_mel(row[None], min(len(row) + SAMPLE_RATE, self.max_samples)) for row in rows)
        return torch.cat([self._cross_entropy(mels, [ids]) for mels, ids in zip(spectra, tokens, strict=True)])

    def _cross_entropy(self, mels: Tensor, tokens: Sequence[Sequence[int]]) -> Tensor:
        ids = pad_sequence([torch.tensor(row) for row in tokens], True, IGNORED).to(mels.device)
        # The decoder is causal, so what follows a row's end needs no mask.
        inputs, labels = ids[:, :-1].clamp(min=0), ids[:, 1:]
        with running_in(self.dtype, mels.device):
            logits = self.model(encoder_outputs=(self._encode(mels),), decoder_input_ids=inputs, use_cache=False).logits
        losses = F.cross_entropy(logits.flatten(0, 1).to(mels.dtype), labels.flatten(), reduction="none")
        return losses.view_as(labels).sum(1) / (labels != IGNORED).sum(1)

    def _encode(self, mels: Tensor) -> Tensor:
        """The encoder's own computation, without its demand for exactly 30 s."""
        encoder = self.model.get_encoder()
        x = F.gelu(encoder.conv2(F.gelu(encoder.conv1(mels)))).mT.contiguous()
        x = x + encoder.embed_positions.weight[: x.shape[1]]
        for layer in encoder.layers:
            x = checkpoint(layer, x, None, use_reentrant=False) if self.recompute else layer(x, None)
        return encoder.layer_norm(x)
