"""A run's data: real rows for the proxy losses, simulated pairs for the waveform loss, or both."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from accelerate import Accelerator

from ..data.acoustics import narrowed
from ..data.simulation import SimulatedPair, Simulator
from ..data.speech import find_speech
from ..io.provenance import digest
from .arguments import PROXY_LOSSES, TrainingArguments
from .batches import Batch, Schedule, SimulatedBatch
from .demo import DEMO, demo_rows
from .rows import Row, fingerprint, given_validation_rows, read_rows, solo_clips, split

PRETRAINING_BATCH_FACTOR = 4  # the encoder alone is cheap, and learns voices far faster from larger batches


class Sources:
    def __init__(self, args: TrainingArguments, accelerator: Accelerator, scratch: Path) -> None:
        self.args, self.device, self.process = args, accelerator.device, accelerator.process_index
        self.step_size = args.batch_size * args.gradient_accumulation_steps * accelerator.num_processes
        real = bool(args.weights(PROXY_LOSSES))
        demo = args.dataset_name == DEMO and not os.path.isdir(DEMO)
        rows: list[Row] = []
        if real:
            rows = (
                demo_rows(scratch)
                if demo
                else read_rows(args.dataset_name, args.dataset_config_name, args.dataset_split)
            )
        given = given_validation_rows(args) if args.validation_dataset_name or (real and not demo) else None
        self.training, self.validation = split(rows, given, args)
        self.languages = sorted({row.language for row in self.training + self.validation})
        if "" in self.languages and (args.ce_weight or args.sim_weight):
            first = next(row for row in self.training + self.validation if not row.language)
            raise ValueError(f"{first.mixture.path}: its row has no language, which the CE and SIM losses need")
        self.schedule = Schedule(self.training, self.step_size, args.seed)
        self.total_steps = args.max_steps or args.num_epochs * self.schedule.steps_per_epoch
        self.simulator = None
        if args.si_sdr_weight:
            groups = (
                [list(find_speech(args.speech_folder).values())] if args.speech_folder else solo_clips(self.training)
            )
            self.simulator = Simulator(groups, args.mixture_seconds, args.enrollment_seconds)

    def fingerprint(self) -> str:
        clips = [[path.name for path in paths] for paths in self.simulator.clips] if self.simulator else None
        return digest(fingerprint(self.training), fingerprint(self.validation), clips)

    def batches(self, step: int) -> list[Batch | SimulatedBatch]:
        """This process's share of a step."""
        args = self.args
        encoder_only = step < args.speaker_pretraining_steps
        size = args.batch_size * (PRETRAINING_BATCH_FACTOR if encoder_only else 1)
        batches: list[Batch | SimulatedBatch] = []
        for part in range(args.gradient_accumulation_steps):
            first = (self.process * args.gradient_accumulation_steps + part) * size
            if self.simulator:
                pairs = [self._simulate(self.simulator, step, index) for index in range(first, first + size)]
                batches.append(SimulatedBatch.of(pairs, encoder_only, self.device))
            if self.training and not encoder_only:
                batches.append(Batch.read(self.schedule[step][first : first + size], self.device))
        return batches

    def _simulate(self, simulator: Simulator, step: int, index: int) -> SimulatedPair:
        args, seed = self.args, (self.args.seed, step, index)
        solo = bool(args.solo_every) and (step * self.step_size + index + 1) % args.solo_every == 0
        rng = np.random.default_rng([*seed, 2])
        pair = simulator.scene(seed, solo) if rng.random() < args.scene_share or solo else simulator.pair(seed)
        if rng.random() < args.narrowband_share:
            return replace(pair, enrollments=np.stack([narrowed(clip, rng) for clip in pair.enrollments]))
        return pair
