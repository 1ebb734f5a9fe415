"""The supervised task's batches and loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...data.speech import speaker_clips
from ...model.config import PS4Config
from ...model.features import SAMPLE_RATE
from ..arguments import SHORTEST_SECONDS, SUPERVISED_LOSSES, TrainingArguments
from ..learner import Learner
from ..rows import Row, solo_clips
from ..tally import Tally
from ..task import Share
from .draws import Draws
from .losses import WAVEFORM_LOSSES, VoiceClassifier
from .scenes import Scenes, Simulator
from .voices import Voices

PRETRAINING_BATCH_FACTOR = 4  # the encoder alone is cheap, and learns voices far faster from larger batches
# With `vary_lengths`: how many times longer a step's mixtures and enrollments are, and the share of such steps. The
# network's norms span the whole input, so it must have met long ones.
LENGTH_FACTORS = {(1, 1.0): 0.45, (1, 0.5): 0.2, (1, 2.0): 0.15, (2, 1.5): 0.12, (4, 2.0): 0.08}
LENGTHS, MIXTURES, CLASSIFIED = 1, 2, 3  # a step's streams of random numbers


@dataclass(frozen=True)
class SimulatedBatch:
    """Each mixture is a row for both of its voices. Enrollments beyond those rows only teach the speaker encoder."""

    mixture: Tensor  # [rows, samples]
    target: Tensor  # [rows, samples]
    jitter: Tensor  # [rows, embedding], added to the embeddings in proportion to their length
    enrollment: Tensor  # [rows or more, enrollment samples]
    voice: Tensor  # [rows or more]


class SupervisedTask:
    def __init__(self, args: TrainingArguments, share: Share, config: PS4Config, rows: Sequence[Row] = ()) -> None:
        """Without a `speech_folder`, the voices are the enrollments of the real `rows`."""
        self.args, self.share, self.embedding_size = args, share, config.speaker_embedding_size
        self.weights = args.weights(SUPERVISED_LOSSES)
        self.classifier = None
        if args.speaker_id_weight and (config.freeze_speaker_encoder or config.speaker_cue != "embedding"):
            raise ValueError("speaker_id_weight needs an embedding to train: {freeze_speaker_encoder: false}")
        self.voices = Voices([_speakers_in_folders(args)] if args.speech_folder else solo_clips(rows))
        self.simulator = Simulator(self.voices, args)
        if args.speaker_id_weight:
            self.classifier = VoiceClassifier(self.embedding_size, len(self.voices), args.speaker_id_margin)

    def batches(self, step: int) -> list[SimulatedBatch]:
        args = self.args
        mixture_factor, enrollment_factor = self._length_factors(step)
        seconds = args.mixture_seconds * mixture_factor
        enrollment_seconds = max(SHORTEST_SECONDS, args.enrollment_seconds * enrollment_factor)
        mixed = classified = max(1, args.batch_size // mixture_factor)
        if step < args.speaker_pretraining_steps:
            mixed, classified = 0, args.batch_size * PRETRAINING_BATCH_FACTOR
        classified = max(classified, args.speaker_id_batch_size)
        return [
            self._batch(step, part, mixed, classified - mixed, seconds, enrollment_seconds)
            for part in range(self.share.passes)
        ]

    def loss(self, batch: SimulatedBatch, learner: Learner, tally: Tally) -> Tensor:
        learner.model.speaker_encoder.train(learner.trains_encoder)
        speaker, losses = learner.model.encode_speaker(batch.enrollment), {}
        if self.classifier:
            losses["speaker_id"] = self.classifier.loss(speaker.embedding, batch.voice)
        if len(batch.mixture):
            parts = {name: part[: len(batch.mixture)] for name, part in vars(speaker).items() if part is not None}
            parts["embedding"] = parts["embedding"] + batch.jitter * parts["embedding"].detach().norm(dim=1)[:, None]
            output = learner.separate(batch.mixture, replace(speaker, **parts), tally)
            for name, loss in WAVEFORM_LOSSES.items():
                if name in self.weights:
                    losses[name] = loss(output, batch.mixture, batch.target)
        for name, value in losses.items():
            tally.add(name, value)
        return torch.stack([self.weights[name] * value for name, value in losses.items()]).sum()

    def _length_factors(self, step: int) -> tuple[int, float]:
        if not self.args.vary_lengths or step < self.args.speaker_pretraining_steps:
            return 1, 1.0
        rng = np.random.default_rng((self.args.seed, step, LENGTHS))
        return list(LENGTH_FACTORS)[rng.choice(len(LENGTH_FACTORS), p=list(LENGTH_FACTORS.values()))]

    def _batch(
        self, step: int, part: int, mixed: int, unmixed: int, seconds: float, enrollment_seconds: float
    ) -> SimulatedBatch:
        """`mixed` pairs for the whole network, and `unmixed` ones for the speaker encoder alone."""
        scenes = []
        mixture = target = jitter = torch.empty(0)
        if mixed:
            draws = self._draws(step, MIXTURES, part, mixed)
            scenes.append(self._scenes(step, draws, seconds, enrollment_seconds))
            mixture, target = scenes[0].mixture.repeat_interleave(2, dim=0), scenes[0].targets.flatten(0, 1)
            directions = F.normalize(draws.normal(2, self.embedding_size), dim=-1)
            jitter = (directions * draws.uniform((0, self.args.embedding_noise), 2, 1)).flatten(0, 1)
        if unmixed:
            draws = self._draws(step, CLASSIFIED, part, unmixed)
            scenes.append(self._scenes(step, draws, SHORTEST_SECONDS, enrollment_seconds))
        enrollment = torch.cat([some.enrollments for some in scenes]).flatten(0, 1)
        voice = torch.cat([some.voices for some in scenes]).flatten()
        return SimulatedBatch(mixture, target, jitter, enrollment, voice)

    def _draws(self, step: int, stream: int, part: int, size: int) -> Draws:
        share = self.share
        return Draws((self.args.seed, step, stream), share.total(size), share.own(part, size), share.device)

    def _scenes(self, step: int, draws: Draws, seconds: float, enrollment_seconds: float) -> Scenes:
        every = self.args.solo_every
        solo = [every > 0 and (step * draws.total + index + 1) % every == 0 for index in draws.own]
        return self.simulator(draws, round(seconds * SAMPLE_RATE), round(enrollment_seconds * SAMPLE_RATE), solo)


def _speakers_in_folders(args: TrainingArguments) -> list[list[Path]]:
    """Each speaker's clips. One name in two folders stands for two people."""
    return [clips for folder in args.speech_folders() for clips in speaker_clips(folder).values()]
