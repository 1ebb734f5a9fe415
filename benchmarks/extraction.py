"""Extraction's speed and memory at the released model's size, beside the plain network.

    python benchmarks/extraction.py --cases 3 13 30 120            one recording of so many seconds
    python benchmarks/extraction.py --cases 200x5-20 --device cuda 200 clips of 5 to 20 s, through the pipeline
    python benchmarks/extraction.py --cases 8x9-12 8x12-12         what mixed lengths cost
    python benchmarks/extraction.py --mini --cases 2 5 30 600

Each side runs in a process of its own, warmed up, with default settings, and the median counts. Every clip has a new
length and a new enrollment, and the target talks throughout, so nothing is skipped. The baseline takes 30 s at a time;
it is timed on the first `--baseline-seconds`, and scaled to the whole. The weights are seeded; nothing is downloaded.
"""

import argparse
import logging
from contextlib import ExitStack
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from harness import baseline_network, describe, new_process, peak_gigabytes, standins, timed

from ps4_hf import PS4Extractor, pipeline
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.backends.plain import WINDOW
from ps4_hf.cli.errors import quiet_transformers
from ps4_hf.extraction import people
from ps4_hf.model.measures import si_sdr


def clips_of(case, repeat):
    """The mixtures and enrollments of a case such as "13" or "200x5-20"."""
    count, _, span = case.rpartition("x")
    shortest, _, longest = span.partition("-")
    lengths = np.linspace(float(shortest), float(longest or shortest), int(count or 1)) - repeat / 100
    lengths = np.random.default_rng(0).permutation(lengths)
    return [standins.overlap(seconds, repeat * len(lengths) + row) for row, seconds in enumerate(lengths)]


def baseline(options):
    network, _ = baseline_network(options.device, options.reference)

    @torch.inference_mode()
    def run(clips):
        outputs, done = [], 0
        for clip in clips:
            mixture, enrollment = (torch.from_numpy(x / np.abs(x).max()).to(options.device) for x in clip)
            for piece in mixture.split(WINDOW):
                if done < options.baseline_seconds * SAMPLE_RATE:
                    outputs.append(network(piece, enrollment).numpy(force=True))
                    done += len(piece)
        return outputs[0], done

    return run


def ours(options, precision, batch_size):
    settings = {"precision": precision, "batch_size": batch_size or None}
    quiet_transformers()
    logging.getLogger("ps4_hf.extraction").setLevel(logging.ERROR)
    model = (PS4Extractor.from_pretrained("mini") if options.mini else standins.seeded_ps4()).to(options.device)
    segmentation = standins.talkative_segmentation().to(options.device)
    people._segmentation_on = lambda _: segmentation
    extractor = pipeline(model=model, device=options.device, **settings)

    def run(clips):
        if len(clips) == 1:
            outputs = [model.extract(*clips[0], **settings)]
        else:
            results = extractor([{"mixture": mixture, "enrollment": enrollment} for mixture, enrollment in clips])
            outputs = [result["audio"] for result in results]
        assert all(np.count_nonzero(output) > 0.99 * len(output) for output in outputs), "something was muted"
        return outputs[0], sum(map(len, outputs))

    return run


@cache
def warmed_up(name, *settings):
    """This process's side."""
    run = {"baseline": baseline, "ours": ours}[name](parse_options(), *settings)
    run(clips_of("2", 50))
    return run


def measure(side, case, repeat):
    """The seconds for all of a case, the peak memory so far, and the first output."""
    run, clips, device = warmed_up(*side), clips_of(case, repeat), parse_options().device
    seconds, (output, done) = timed(partial(run, clips), device)
    if device.startswith("cuda"):
        torch.cuda.empty_cache()  # the other sides' batches follow the free memory
    return seconds * sum(len(mixture) for mixture, _ in clips) / done, peak_gigabytes(device), output


def compare(processes, case, repeats):
    """Print a row for each of our sides. All sides take turns, since a machine's speed drifts."""
    runs = {side: [] for side in processes}
    for repeat in range(repeats):
        for side, process in processes.items():
            runs[side].append(process.submit(measure, side, case, repeat).result())
    results = {side: (np.median([run[0] for run in own]), *own[-1][1:]) for side, own in runs.items()}
    plain = results.pop(("baseline",), None)
    seconds = sum(len(mixture) for mixture, _ in clips_of(case, 0)) / SAMPLE_RATE
    for (_, precision, batch_size), (fast, peak, output) in results.items():
        cells = [case, precision, batch_size or "auto", f"{fast:.2f} s", f"{seconds / fast:.1f}x", f"{peak:.2f}"]
        if plain:
            slow, their_peak, expected = plain
            cells += [f"{slow:.2f} s", f"{their_peak:.2f}", f"{slow / fast:.2f}x"]
            if len(output) == len(expected):
                cells.append(f"{si_sdr(torch.tensor(output), torch.tensor(expected), 0):.0f} dB")
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=["3", "13", "30", "120"], help="smallest first, for the memory")
    parser.add_argument("--precisions", nargs="+", default=["auto"])
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[0], help="0 is the default")
    parser.add_argument("--baseline-seconds", type=float, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--reference", type=Path, help="a folder with another implementation, as the baseline")
    parser.add_argument("--mini", action="store_true", help="time the bundled model alone")
    return parser.parse_args()


def main():
    options = parse_options()
    print(describe(options.device))
    print("| Seconds | Precision | Batch | Ours | Real time | Peak GB | Baseline | Its peak GB | Ratio | Agreement |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
    sides = [*[("baseline",)] * (not options.mini), *product(["ours"], options.precisions, options.batch_sizes)]
    with ExitStack() as stack:
        processes = {side: stack.enter_context(new_process()) for side in sides}
        for case in options.cases:
            compare(processes, case, options.repeats)


if __name__ == "__main__":
    main()
