"""Training steps at the released model's size with all four losses, against the way of its authors.

    python benchmarks/training.py                                   one row of 10 s, a Whisper of small's size
    python benchmarks/training.py --seconds 30 30 --sides ours      the memory of the longest rows
    python benchmarks/training.py --sides ours stored trimmed       what two settings change
    python benchmarks/training.py --whisper large-v3 --batch-size 4 --seconds 5 30 --steps 8      on a GPU

The baseline is the plain network in float32, one row at a time, with plain teachers that run from scratch on every
clip and DNSMOS window. Each side has a process of its own, and its first gradient is compared with the first side's.
The steps' lengths are spread over `--seconds`, and a step's rows differ by up to a tenth, as the schedule leaves them.
Every row is new, so our side pays for the embeddings that it would keep. With several steps, one more warms up first.
All weights but DNSMOS's are seeded, and nothing is downloaded.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import apart, baseline_network, describe, peak_gigabytes, standins, timed
from torch.nn import functional as F

from ps4_hf import audio
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.cli.errors import quiet_transformers
from ps4_hf.model.features import kaldi_fbank
from ps4_hf.teachers import dnsmos, resnet, whisper
from ps4_hf.training.arguments import TrainingArguments
from ps4_hf.training.batches import LENGTH_BLUR, Batch
from ps4_hf.training.learner import Learner, load_model
from ps4_hf.training.loop import make_accelerator
from ps4_hf.training.losses import ActivityLoss
from ps4_hf.training.objective import Objective
from ps4_hf.training.optimization import Stepper, training_dtype
from ps4_hf.training.rows import Clip, Row

TOKENS_PER_SECOND = 4  # the stand-in Whisper has a token for each letter
SIDES = {"baseline": {}, "ours": {}, "trimmed": {"whisper_trim": True}, "stored": {"activation_checkpointing": False}}


def prepare(options, folder):
    """Write the weights and the audio, and return each step's rows."""
    quiet_transformers()
    standins.seeded_ps4().save_pretrained(folder / "model")
    standins.write_resnet(folder / "avg_model")
    standins.write_whisper(folder / "whisper", options.whisper)
    longest = np.linspace(*options.seconds, options.steps).tolist()
    steps = []
    for step, most in enumerate(longest if options.steps == 1 else [longest[0], *longest]):
        steps.append([])
        for row, seconds in enumerate(np.linspace(most, most / (1 + LENGTH_BLUR), options.batch_size)):
            paths = [folder / f"{name}-{step}-{row}.wav" for name in ("mixture", "enrollment")]
            for path, samples in zip(paths, standins.overlap(seconds, step * options.batch_size + row), strict=True):
                audio.write(path, samples)
            text = "".join(np.resize(list("the remote control "), round(TOKENS_PER_SECOND * seconds)))
            steps[-1].append(Row("", "", *map(Clip.whole, paths), "en", text, [(0, 0.6 * seconds)]))
    return steps


def baseline(options, args, device, gradient):
    """The function that makes a step. It adds its first gradient to `gradient`."""
    network, learned = baseline_network(device, options.reference)
    optimizer = torch.optim.AdamW(learned.values(), 0.0)  # so that every row meets the same weights, as in one batch
    asr = whisper.Whisper.from_pretrained(args.whisper_model).to(device)
    encoder = standins.seeded(resnet.ResNet34()).requires_grad_(False).to(device)
    rater = dnsmos.Dnsmos().to(device, memory_format=torch.contiguous_format)

    def embed(waveform):
        features = kaldi_fbank(waveform[None])
        x = encoder.bn1(encoder.conv1((features - features.mean(1, keepdim=True)).mT[:, None])).relu()
        for block in (*encoder.layer1, *encoder.layer2, *encoder.layer3, *encoder.layer4):
            x, _ = block(x, None)
        return encoder.seg_1(resnet.pool_statistics(x.flatten(1, 2)))

    def overall(window):
        real, imaginary = F.linear(window.unfold(0, dnsmos.FRAME, dnsmos.HOP), rater.kernels).chunk(2, dim=-1)
        spectrum = (real.square() + imaginary.square()).clamp(min=1e-12).log10()
        raw = rater.head(rater.separate(rater.shared(spectrum[None, None])).amax((2, 3)))[0, 2]
        return sum(factors[2] * raw**power for factors, power in zip(dnsmos.CALIBRATION, (2, 1, 0), strict=True))

    def step(batch):
        first = not gradient
        for index, row in enumerate(batch.rows):
            mixture = batch.mixture[index, : row.mixture.samples]
            enrollment = batch.enrollment[index, : row.enrollment.samples]
            output, anchor = network(mixture, enrollment), embed(enrollment)
            labels = torch.tensor([asr.tokenize(row.transcript, row.language)[1:]], device=device)
            gain = F.cosine_similarity(embed(output), anchor) - F.cosine_similarity(embed(mixture), anchor)
            repeats, seconds = dnsmos.windows(len(output))
            windows = [output.repeat(repeats)[SAMPLE_RATE * second :][: dnsmos.WINDOW_SAMPLES] for second in seconds]
            losses = {
                "ce": asr.model(asr.log_mel(output[None]), labels=labels).loss,
                "sim": (args.sim_margin - gain).relu().mean(),
                "vad": ActivityLoss()(output[None], [row.segments]),
                "dnsmos": -torch.stack([overall(window) for window in windows]).mean(),
            }
            sum(weight * losses[name] for name, weight in args.weights().items()).backward()
            if first:
                gradient.update({name: gradient.get(name, 0) + weight.grad for name, weight in learned.items()})
            torch.nn.utils.clip_grad_norm_(learned.values(), args.max_grad_norm)
            optimizer.step()
            optimizer.zero_grad()

    return step


def ours(args, accelerator, gradient):
    dtype = training_dtype(args, accelerator.device)
    learner = Learner(load_model(args), args, dtype)
    objective = Objective.load(args, ["en"], accelerator.device, dtype)
    stepper = Stepper(accelerator, learner, args)

    def keep(*_):
        if not gradient:
            gradient.update({name: p.grad for name, p in learner.model.named_parameters() if p.requires_grad})

    stepper.optimizers[0].register_step_pre_hook(keep)
    torch.set_flush_denormal(True)  # as `train` does
    return lambda batch: stepper.step([partial(objective.loss, batch)], 0.0)


def measure(side, options, folder, steps):
    """The seconds of audio in a second, the peak memory, and the first gradient."""
    quiet_transformers()
    teachers = {"whisper_model": folder / "whisper", "speaker_model": folder / "avg_model"}
    args = TrainingArguments(folder / "model", precision=options.precision, **teachers, **SIDES[side])
    accelerator, gradient = make_accelerator(args), {}
    device = accelerator.device
    step = baseline(options, args, device, gradient) if side == "baseline" else ours(args, accelerator, gradient)
    times = [timed(partial(step, Batch.read(rows, device)), device)[0] for rows in steps]
    seconds = sum(row.mixture.samples for rows in steps[-options.steps :] for row in rows) / SAMPLE_RATE
    peak = peak_gigabytes(device)
    slopes = torch.cat([slope.flatten().cpu() for _, slope in sorted(gradient.items())])
    return seconds / sum(times[-options.steps :]), peak, slopes.detach().numpy(), describe(device)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=["baseline", "ours"])
    parser.add_argument("--seconds", type=float, nargs=2, default=[10, 10], help="of the first and the last step")
    parser.add_argument("--whisper", choices=standins.WHISPERS, default="small", help="its size")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--reference", type=Path, help="a folder with another implementation, as the baseline")
    options = parser.parse_args()
    print("| Side | Seconds of audio a second | Speed | Peak GB | Memory | Gradient's cosine |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        steps, first = apart(prepare, options, Path(scratch)), None
        for side in options.sides:
            speed, memory, gradient, machine = apart(measure, side, options, Path(scratch), steps)
            gradient = torch.from_numpy(gradient).double()
            first = first or (speed, memory, gradient)
            print(
                f"| {side} | {speed:.3g} | {speed / first[0]:.2f}x | {memory:.2f} | {memory / first[1]:.2f} "
                f"| {F.cosine_similarity(gradient, first[2], dim=0):.5f} |",
                flush=True,
            )
    print(machine)


if __name__ == "__main__":
    main()
