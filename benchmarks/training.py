"""A training step at the released model's size with all four losses, against the way of its authors.

    python benchmarks/training.py                                   10 s clips, whisper-small
    python benchmarks/training.py --seconds 30 --sides ours         the memory of the longest clips
    python benchmarks/training.py --sides ours trimmed              what whisper_trim changes
    python benchmarks/training.py --whisper random-large --batch-size 4 --seconds 15 --steps 5      on a GPU

The baseline is the reference network in float32, one row at a time, with plain teachers that run from scratch on every
clip and DNSMOS window. Each side has a process of its own, and its first gradient is compared with the first side's.
The extractor and ResNet34 have synthetic weights. With several steps the first isn't timed; with one, our side pays for
the embeddings that it would otherwise have kept.
"""

import argparse
import importlib
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from ps4_hf import audio
from ps4_hf.audio import SAMPLE_RATE

TEXT = "And then we would have to think about what the remote control is going to look like, and who it is for."
TEXT_SECONDS = 7
SIDES = {"baseline": None, "ours": {}, "trimmed": {"whisper_trim": True}, "stored": {"activation_checkpointing": False}}
CHECKPOINT, ENCODER = "checkpoint_epoch037.pt", "avg_model"


def reference(options, module):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(options.reference))
    return importlib.import_module(module)


def prepare(options, folder):
    """Write the weights and the audio: a real overlap, repeated to length and shifted for each row."""
    state = reference(options, "synthetic_checkpoint").state_dict
    torch.save({"model": state(options.reference / "keys-ps4.tsv", 0)}, folder / CHECKPOINT)
    torch.save(state(options.reference / "keys-resnet34.tsv", 0), folder / ENCODER)
    vectors = load_file(options.reference / "vectors.safetensors")
    for row in range(options.batch_size):
        for name, seconds in (("mixture", options.seconds), ("enrollment", min(10, options.seconds))):
            samples = np.resize(np.roll(vectors[f"meeting.{name}"].numpy(), 5000 * row), round(seconds * SAMPLE_RATE))
            audio.write(folder / f"{name}{row}.wav", 0.9 * samples / np.abs(samples).max())
    if options.whisper == "random-large":
        import transformers as hf

        sizes = {"layers": 32, "attention_heads": 20, "ffn_dim": 5120}
        sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
        config = hf.WhisperConfig.from_pretrained("openai/whisper-tiny", d_model=1280, num_mel_bins=128, **sizes)
        options.whisper = folder / "whisper"
        hf.WhisperForConditionalGeneration(config).half().save_pretrained(options.whisper)
        tokenizer = hf.WhisperTokenizer.from_pretrained("openai/whisper-tiny")
        hf.WhisperProcessor(hf.WhisperFeatureExtractor(128), tokenizer).save_pretrained(options.whisper)
    return options


def baseline(options, folder, args, batch):
    """The function that makes a step, and the one that returns the first step's gradient under our names."""
    from ps4_hf.loading.released import read_released
    from ps4_hf.model.features import kaldi_fbank
    from ps4_hf.teachers import dnsmos, resnet, whisper, winograd
    from ps4_hf.training.losses import ActivityLoss

    winograd.pays = lambda: False  # the authors' convolutions are PyTorch's own
    device = batch.mixture.device
    state = torch.load(folder / CHECKPOINT, map_location=device)["model"]
    trained = {k: v.requires_grad_() for k, v in state.items() if k.startswith(("BN.", "separator.", "mask."))}
    network = reference(options, "baseline").Baseline(state)
    optimizer = torch.optim.AdamW(trained.values(), 0.0)  # so that every row meets the same weights, as in one batch
    asr = whisper.Whisper.from_pretrained(options.whisper).to(device)
    encoder, rater = resnet.ResNet34(), dnsmos.Dnsmos().to(device, memory_format=torch.contiguous_format)
    encoder.load_state_dict(torch.load(folder / ENCODER))
    encoder.requires_grad_(False).eval().to(device)

    def embed(waveform):
        features = kaldi_fbank(waveform[None])
        x = encoder.bn1(encoder.conv1((features - features.mean(1, keepdim=True)).mT[:, None])).relu()
        x = encoder.layer4(encoder.layer3(encoder.layer2(encoder.layer1(x))))
        return encoder.seg_1(resnet.pool_statistics(x.flatten(1, 2)))

    def overall(window):
        real, imaginary = F.linear(window.unfold(0, dnsmos.FRAME, dnsmos.HOP), rater.kernels).chunk(2, dim=-1)
        spectrum = (real.square() + imaginary.square()).clamp(min=1e-12).log10()
        raw = rater.head(rater.separate(rater.shared(spectrum[None, None])).amax((2, 3)))[0, 2]
        return sum(factors[2] * raw**power for factors, power in zip(dnsmos.CALIBRATION, (2, 1, 0), strict=True))

    gradient = {}

    def step():
        first = not gradient
        for row, mixture, enrollment in zip(batch.rows, batch.mixture, batch.enrollment, strict=True):
            output = network(mixture, enrollment)
            labels = torch.tensor([asr.tokenize(row.transcript, row.language)[1:]], device=device)
            anchor = embed(enrollment)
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
                gradient.update({key: gradient.get(key, 0) + tensor.grad for key, tensor in trained.items()})
            torch.nn.utils.clip_grad_norm_(trained.values(), args.max_grad_norm)
            optimizer.step()
            optimizer.zero_grad()

    def renamed():
        torch.save({"model": state | gradient}, folder / "gradient.pt")
        return read_released(folder / "gradient.pt")[1]

    return step, renamed, torch.float32


def ours(args, accelerator, batch):
    from ps4_hf.training.learner import Learner, load_model
    from ps4_hf.training.objective import Objective
    from ps4_hf.training.optimization import Stepper, training_dtype

    dtype, gradient = training_dtype(args, accelerator.device), {}
    learner = Learner(load_model(args), args, dtype)
    stepper = Stepper(accelerator, learner, Objective.load(args, ["en"], accelerator.device, dtype), args)

    def keep(*_):
        if not gradient:
            gradient.update({key: p.grad for key, p in learner.model.named_parameters() if p.requires_grad})

    stepper.optimizers[0].register_step_pre_hook(keep)
    torch.set_flush_denormal(True)  # as `train` does
    return lambda: stepper.step([batch], args.learning_rate), lambda: gradient, dtype


def measure(side, options, folder):
    from ps4_hf.training.arguments import TrainingArguments
    from ps4_hf.training.batches import Batch
    from ps4_hf.training.loop import make_accelerator
    from ps4_hf.training.rows import Clip, Row

    sources = {"whisper_model": options.whisper, "speaker_model": folder / ENCODER}
    args = TrainingArguments(folder / CHECKPOINT, precision=options.precision, **sources, **SIDES[side] or {})
    accelerator = make_accelerator(args)
    labels = "en", " ".join([TEXT] * max(1, round(options.seconds / TEXT_SECONDS))), [(0, 0.6 * options.seconds)]
    clips = (
        [Clip.whole(folder / f"{name}{row}.wav") for name in ("mixture", "enrollment")]
        for row in range(options.batch_size)
    )
    batch = Batch.read([Row("", "", *pair, *labels) for pair in clips], accelerator.device)
    step, gradient, dtype = (
        baseline(options, folder, args, batch) if side == "baseline" else ours(args, accelerator, batch)
    )
    on_gpu, times = accelerator.device.type == "cuda", []
    for _ in range(options.steps):
        wall, cpu = time.perf_counter(), time.process_time()
        step()
        if on_gpu:
            torch.cuda.synchronize()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    memory = torch.cuda.max_memory_reserved() if on_gpu else resident
    slopes = [tensor.flatten().cpu() for key, tensor in sorted(gradient().items()) if key.startswith("separator.")]
    return *np.median(times[1:] or times, axis=0), memory / 1e9, torch.cat(slopes).detach().numpy(), dtype


def apart(function, *arguments):
    """Run in a new process, whose peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--reference", type=Path, default=Path(__file__).resolve().parents[2] / "shared/reference")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=["baseline", "ours"])
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--whisper", default="openai/whisper-small", help="or random-large, of large-v3's size")
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    if not options.reference.is_dir():
        parser.error(f"{options.reference}: the reference network and its keys are not there")
    print(f"{options.batch_size} x {options.seconds:g} s, {options.whisper}, {torch.get_num_threads()} threads\n")
    print("| Side | Precision | Step (s) | CPU (s) | Audio (s/s) | Speed | Peak (GB) | Memory | Gradient cosine |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        options, first = apart(prepare, options, Path(scratch)), None
        for side in options.sides:
            wall, cpu, memory, gradient, dtype = apart(measure, side, options, Path(scratch))
            gradient = torch.from_numpy(gradient).double()
            first = first or (wall, memory, gradient)
            print(
                f"| {side} | {str(dtype).removeprefix('torch.')} | {wall:.2f} | {cpu:.1f} "
                f"| {options.batch_size * options.seconds / wall:.3g} | {first[0] / wall:.2f}x | {memory:.2f} "
                f"| {memory / first[1]:.2f} | {F.cosine_similarity(gradient, first[2], dim=0):.5f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
