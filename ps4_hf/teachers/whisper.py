"""Any Whisper as a differentiable measure of how well a waveform says a transcript."""

import os
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from ..annotations.languages import language_code
from ..audio import SAMPLE_RATE
from ..backends.precision import running_in
from ..model.features import power, stft, without_autocast
from ..model.padding import Lengths, fill_padding, lengths_if_padded, row_lengths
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
    """

    mel_filters: Tensor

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
        with without_autocast(waveform):
            logs = (energies @ self.mel_filters.to(energies)).clamp(min=1e-10).log10().mT
        return (torch.maximum(logs, logs.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def forward(self, waveform: Tensor, tokens: Sequence[Sequence[int]], lengths: Lengths = None) -> Tensor:
        """[batch, samples] and each row's `tokenize` to [batch]: the mean over the row's tokens after the first."""
        counts = row_lengths(waveform, lengths)
        if len(tokens) != len(counts):
            raise ValueError(f"there are {len(counts)} waveforms, but {len(tokens)} transcripts")
        if max(counts) > self.max_samples or max(map(len, tokens)) > self.max_tokens:
            raise ValueError(f"Whisper takes at most {self.max_samples // SAMPLE_RATE} s and {self.max_tokens} tokens")
        waveform = fill_padding(waveform, lengths_if_padded(waveform, counts))[:, : max(counts)]
        if not self.trim:
            return self._cross_entropy(self.log_mel(waveform), tokens)
        trimmed = [min(count + SAMPLE_RATE, self.max_samples) for count in counts]
        mels = self.log_mel(waveform, max(trimmed))
        frames = lengths_if_padded(mels[:, 0], [count // self.extractor.hop_length for count in trimmed])
        return self._cross_entropy(mels, tokens, frames)

    def _cross_entropy(self, mels: Tensor, tokens: Sequence[Sequence[int]], frames: Tensor | None = None) -> Tensor:
        ids = pad_sequence([torch.tensor(row) for row in tokens], True, IGNORED).to(mels.device, non_blocking=True)
        inputs, labels = ids[:, :-1].clamp(min=0), ids[:, 1:]
        with running_in(self.dtype, mels.device):
            logits = self._decode(inputs, *self._encode(mels, frames))
        losses = F.cross_entropy(logits.flatten(0, 1).to(mels.dtype), labels.flatten(), reduction="none")
        return losses.view_as(labels).sum(1) / (labels != IGNORED).sum(1)

    def _encode(self, mels: Tensor, frames: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The encoder's own computation, without its demand for exactly 30 s, and the mask of its rows' padding."""
        encoder, mask = self.model.get_encoder(), None
        x = F.gelu(encoder.conv1(fill_padding(mels, frames)))
        x = F.gelu(encoder.conv2(fill_padding(x, frames))).mT.contiguous()
        x = x + encoder.embed_positions.weight[: x.shape[1]]
        if frames is not None:
            mask = fill_padding(x.new_zeros(len(x), 1, 1, x.shape[1]), (frames + 1) // 2, -torch.inf)
        for layer in encoder.layers:
            x = layer(x, mask)
        return encoder.layer_norm(x), mask

    def _decode(self, tokens: Tensor, encoded: Tensor, mask: Tensor | None) -> Tensor:
        """The decoder's own computation, with that mask. It is causal, so what follows a row's end needs none."""
        decoder, steps = self.model.get_decoder(), tokens.shape[1]
        x = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[:steps]
        causal = x.new_full((1, 1, steps, steps), -torch.inf).triu(1)
        for layer in decoder.layers:
            x = layer(x, causal, encoder_hidden_states=encoded, encoder_attention_mask=mask, use_cache=False)
        return self.model.proj_out(decoder.layer_norm(x))
