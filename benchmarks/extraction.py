"""Extraction's speed and memory at the released model's size, beside the plain network.

    python benchmarks/extraction.py --cases 3 13 30 120            one recording of so many seconds
    python benchmarks/extraction.py --cases 200x5-20 --device cuda 200 clips of 5 to 20 s, through the pipeline
    python benchmarks/extraction.py --cases 8x9-12 8x12-12         what mixed lengths cost
    python benchmarks/extraction.py --mini --cases 2 5 30 600

Each side runs in a process of its own, warmed up, with default settings. Every clip of every repeat has a new length
and a new enrollment, and the target talks throughout, so nothing is skipped. The baseline takes 30 s at a time; it is
timed on the first `--baseline-seconds`, and scaled to the whole. The weights are seeded, and nothing is downloaded.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import apart, baseline_network, describe, peak_gigabytes, standins, timed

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


def ours(options, **settings):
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


def measure(side, options):
    """For each case: the median seconds, the peak memory so far, and the first clip's output."""
    run, results = side(options), []
    run(clips_of("2", 50))
    for case in options.cases:
        times = []
        for repeat in range(options.repeats):
            clips = clips_of(case, repeat)
            seconds, (output, done) = timed(partial(run, clips), options.device)
            times.append(seconds * sum(len(mixture) for mixture, _ in clips) / done)
        is_whole = len(clips[0][0]) <= WINDOW
        results.append((np.median(times), peak_gigabytes(options.device), output if is_whole else None))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=["3", "13", "30", "120"], help="smallest first, for the memory")
    parser.add_argument("--precisions", nargs="+", default=["auto"])
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[0], help="0 is the default")
    parser.add_argument("--baseline-seconds", type=float, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--reference", type=Path, help="a folder with another implementation, as the baseline")
    parser.add_argument("--mini", action="store_true", help="time the bundled model alone")
    options = parser.parse_args()
    print(describe(options.device))
    print("| Seconds | Precision | Batch | Ours | Real time | Peak GB | Baseline | Its peak GB | Ratio | Agreement |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|--:|")
    plain = None if options.mini else apart(measure, baseline, options)
    for precision in options.precisions:
        for batch_size in options.batch_sizes:
            side = partial(ours, precision=precision, batch_size=batch_size or None)
            for index, (fast, peak, output) in enumerate(apart(measure, side, options)):
                case = options.cases[index]
                seconds = sum(len(mixture) for mixture, _ in clips_of(case, 0)) / SAMPLE_RATE
                cells = [
                    case,
                    precision,
                    batch_size or "auto",
                    f"{fast:.2f} s",
                    f"{seconds / fast:.1f}x",
                    f"{peak:.2f}",
                ]
                if plain:
                    slow, their_peak, expected = plain[index]
                    cells += [f"{slow:.2f} s", f"{their_peak:.2f}", f"{slow / fast:.2f}x"]
                    if output is not None:
                        cells.append(f"{si_sdr(torch.tensor(output), torch.tensor(expected), 0):.0f} dB")
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
