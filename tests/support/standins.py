"""Seeded models of the released sizes, and speech, made without any download. Tests and benchmarks share them."""

import zlib

import numpy as np
import torch
from tokenizers.pre_tokenizers import ByteLevel
from transformers import (
    GenerationConfig,
    WhisperConfig,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
    WhisperProcessor,
    WhisperTokenizer,
)

from ps4_hf import PS4Config, PS4Extractor, audio
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.teachers.resnet import ResNet34
from ps4_hf.teachers.segmentation import Segmentation

WHISPERS = {  # features, layers, heads, mels
    "toy": (16, 1, 1, 80),
    "tiny": (384, 4, 6, 80),
    "small": (768, 12, 12, 80),
    "large-v3": (1280, 32, 20, 128),
}
WHISPER_VOCABULARY = 51_866
WHISPER_TOKENS = ["endoftext", "startoftranscript", "en", "zh", "translate", "transcribe", "startofprev", "nospeech"]


def seeded(network):
    """Fill a network so that every layer shapes its output. NumPy's legacy generator is the same in every version."""
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, tensor.shape)
            if tensor.ndim > 1:
                values *= np.sqrt(3 / tensor[0].numel())
            else:
                values = 1 + 0.3 * values if name.endswith(("weight", "running_var")) else 0.1 * values
            tensor.copy_(torch.from_numpy(values))
    return network.eval()


def seeded_ps4():
    return seeded(PS4Extractor(PS4Config()))


def write_resnet(path):
    torch.save(seeded(ResNet34()).state_dict(), path)
    return path


def write_whisper(folder, size):
    """A random Whisper that spells its text byte by byte."""
    specials = [f"<|{name}|>" for name in (*WHISPER_TOKENS, "notimestamps")]
    stamps = 1501
    fillers = [f"filler{number}" for number in range(WHISPER_VOCABULARY - 256 - len(specials) - stamps)]
    vocabulary = {token: number for number, token in enumerate([*sorted(ByteLevel.alphabet()), *fillers, *specials])}
    tokenizer = WhisperTokenizer(vocab=vocabulary, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": specials[1:]})
    tokenizer.add_tokens([f"<|{0.02 * step:.2f}|>" for step in range(stamps)])
    features, layers, heads, mels = WHISPERS[size]
    sizes = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * features}
    sizes = {f"{part}_{name}": value for part in ("encoder", "decoder") for name, value in sizes.items()}
    end, start = vocabulary["<|endoftext|>"], vocabulary["<|startoftranscript|>"]
    ids = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": start}
    config = WhisperConfig(vocab_size=WHISPER_VOCABULARY, d_model=features, num_mel_bins=mels, **sizes, **ids)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = WhisperForConditionalGeneration(config)
    model.generation_config = GenerationConfig(
        **ids,
        max_length=12,
        is_multilingual=True,
        no_timestamps_token_id=vocabulary["<|notimestamps|>"],
        prev_sot_token_id=vocabulary["<|startofprev|>"],
        lang_to_id={token: vocabulary[token] for token in ("<|en|>", "<|zh|>")},
        task_to_id={task: vocabulary[f"<|{task}|>"] for task in ("translate", "transcribe")},
        alignment_heads=[[0, 0]],
    )
    model.half().save_pretrained(folder)
    WhisperProcessor(WhisperFeatureExtractor(mels), tokenizer).save_pretrained(folder)
    return folder


def talkative_segmentation():
    """The segmentation network at its real cost, finding one person who talks all the time."""
    model = seeded(Segmentation())
    model.classifier.bias.data[1] += 50
    return model


def overlap(seconds, shift=0):
    """The two bundled voices at once, repeated to a length, and an enrollment of one. A `shift` changes both."""
    john, other, enrollment = (
        audio.read(VOICES_FOLDER / f"{name}.flac") for name in ("john/speech", "ljspeech/speech", "john/enrollment")
    )
    samples = round(seconds * audio.SAMPLE_RATE)
    mixture = np.resize(np.roll(john, -997 * shift), samples) + np.resize(np.roll(other, -1999 * shift), samples)
    return mixture / 2, np.roll(enrollment, -1009 * shift)[: 5 * audio.SAMPLE_RATE - 16 * shift]
