"""Extraction's speed and memory beside the authors' computation, at the released model's size.

    python benchmarks/extraction.py [--seconds 5 13 30 600] [--precisions auto int8] [--device cuda]
    python benchmarks/extraction.py --mini --seconds 2 5 30 600

Each side runs in a process of its own, warmed up, with default settings. Past 30 s the baseline runs on 30 s pieces:
`--pieces` of them are timed, and the time is scaled to the whole. `--mini` times the bundled model alone instead.
"""

import argparse
import logging
import resource
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import torch
from safetensors.numpy import load_file

RATE, PIECE = 16000, 30
TURN = 5  # seconds: in the diarized case the target has one turn in four


def inputs(reference, seconds):
    vectors = load_file(reference / "vectors.safetensors")
    speech = np.concatenate([vectors["meeting.mixture"], vectors["read.mixture"]])
    return np.resize(speech, round(seconds * RATE)), vectors["read.enrollment"]


def baseline(args, checkpoint):
    state = torch.load(checkpoint, map_location=args.device)["model"]
    model = runpy.run_path(str(args.reference / "baseline.py"))["Baseline"](state)

    @torch.inference_mode()
    def run(mixture, enrollment):
        at_peak_one = [torch.from_numpy(x / np.abs(x).max()).to(args.device) for x in (mixture, enrollment)]
        return torch.cat([model(piece, at_peak_one[1]) for piece in at_peak_one[0].split(PIECE * RATE)]).cpu().numpy()

    return run


def ours(args, checkpoint, precision="auto", diarized=False):
    from ps4_hf import PS4Extractor
    from ps4_hf.annotations.timeline import Turn
    from ps4_hf.cli.errors import quiet_transformers

    quiet_transformers()
    model = PS4Extractor.from_pretrained(checkpoint).to(args.device)

    def run(mixture, enrollment):
        turns = [Turn(start, start + TURN, "target") for start in range(0, len(mixture) // RATE, 4 * TURN)]
        who = {"diarization": turns, "speaker": "target"} if diarized else {}
        return model.extract(mixture, enrollment, precision=precision, **who)

    return run


def measure(side, args, checkpoint, seconds):
    """The best time, the peak MB of the process and of the work alone, and the output."""
    run = side(args, checkpoint)
    mixture, enrollment = inputs(args.reference, seconds)
    run(mixture[:RATE], enrollment[:RATE])
    idle, times = psutil.Process().memory_info().rss / 2**20, []
    for _ in range(args.repeats if seconds < PIECE else 1):
        start = time.perf_counter()
        output = run(mixture, enrollment)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return min(times), peak, peak - idle, output


def alone(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def beside_the_baseline(args, checkpoint):
    from ps4_hf.model.measures import si_sdr

    synthetic = runpy.run_path(str(args.reference / "synthetic_checkpoint.py"))
    torch.save({"model": synthetic["state_dict"](args.reference / "keys-ps4.tsv", 0)}, checkpoint)
    print("| Audio | Precision | Baseline | Ours | Ratio | Agreement | Peak MB, baseline / ours | Of which the work |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for seconds in args.seconds:
        timed = min(seconds, args.pieces * PIECE)
        slow, their_peak, their_work, expected = alone(baseline, args, checkpoint, timed)
        slow *= seconds / timed
        for precision, diarized in product(args.precisions, (False, True) if seconds > PIECE else (False,)):
            side = partial(ours, precision=precision, diarized=diarized)
            fast, peak, work, output = alone(side, args, checkpoint, seconds)
            match = "" if seconds > PIECE else f"{si_sdr(torch.tensor(output), torch.tensor(expected), 0):.0f} dB"
            print(
                f"| {seconds:g} s{', a quarter in turns' * diarized} | {precision} | {slow:.1f} s | {fast:.1f} s "
                f"| {slow / fast:.2f}x | {match} | {their_peak:.0f} / {peak:.0f} | {their_work:.0f} / {work:.0f} |",
                flush=True,
            )


def mini(args):
    """The median of calls that each bring new lengths and a new enrollment, as users' clips do."""
    logging.getLogger("ps4_hf.extraction").setLevel(logging.ERROR)
    print("| Audio | Precision | Time | Real time |\n|---|---|--:|--:|")
    for precision in args.precisions:
        run = ours(args, "mini", precision)
        run(*inputs(args.reference, 2))
        for seconds in args.seconds:
            (mixture, enrollment), times = inputs(args.reference, seconds), []
            for cut in range(0, 400 * (9 if seconds <= PIECE else 1), 400):
                start = time.perf_counter()
                run(mixture[cut:], enrollment[cut:])
                times.append((time.perf_counter() - start) * len(mixture) / len(mixture[cut:]))
            print(f"| {seconds:g} s | {precision} | {np.median(times):.3f} s | {seconds / np.median(times):.0f}x |")


def main():
    from ps4_hf.backends.precision import resolve_precision

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    parser.add_argument("--seconds", type=float, nargs="+", default=[5, 13, 30, 600])
    parser.add_argument("--precisions", nargs="+", default=["auto"])
    parser.add_argument("--pieces", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--mini", action="store_true")
    args = parser.parse_args()
    auto = resolve_precision("auto", torch.device(args.device))
    print(f"{args.device}, {torch.get_num_threads()} threads; auto is {auto}")
    if args.mini:
        mini(args)
    else:
        with tempfile.TemporaryDirectory() as folder:
            beside_the_baseline(args, Path(folder, "checkpoint_epoch037.pt"))


if __name__ == "__main__":
    main()
